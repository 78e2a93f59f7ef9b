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

function unfold(id) {
  const target = document.getElementById(id);
  for (let node = target; node; node = node.parentElement) if (node.tagName === "DETAILS") node.open = true;
  return target;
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

// The browser does the scrolling, so that it saves the place to which Back returns.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#']");
  if (!link) return;
  const top = link.getBoundingClientRect().top;
  unfold(link.hash.slice(1));
  scrollBy(0, link.getBoundingClientRect().top - top); // a fold above the link has pushed it down
});
if (location.hash) unfold(location.hash.slice(1))?.scrollIntoView();

let closedBeforePrint = [];
addEventListener("beforeprint", () => {
  closedBeforePrint = [...document.querySelectorAll("details:not([open], .name)")];
  for (const fold of closedBeforePrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of closedBeforePrint) fold.open = false;
});
