const MARKS = { rejected: "×", bound: "✓", finding: "!" };
const BANDS = ["missed", "down", "blind"];
const TICK_WIDTH = 66;
const SIGN_WIDTH = 28;
const TEXT_WIDTH = 64;
const PLOT_HEIGHT = 62;
const DASHES = ["", "2 2", "14 3", "10 3 2 3"];

function place(element, scale, since, until) {
  element.style.left = `${100 * scale.share(since)}%`;
  if (until !== undefined) element.style.width = `${100 * (scale.share(until) - scale.share(since))}%`;
  return element;
}

function axis(scale, width) {
  const ticks = [];
  let free = 0;
  let last = "";
  for (const time of scale.ticks) {
    const x = scale.share(time) * width;
    if (x < free || x > width - 2 * TICK_WIDTH || clock(time) === last) continue;
    ticks.push(place(make("span", "tick", (last = clock(time))), scale, time));
    free = x + TICK_WIDTH;
  }
  return make("div", "track axis", ticks, place(make("span", "tick last", clock(END)), scale, END));
}

function spanBar(span, scale, width) {
  const [since, until] = [micros(span.since), micros(span.until)];
  const room = (scale.share(until) - scale.share(since)) * width;
  const text = [room > SIGN_WIDTH && SIGNS[span.state], room > TEXT_WIDTH && span.text].filter(Boolean).join(" ");
  const bar = place(make("div", `span ${span.state}`, text && make("span", "", text)), scale, since, until);
  bar.title = printable(span.text);
  return bar;
}

function plot(lane, scale, width) {
  const limits = lane.thresholds ?? [];
  const values = [...lane.series.flatMap((series) => series.points.map((point) => point[1])), ...limits.map((l) => l.value)];
  const low = Math.min(...values);
  const range = Math.max(...values) - low;
  const x = (time) => scale.share(micros(time)) * width;
  const y = (value) => (range ? PLOT_HEIGHT - 5 - ((value - low) / range) * (PLOT_HEIGHT - 18) : PLOT_HEIGHT / 2);
  const lines = [];
  const captions = [];
  const taken = [];
  const caption = (left, value, text, className) => {
    const box = { left: Math.min(left + 4, width - 6.5 * text.length), width: 6.5 * text.length, y: y(value) - 4 };
    const clashes = (other) =>
      Math.abs(other.y - box.y) < 12 && box.left < other.left + other.width + 8 && other.left < box.left + box.width + 8;
    if (taken.some(clashes)) return;
    taken.push(box);
    captions.push(draw("text", { x: box.left, y: box.y, class: className }, text));
  };
  lane.series.forEach((series) => {
    const steps = series.points.map(([time, value], i) => (i ? `H${x(time)}V${y(value)}` : `M${x(time)} ${y(value)}`));
    const twins = lane.series.filter((other) => String(other.points) === String(series.points));
    if (twins[0] !== series) return;
    lines.push(draw("path", { d: `${steps.join("")}H${width}`, "stroke-dasharray": DASHES[lines.length] }));
    const names = twins.map((twin) => twin.node).join(", ");
    for (const [time, value] of series.points.slice(0, 12)) caption(x(time), value, `${names}: ${value}`, "");
  });
  for (const limit of limits) {
    lines.push(draw("path", { class: "limit", d: `M${x(limit.since)} ${y(limit.value)}H${x(limit.until)}` }));
    caption(Math.max(x(limit.since), x(limit.until) - 6.5 * limit.text.length), limit.value, limit.text, "limit");
  }
  return draw("svg", { width, height: PLOT_HEIGHT }, lines, captions);
}

// What the scheduler said goes in its own lane, whichever pod it was about.
function laneOf(entry) {
  const ofKind = (kind) => timeline.lanes.find((lane) => lane.kind === kind);
  if (entry.earlier) return undefined;
  if (["rejected", "bound", "scheduler"].includes(entry.topic)) return ofKind("scheduler");
  if (entry.topic === "gap") return ofKind("recorder");
  if (entry.topic === "verdict" || entry.topic === "resolved") return undefined;
  const shared = /^Node(Pool|Claim)\//.test(entry.subject) && ofKind("autoscaler");
  return timeline.lanes.find((lane) => lane.subject === entry.subject) || shared || ofKind("other");
}

function mark(entry, index, scale) {
  const element = make("i", `mark ${entry.topic}${entry.cause ? " cause" : ""}`, MARKS[entry.topic]);
  place(element, scale, entry.at, entry.until && micros(entry.until));
  element.title = printable(entry.text);
  element.dataset.entry = index;
  return element;
}

function drawLanes(scale) {
  const labels = timeline.lanes.map((lane) => {
    const named = lane.kind !== "other" && lane.subject.includes("/");
    const label = make("div", lane.kind, named && make("span", "", lane.kind), make("b", "", ["pod", "node", "cause"].includes(lane.kind) ? linked(lane.label) : lane.label));
    label.title = printable(lane.label);
    return label;
  });
  fill(byId("labels"), make("div", "axis"), labels);

  const width = byId("tracks").clientWidth;
  const tracks = timeline.lanes.map((lane) =>
    make("div", `track ${lane.kind}`, (lane.spans ?? []).map((span) => spanBar(span, scale, width)), lane.series && plot(lane, scale, width)),
  );
  entries.forEach((entry, index) => tracks[timeline.lanes.indexOf(laneOf(entry))]?.append(mark(entry, index, scale)));
  const bands = timeline.lanes
    .flatMap((lane) => lane.spans ?? [])
    .filter((span) => BANDS.includes(span.state))
    .map((span) => place(make("div", `band ${span.state}`), scale, micros(span.since), micros(span.until)));
  const cursor = make("div", "");
  cursor.id = "cursor";
  fill(byId("tracks"), bands, axis(scale, width), tracks, cursor);
}
