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
function linkTo(name, time) {
  if (!HOME || name === (timeline.finding ? null : (timeline.pod ?? timeline.node))) return name;
  const home = new URL(HOME, location.href);
  const path = `${name.includes("/") ? "pods" : "nodes"}/${name.split("/").map(encodeURIComponent).join("/")}`;
  const link = make("a", time === undefined ? "follows" : "", name);
  link.href = withTimes(new URL(path + home.search, home), { at: time ?? now });
  return link;
}

const linked = (text, time) => text.split(NAME).map((part) => (mentions.has(part) ? linkTo(part, time) : part));

// This timeline over another stretch.
function stretchLink(text, since, until, at) {
  if (!HOME) return null;
  const link = make("a", "whole", text);
  link.href = withTimes(location.href, { since, until, at });
  return link;
}

function updateLinks() {
  if (!HOME) return;
  for (const link of document.querySelectorAll("a.follows")) link.href = withTimes(link.href, { at: now });
  const around = (text, reach) => stretchLink(text, now - Math.max(reach, SECOND), now + Math.max(reach, SECOND), now);
  fill(byId("zoom"), around("Zoom in", (END - START) / 8), around("Zoom out", 2 * (END - START)));
  byId("stretch").elements.at.value = rfc3339(now);
}

// Browsers limit how often the address may change, so a drag writes it once, at its end.
function keepInAddress() {
  try {
    history.replaceState(null, "", withTimes(location.href, { at: now }));
  } catch {
    // The cursor still moves.
  }
}
