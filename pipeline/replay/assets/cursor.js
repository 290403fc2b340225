const SNAP_PIXELS = 6;
const tracks = byId("tracks");

let scale = makeScale(true);
let now = START;
let current = -1; // the last entry that the cursor has passed; several can share one time
let shownFrame = null;

// A summary of omitted moments stands in for any of their sorts, since one of them may be the last.
const lastPassed = (...topics) =>
  entries.findLast((entry, index) => index <= current && topics.some((topic) => topic === entry.topic || entry.omits?.[topic]));

function age(entry) {
  if (!entry || entry.omits) return "";
  if (entry.earlier) return `· before ${clock(entry.at)}`;
  return `· ${now - entry.at < SECOND ? "just now" : `${duration(now - entry.at)} earlier`}`;
}

const omittedView = (entry) => [make("p", "lead", entry.text), omittedLink(entry)].filter(Boolean);

function showSaid() {
  const entry = lastPassed("rejected", "bound");
  fill(byId("said-at"), age(entry));
  if (!entry) return fill(byId("said"), make("p", "quiet", `Nothing${timeline.pod ? " about this pod" : ""} since ${clock(START)}.`));
  if (entry.omits) return fill(byId("said"), omittedView(entry));
  const [, lead, message] = entry.text.match(/^(.*?)(?:: (.*))?$/s);
  fill(byId("said"), make("p", "lead", linked(lead, entry.at)), message && make("blockquote", "", message));
}

function showChange() {
  const entry = lastPassed("change");
  fill(byId("changed-at"), age(entry));
  if (!entry) return fill(byId("change"), make("p", "quiet", `None that is listed here since ${clock(START)}.`));
  if (entry.omits) return fill(byId("change"), omittedView(entry));
  fill(
    byId("change"),
    make("p", "lead", linked(entry.text, entry.at), " ", entry.cause && make("span", "tag warning", "the cause")),
    entry.actor && make("p", "quiet", `by ${entry.actor}`),
    diffView(entry),
  );
}

function momentText(entry) {
  if (!entry) return "";
  if (entry.earlier) return `Earlier: ${entry.text}`;
  const last = entry.until ? micros(entry.until) : entry.at;
  return now - last >= SECOND ? `${duration(now - last)} after: ${entry.text}` : entry.text;
}

function show() {
  const moment = momentText(entries[current]);
  place(byId("cursor"), scale, now);
  fill(byId("clock"), clock(now, 12));
  fill(byId("moment"), moment);
  tracks.setAttribute("aria-valuenow", Math.round((now - START) / SECOND));
  tracks.setAttribute("aria-valuetext", printable(`${clock(now)}. ${moment}`));
  rows.forEach((row, index) => (row.ariaCurrent = index === current ? "step" : null));
  if (frameAt(now) !== shownFrame) showVerdicts((shownFrame = frameAt(now)));
  byId("verdicts").classList.toggle("fault", isFaultAt(now));
  showSaid();
  showChange();
  updateLinks();
}

function moveTo(time) {
  now = Math.min(END, Math.max(START, time));
  current = entries.findLastIndex(({ at }) => at <= now);
  show();
}

function select(index) {
  if (!entries[index]) return moveTo(index < 0 ? START : END);
  current = index;
  now = entries[index].at;
  show();
}

const later = () => select(current + 1);
const earlier = () => select(now > entries[current]?.at ? current : current - 1);
const thenKept = (move) => (argument) => {
  move(argument);
  keepInAddress();
};

function follow(pointer) {
  const { left, width } = tracks.getBoundingClientRect();
  const share = (pointer.clientX - left) / width;
  const distance = ({ at }) => Math.abs(scale.share(at) - share) * width;
  const [nearest] = entries.filter((entry) => distance(entry) <= SNAP_PIXELS).sort((a, b) => distance(a) - distance(b));
  moveTo(nearest ? nearest.at : scale.time(share));
}

tracks.onpointerdown = (pointer) => {
  if (pointer.button) return;
  tracks.setPointerCapture(pointer.pointerId);
  if (pointer.target.dataset.entry) select(Number(pointer.target.dataset.entry));
  else follow(pointer);
};
tracks.onpointermove = (pointer) => tracks.hasPointerCapture(pointer.pointerId) && follow(pointer);
tracks.onpointerup = keepInAddress;

document.onkeydown = (key) => {
  if (key.target.matches("select, input:not([type=checkbox])") || key.altKey || key.ctrlKey || key.metaKey) return;
  const action = {
    ArrowLeft: key.shiftKey ? () => moveTo(now - SECOND) : earlier,
    ArrowRight: key.shiftKey ? () => moveTo(now + SECOND) : later,
    Home: () => moveTo(START),
    End: () => moveTo(END),
  }[key.key];
  if (!action) return;
  key.preventDefault();
  thenKept(action)();
};

function redraw() {
  scale = makeScale(byId("compress").checked);
  drawLanes(scale);
  drawLegend();
  show();
}

byId("previous").onclick = thenKept(earlier);
byId("next").onclick = thenKept(later);
byId("compress").onchange = redraw;
byId("find").oninput = () => showVerdicts(shownFrame);
window.onresize = redraw;
setUpEntries(thenKept(select));
for (const element of document.querySelectorAll(".linked")) {
  fill(element, linked(element.textContent, element.dataset.at && micros(element.dataset.at), element.dataset.finding));
}
for (const button of document.querySelectorAll("[data-moment]")) {
  button.onclick = () => {
    thenKept(moveTo)(micros(button.dataset.moment));
    tracks.closest(".card").scrollIntoView();
  };
}

tracks.setAttribute("aria-valuemax", Math.round((END - START) / SECOND));
redraw();
const asked = micros(document.body.dataset.at || (new URL(location.href).searchParams.get("at") ?? ""));
const opening = entries.findIndex((entry) => entry.topic === "finding" && entry.finding === timeline.finding?.id);
byId("outside").hidden = !(asked < START || asked > END);
if (!byId("outside").hidden) fill(byId("asked"), `${rfc3339(asked).slice(0, 10)} ${clock(asked)}`);
if (asked) moveTo(asked);
else select(opening < 0 ? entries.length : opening);
