// Keys, the filter and the theme. The page is complete without this, and this writes no markup.
"use strict";
const changes = [...document.querySelectorAll(".change")];
const filter = document.getElementById("filter");
let current = -1;

function go(index) {
  if (index < 0) return;
  current = index;
  changes[index].querySelector("summary").focus({preventScroll: true});
  changes[index].scrollIntoView();
}

const isVisible = (change) => !change.hidden;
const isFinding = (change) => isVisible(change) && change.matches(".held, .flagged");
const next = (fits) => go(changes.findIndex((change, at) => at > current && fits(change)));
const previous = (fits) => go(changes.findLastIndex((change, at) => at < current && fits(change)));

function switchTheme() {
  const {dataset} = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
}

const actions = new Map([
  ["j", () => next(isVisible)],
  ["k", () => previous(isVisible)],
  ["n", () => next(isFinding)],
  ["p", () => previous(isFinding)],
  ["o", () => changes[current]?.toggleAttribute("open")],
  ["/", () => filter.focus()],
  ["t", switchTheme],
]);

addEventListener("keydown", (event) => {
  if (event.target === filter) {
    if (event.key === "Escape" || event.key === "Enter") filter.blur();
  } else if (actions.has(event.key) && !event.ctrlKey && !event.metaKey && !event.altKey) {
    event.preventDefault();
    actions.get(event.key)();
  }
});

addEventListener("focusin", (event) => {
  const change = event.target.closest?.(".change");
  if (change) current = changes.indexOf(change);
});

addEventListener("hashchange", () => go(changes.findIndex((change) => `#${change.id}` === location.hash)));
document.getElementById("theme").addEventListener("click", switchTheme);

filter.addEventListener("input", () => {
  const wanted = filter.value.toLowerCase();
  for (const link of document.querySelectorAll("nav a")) {
    const change = document.getElementById(link.hash.slice(1));
    const title = change.querySelector("summary code").textContent;
    link.hidden = change.hidden = !title.toLowerCase().includes(wanted);
  }
  for (const folder of document.querySelectorAll("nav details")) folder.hidden = !folder.querySelector("a:not([hidden])");
});
