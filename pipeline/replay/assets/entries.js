// The list under "What happened": its filter, its groups, and what a click on a row unfolds.
const rows = [...byId("entries").querySelectorAll(".entry")];
const breakable = (path) => path.split(/(?<=\.)/).flatMap((part) => [part, make("wbr", "")]);

function diffLines({ path, before, after }) {
  const line = (side, sign, value) => value !== null && make("li", side, `${sign}\u00a0`, breakable(`${path}: `), make("b", "", value));
  return before === null && after === null ? make("li", "quiet", path) : [line("before", "−", before), line("after", "+", after)];
}

const diffView = (entry) => make("ul", "diff", (entry.diff ?? []).flatMap(diffLines));

function omittedLink(entry) {
  const until = Math.max(micros(entry.until), entry.at + Math.min(SECOND, (END - START) / 4));
  return until - entry.at < END - START && stretchLink("Zoom in", entry.at, until, entry.at);
}

// The panels may be far above the row, so what they say of its moment is put in the row too.
function toggleDetail(index) {
  const [row, entry] = [rows[index], entries[index]];
  const open = row.querySelector(".detail");
  if (open) return open.remove();
  const verdict = make("p", "quiet", "Then: ", linked(frameAt(entry.at)?.headline ?? "nothing is known", entry.at));
  row.append(make("div", "detail", verdict, diffView(entry)));
}

function groupsOf(shown) {
  const groups = new Map();
  for (const index of shown) {
    const { subject } = entries[index];
    if (!groups.has(subject)) groups.set(subject, []);
    groups.get(subject).push(rows[index]);
  }
  return [...groups].map(([subject, members]) => {
    const title = make("summary", "", make("b", "", subject.replace("/", " ")), make("span", "quiet", ` ${counted(members.length, "moment")}`));
    return make("li", "", make("details", "", title, make("ol", "", members)));
  });
}

function arrangeEntries() {
  const [wanted, topic] = [byId("filter").value.trim().toLowerCase(), byId("topic").value];
  // What is not listed may hold a match, so its place stays marked.
  const mayMatch = (entry) =>
    entry.omits
      ? !topic || topic === entry.topic || topic in entry.omits
      : (!topic || topic === entry.topic) && `${entry.subject} ${entry.text}`.toLowerCase().includes(wanted);
  const shown = [...entries.keys()].filter((index) => mayMatch(entries[index]));
  const items = byId("group").checked ? groupsOf(shown) : shown.map((index) => rows[index]);
  fill(byId("entries"), items, !shown.length && make("li", "quiet", "No listed moment matches."));
}

function setUpEntries(select) {
  rows.forEach((row, index) => {
    const [entry, text] = [entries[index], row.querySelector(".text")];
    fill(text, linked(entry.text, entry.at, entry.finding), entry.omits && [" ", omittedLink(entry)].filter(Boolean));
    row.onclick = (click) => {
      if (click.target.closest("a, .detail")) return;
      select(index);
      toggleDetail(index);
    };
  });
  if (byId("arrange")) byId("arrange").oninput = arrangeEntries;
}
