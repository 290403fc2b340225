// The legend explains what the lanes hold, and nothing else.
const MARK_MEANINGS = {
  change: "change",
  "change cause": "the cause",
  rejected: "rejected",
  bound: "bound",
  scheduler: "other scheduler step",
  gap: "sight lost or regained",
  finding: "finding",
  omitted: "not listed one by one",
};
const SPAN_MEANINGS = {
  fits: "fits",
  "no-fit": "does not fit",
  unknown: "cannot be judged",
  unjudged: "not judged",
  bound: "has its node",
  present: "exists",
  absent: "gone or unseen",
  missed: "fault",
  wrong: "fault",
  down: "fault",
  stale: "fault",
  blind: "blind",
};

function drawLegend() {
  const items = new Map();
  for (const [kind, meanings] of [["mark", MARK_MEANINGS], ["span", SPAN_MEANINGS]]) {
    for (const [name, meaning] of Object.entries(meanings)) {
      const className = `${kind} ${name}`;
      if (!byId("tracks").querySelector(`[class="${className}"]`)) continue;
      items.set(meaning, make("span", "whole", make("i", className, kind === "mark" && MARKS[name]), meaning));
    }
  }
  fill(byId("meanings"), [...items.values()]);
}
