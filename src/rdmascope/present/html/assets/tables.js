"use strict";
// Rows without a figure stay at the end, whichever way the sort runs.
function sortBy(heading, descending) {
  const body = heading.closest("table").tBodies[0], collator = new Intl.Collator("en", { numeric: true });
  const numeric = "value" in heading.dataset, sign = descending ? -1 : 1;
  const keyed = [...body.rows].map((row) => {
    const cell = row.cells[heading.cellIndex], text = cell.textContent;
    return { row, isEmpty: text === "-", key: numeric ? Number(cell.dataset.value) : text };
  });
  keyed.sort((one, other) => one.isEmpty - other.isEmpty || sign * (numeric ? one.key - other.key : collator.compare(one.key, other.key)));
  body.replaceChildren(...keyed.map(({ row }) => row));
  for (const other of heading.parentNode.cells) other.ariaSort = null;
  heading.ariaSort = descending ? "descending" : "ascending";
  heading.closest(".scroll")?.scrollTo({ top: 0 });
}

// A click on a heading sorts its table: numbers from the greatest down, and text from A on.
for (const heading of document.querySelectorAll(".sortable th")) {
  heading.addEventListener("click", () => sortBy(heading, heading.ariaSort ? heading.ariaSort === "ascending" : "value" in heading.dataset));
}

for (const note of document.querySelectorAll(".unfold")) {
  note.querySelector("button").addEventListener("click", () => {
    note.previousElementSibling.classList.remove("folded");
    note.remove();
  });
}
