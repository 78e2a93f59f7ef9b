"use strict";

// Cells with no value sort last, in either direction.
function sortBy(header) {
  const body = header.closest("table").tBodies[0];
  const direction = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction > 0 ? "ascending" : "descending");
  const compare = (first, second) => {
    const [a, b] = [first, second].map((row) => row.cells[header.cellIndex]);
    if (!header.classList.contains("number")) {
      return direction * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    }
    const [x, y] = [a, b].map((cell) => parseFloat(cell.dataset.value));
    return isNaN(x) || isNaN(y) ? isNaN(x) - isNaN(y) : direction * (x - y);
  };
  body.append(...[...body.rows].sort(compare));
}

for (const header of document.querySelectorAll(".sortable th")) {
  header.tabIndex = 0;
  header.addEventListener("click", () => sortBy(header));
  header.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    sortBy(header);
  });
}

// Each entry of the history keeps its own place: the open folds, the scroll position and the focus. Browsers cannot
// restore these, since a fold changes the page's length, and they go to an address's fragment instead.
history.scrollRestoration = "manual";

function addressOf(node) {
  const owner = node.closest("[id]") ?? document.body;
  return [owner.id, node.tagName, [...owner.getElementsByTagName(node.tagName)].indexOf(node)];
}

function nodeAt([id, tag, index]) {
  const owner = id ? document.getElementById(id) : document.body;
  return index < 0 ? owner : owner?.getElementsByTagName(tag)[index];
}

function unfold(id) {
  const target = id ? document.getElementById(id) : null;
  for (let node = target; node; node = node.parentElement) if (node.tagName === "DETAILS") node.open = true;
  return target;
}

let pendingSave;
function savePlace(focused = document.activeElement) {
  clearTimeout(pendingSave);
  const open = [...document.querySelectorAll("details[open]")].map(addressOf);
  history.replaceState({ open, top: scrollY, focus: addressOf(focused ?? document.body) }, "");
}

function restorePlace() {
  const place = history.state;
  if (!place) return location.hash ? unfold(location.hash.slice(1))?.scrollIntoView() : undefined;
  const open = new Set(place.open.map(nodeAt));
  for (const fold of document.querySelectorAll("details")) fold.open = open.has(fold);
  nodeAt(place.focus)?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

// Browsers limit how often the history may be written.
for (const type of ["scroll", "toggle"]) {
  addEventListener(type, () => {
    clearTimeout(pendingSave);
    pendingSave = setTimeout(savePlace, 150);
  }, true);
}
for (const type of ["popstate", "hashchange", "pageshow"]) addEventListener(type, restorePlace);

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  savePlace(link);
  if (!link.matches("[href^='#']")) return;
  // A link to the present fragment would replace this entry, and Back would skip it.
  if (link.hash === location.hash) history.pushState(null, "");
  unfold(link.hash.slice(1));
});

// A4 within the margins of print.css, less a little.
const PAPER_PX = 700;

// Copies of a table that each fit the paper, and each begin with its first column.
function partsOf(table) {
  table.classList.remove("whole");
  table.style.width = "min-content";
  const widths = [...table.rows[table.rows.length - 1].cells].map((cell) => cell.getBoundingClientRect().width);
  table.style.width = "";
  const groups = [];
  let room = 0;
  for (let column = 1; column < widths.length; column++) {
    if (widths[column] >= room) {
      groups.push([0]);
      room = PAPER_PX - widths[0];
    }
    groups.at(-1).push(column);
    room -= widths[column];
  }
  return groups.length < 2 ? [] : groups.map((columns) => {
    const part = table.cloneNode(true);
    for (const row of part.rows) {
      row.removeAttribute("id");
      row.replaceChildren(...columns.map((column) => row.cells[column]));
    }
    return part;
  });
}

let undoPrinting = [];
addEventListener("beforeprint", () => {
  const top = scrollY, paper = document.getElementById("paper");
  for (const fold of document.querySelectorAll(".printed:not([open])")) {
    fold.open = true;
    undoPrinting.push(() => (fold.open = false));
  }
  if (paper) paper.media = "all"; // to measure the tables as they will print
  const tables = [...document.querySelectorAll(".scroll > table")].filter((table) => !table.closest("details:not([open])"));
  for (const table of tables) table.parentNode.classList.add("fitted");
  for (const table of tables) {
    const parts = partsOf(table);
    table.classList.toggle("whole", parts.length > 0);
    table.after(...parts);
    undoPrinting.push(() => parts.forEach((part) => part.remove()));
  }
  if (paper) paper.media = "print";
  undoPrinting.push(() => scrollTo(0, top));
});
addEventListener("afterprint", () => undoPrinting.splice(0).forEach((undo) => undo()));
