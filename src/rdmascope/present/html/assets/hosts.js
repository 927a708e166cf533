// The host matrix's tabs, and the filter of the connections that its cells and the search box set.
{
  const tabs = [...document.querySelectorAll("#hosts .tabs button")], layers = document.querySelectorAll("#hosts .layer");
  const choose = (chosen) => tabs.forEach((tab, at) => {
    tab.ariaPressed = at === chosen;
    layers[at].classList.toggle("behind", at !== chosen);
  });
  tabs.forEach((tab, at) => tab.addEventListener("click", () => choose(at)));
  if (tabs.length > 1) tabs[0].parentNode.hidden = false;
  choose(0);
}

for (const section of document.querySelectorAll("#connections")) {
  const [box, reset, status] = [".search input", ".search button", "[role=status]"].map((selector) => section.querySelector(selector));
  const rows = [...section.querySelectorAll("tbody tr")];
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase());
  let pair = null;
  const apply = () => {
    const words = box.value.toLowerCase().split(/\s+/).filter(Boolean);
    rows.forEach((row, at) => (row.hidden = (pair && row.dataset.tag !== pair.tag) || !words.every((word) => texts[at].includes(word))));
    const shown = count(rows.filter((row) => !row.hidden).length);
    reset.hidden = !pair && !words.length;
    status.textContent = pair ? `Between ${pair.hosts.join(" and ")}: the table holds ${shown} of ${count(pair.total)}.`
      : words.length ? `${shown} of the table's ${count(rows.length)} rows match.` : "";
  };
  const start = (chosen) => {
    [pair, box.value] = [chosen, ""];
    apply();
  };
  box.parentNode.hidden = false;
  box.addEventListener("input", apply);
  reset.addEventListener("click", () => start(null));
  addEventListener("click", ({ target }) => {
    if (target.closest('a[href^="#connection-"]')) start(null); // its row may be filtered out
    const link = target.closest("a[data-pair]");
    if (!link) return;
    const cell = link.parentNode, measure = link.closest(".layer").dataset.measure;
    const hosts = [cell.parentNode.cells[0], link.closest("table").rows[0].cells[cell.cellIndex]].map((heading) => heading.textContent);
    start({ tag: link.dataset.pair, total: Number(link.dataset.total), hosts });
    for (const heading of section.querySelectorAll("th")) if (heading.textContent === measure) sortBy(heading, true);
  });
}
