// Only a page that is served has other pages to lead to. Each link keeps the cluster, and the moment that it is about.
const HOME = document.body.dataset.home;
const NAME = /([a-z0-9](?:[-a-z0-9./]*[a-z0-9])?)/i; // mentions.py has the same
const mentions = new Set(timeline.mentions);
const rfc3339 = (time) => `${new Date(Math.floor(time / 1000)).toISOString().slice(0, -1)}${String(time % 1000).padStart(3, "0")}Z`;

function withTimes(address, times) {
  const url = new URL(address);
  for (const [name, time] of Object.entries(times)) url.searchParams.set(name, rfc3339(Math.round(time)));
  return url.href;
}

// A pod's name has its namespace before a slash, and a node's has none. Without a time, the link follows the cursor.
// Pods can have one name in turn: the time tells which is meant, unless there is a uid.
function linkTo(name, time, uid) {
  if (!HOME || name === (timeline.finding ? null : (timeline.pod ?? timeline.node))) return name;
  const home = new URL(HOME, location.href);
  const path = `${name.includes("/") ? "pods" : "nodes"}/${name.split("/").map(encodeURIComponent).join("/")}`;
  const link = make("a", time === undefined ? "follows" : "", name);
  link.href = withUid(withTimes(new URL(path + home.search, home), { at: time ?? now }), uid);
  return link;
}

function withUid(address, uid) {
  const url = new URL(address);
  if (uid) url.searchParams.set("uid", uid);
  else url.searchParams.delete("uid");
  return url.href;
}

// A finding's sentence is about the finding's own pod, whichever has that name at the time.
function linked(text, time, findingId) {
  const finding = timeline.findings.find(({ id }) => id === findingId) ?? (findingId && timeline.finding);
  return text.split(NAME).map((part) => (mentions.has(part) ? linkTo(part, time, part === finding?.pod && finding.pod_uid) : part));
}

// Where a pod's lane is empty, its name may be another pod's.
const laneUid = (lane) => !spanAt(lane, now) && lane.uid;

// A pod's own page keeps its uid, or a moment before its creation would lead to an earlier pod of that name.
const ownAddress = () => withUid(location.href, byId("stretch")?.elements.uid?.value);

// This timeline over another stretch.
function stretchLink(text, since, until, at) {
  if (!HOME) return null;
  const link = make("a", "whole", text);
  link.href = withTimes(ownAddress(), { since, until, at });
  return link;
}

function updateLinks() {
  if (!HOME) return;
  for (const link of document.querySelectorAll("a.follows")) link.href = withTimes(link.href, { at: now });
  timeline.lanes.forEach((lane, index) => {
    const link = byId("labels").children[index + 1]?.querySelector("a");
    if (link) link.href = withUid(link.href, laneUid(lane));
  });
  const around = (text, reach) => stretchLink(text, now - Math.max(reach, SECOND), now + Math.max(reach, SECOND), now);
  fill(byId("zoom"), around("Zoom in", (END - START) / 8), around("Zoom out", 2 * (END - START)));
  byId("stretch").elements.at.value = rfc3339(now);
}

// Browsers limit how often the address may change, so a drag writes it once, at its end.
function keepInAddress() {
  byId("outside").hidden = true;
  for (const link of document.querySelectorAll("nav a")) link.href = withTimes(link.href, { at: now });
  try {
    history.replaceState(null, "", withTimes(ownAddress(), { at: now }));
  } catch {
    // The cursor still moves.
  }
}
