const frames = timeline.frames.map((frame) => ({ ...frame, at: micros(frame.time) }));
const NOUN = timeline.judged.slice(0, -1);
const ORDER = ["fits", "unknown", "no-fit"];
const WORDS = { fits: "fits", unknown: "unknown", "no-fit": "no fit" };
const inLanes = new Set(timeline.lanes.map((lane) => lane.label));

const FAULTS = ["missed", "wrong", "down"];
const frameAt = (time) => frames.findLast(({ at }) => at <= time);

// A pod that fits is no good news while it is left waiting, while the scheduler is down, or where it was placed wrongly.
function isFaultAt(time) {
  const stateOf = (subject) => spanAt(timeline.lanes.find((lane) => lane.subject === subject), time)?.state;
  const own = stateOf(`Pod/${timeline.pod}`);
  return FAULTS.includes(own) || (own !== "bound" && FAULTS.includes(stateOf("scheduler")));
}

// A frame holds only what changed, so the frames up to it are laid over one another.
function answersAt(frame) {
  const answers = new Map();
  for (const earlier of frames.slice(0, frames.indexOf(frame) + 1)) {
    for (const name of earlier.gone ?? []) answers.delete(name);
    for (const answer of earlier.changed ?? []) {
      answer.key ??= JSON.stringify(answer.reasons);
      answer.plugins ??= [...new Set(answer.reasons.map((reason) => reason.plugin))].join(", ");
      for (const name of answer.names) answers.set(name, answer);
    }
  }
  return answers;
}

// By verdict and the plugins that object; within that, by the exact reasons. The nearest misses come first.
function grouped(answers, wanted) {
  const groups = new Map();
  const names = [...answers.keys()].filter((name) => name.toLowerCase().includes(wanted));
  for (const name of names.sort((a, b) => inLanes.has(b) - inLanes.has(a))) {
    const { verdict, plugins, key, reasons } = answers.get(name);
    const id = `${verdict} ${plugins}`;
    if (!groups.has(id)) groups.set(id, { verdict, plugins, count: 0, variants: new Map(), featured: inLanes.has(name) });
    const group = groups.get(id);
    if (!group.variants.has(key)) group.variants.set(key, { reasons, names: [] });
    group.variants.get(key).names.push(name);
    group.count++;
  }
  const obstacles = (group) => group.plugins.split(",").length;
  return [...groups.values()].sort(
    (a, b) => b.featured - a.featured || ORDER.indexOf(a.verdict) - ORDER.indexOf(b.verdict) || obstacles(a) - obstacles(b),
  );
}

// Draws the first few items and a button for the next ones, so that 5,000 nodes cost no more than five.
function fewOf(items, count, render, noun = "") {
  const shown = items.slice(0, count).map(render);
  const rest = items.slice(count);
  if (!rest.length) return shown;
  const button = make("button", "more", `and ${noun ? counted(rest.length, noun) : `${rest.length.toLocaleString("en")} more`}`);
  button.onclick = () => {
    const next = fewOf(rest, 200, render, noun);
    button.replaceWith(...next);
    next[0].tabIndex = -1;
    next[0].focus();
  };
  return [...shown, button];
}

function variantView({ names, reasons }) {
  const name = (text) => make("b", "", linkTo(text), text !== names.at(-1) && ", ");
  const reason = ({ message, fix }) => make("li", "", linked(message), fix && make("span", "quiet", ` (to fit: ${fix})`));
  return make("div", "answer", make("p", "", fewOf(names, 4, name)), make("ul", "", reasons.map(reason)));
}

function groupView(group) {
  const tag = make("span", `tag ${group.verdict}`, `${SIGNS[group.verdict]} ${WORDS[group.verdict]}`);
  const title = make("h3", "", tag, ` ${counted(group.count, NOUN)}`, group.plugins && ` · ${group.plugins}`);
  return make("div", `group ${group.verdict}`, title, fewOf([...group.variants.values()], 2, variantView, "other wording"));
}

function unjudgedView(frame) {
  const next = frames[frames.indexOf(frame) + 1];
  const until = next?.at ?? END;
  const button = next && make("button", "more", "Go to the next judged moment");
  if (button) button.onclick = () => thenKept(moveTo)(until);
  const why = `The changes from ${clock(frame.at, 12)} to ${clock(until, 12)} came too fast to be judged one by one.`;
  return [make("p", "quiet", why), make("p", "", button, " ", stretchLink("Judge this stretch", frame.at, until, frame.at))];
}

function showVerdicts(frame) {
  const answers = frame && !frame.unjudged ? answersAt(frame) : new Map();
  const wanted = byId("find").value.trim().toLowerCase();
  const groups = grouped(answers, wanted);
  byId("find").hidden = answers.size < 8 && !wanted;
  fill(byId("judged-at"), frame && frame.at > START && `· since ${clock(frame.at)}`);
  fill(
    byId("verdicts"),
    make("p", `lead ${frame?.verdict ?? ""}`, linked(frame?.headline ?? "Nothing is known yet")),
    frame?.unjudged && unjudgedView(frame),
    (frame?.notes ?? []).map((note) => make("p", "quiet", note)),
    fewOf(groups, 12, groupView, "other group"),
    wanted && answers.size && !groups.length && make("p", "quiet", `No ${NOUN} has that in its name.`),
  );
}
