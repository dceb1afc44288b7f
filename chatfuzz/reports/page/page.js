const search = document.getElementById("search");
const failing = document.getElementById("failing");

function filter() {
  const wanted = search.value.toLowerCase();
  for (const element of document.querySelectorAll("[data-search]")) {
    const { search: words, verdict } = element.dataset;
    const passes = verdict === "passed" || verdict === "warnings";
    element.hidden = !words.toLowerCase().includes(wanted) || (failing.checked && passes);
  }
}

function reveal() {
  const element = document.getElementById(location.hash.slice(1));
  if (!element) return;
  for (let box = element.closest("details"); box; box = box.parentElement.closest("details")) box.open = true;
  element.scrollIntoView();
}

search?.addEventListener("input", filter);
failing?.addEventListener("change", filter);
addEventListener("hashchange", reveal);
reveal();
