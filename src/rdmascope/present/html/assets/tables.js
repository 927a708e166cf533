"use strict";
// A click on a heading sorts its table: numbers from the greatest down, and text from A on.
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => {
    const body = heading.closest("table").tBodies[0];
    const numeric = "value" in heading.dataset;
    const descending = heading.ariaSort ? heading.ariaSort === "ascending" : numeric;
    const collator = new Intl.Collator("en", { numeric: true });
    const compare = (one, other) =>
      numeric ? one.dataset.value - other.dataset.value : collator.compare(one.textContent, other.textContent);
    const cells = [...body.rows].map((row) => row.cells[heading.cellIndex]);
    cells.sort((one, other) => (descending ? compare(other, one) : compare(one, other)));
    body.append(...cells.map((cell) => cell.parentNode));
    for (const other of heading.parentNode.cells) other.ariaSort = null;
    heading.ariaSort = descending ? "descending" : "ascending";
  });
}
