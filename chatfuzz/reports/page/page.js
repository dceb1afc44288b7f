const [search, kind, failing, count, more] = ["search", "kind", "failing", "count", "more"].map(id =>
  document.getElementById(id),
);
const texts = new Map();
let room = 15;

function holds(element, words) {
  if (!texts.has(element)) texts.set(element, element.textContent.toLowerCase());
  return words.filter(word => texts.get(element).includes(word));
}

function matches(finding, words) {
  return finding.dataset.kind.includes(kind.value) && holds(finding, words).length === words.length;
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  let shown = 0;
  for (const target of document.querySelectorAll(".target")) {
    // A word that names the target need not stand in its findings too.
    const named = holds(target.querySelector("summary b"), words);
    const rest = words.filter(word => !named.includes(word));
    const findings = [...target.querySelectorAll(".finding")];
    for (const finding of findings) finding.hidden = !matches(finding, rest);
    const found = findings.filter(finding => !finding.hidden).length;
    const passes = ["passed", "warnings"].includes(target.dataset.verdict);
    target.hidden = (failing?.checked && passes) || (!found && Boolean(rest.length || kind.value));
    shown += target.hidden ? 0 : found;
  }
  let listed = 0;
  for (const finding of document.querySelectorAll("#shared .finding")) {
    finding.hidden = !matches(finding, words) || ++listed > room;
  }
  if (more) Object.assign(more, { hidden: listed <= room, textContent: `Show all ${listed}` });
  count.textContent = words.length || kind.value ? `${shown} found` : "";
}

function reveal() {
  const element = document.getElementById(location.hash.slice(1));
  if (!element) return;
  for (let box = element.closest("details"); box; box = box.parentElement.closest("details")) {
    Object.assign(box, { open: true, hidden: false });
  }
  element.scrollIntoView();
}

for (const control of [search, kind, failing]) control?.addEventListener("input", filter);
more?.addEventListener("click", () => {
  room = Infinity;
  filter();
});
addEventListener("hashchange", reveal);
filter();
reveal();
