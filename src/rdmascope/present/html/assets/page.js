"use strict";
// What every page does: the two themes, printing, and links into folded text. Whatever draws on a canvas listens for
// "restyle", which says that the colours or the width have changed.
{
  const root = document.documentElement, system = matchMedia("(prefers-color-scheme: dark)");
  const restyle = (name, on) => {
    root.classList.toggle(name, on);
    dispatchEvent(new Event("restyle"));
  };
  let chosen = null; // the reader's choice outlasts printing, during which the system claims to be light
  const applyTheme = () => restyle("dark", chosen ?? system.matches);
  root.classList.add("scripted");
  applyTheme();
  system.addEventListener("change", applyTheme);
  addEventListener("beforeprint", () => {
    restyle("printing", true);
    // A table that is too wide even with its text wrapped is printed smaller.
    const tables = [...document.querySelectorAll("table")], room = document.querySelector("main").clientWidth;
    for (const table of tables) table.style.removeProperty("--fit");
    const widths = tables.map((table) => table.offsetWidth);
    tables.forEach((table, at) => widths[at] > room && table.style.setProperty("--fit", (0.97 * room) / widths[at]));
  });
  addEventListener("afterprint", () => restyle("printing", false));

  const reveal = (id) => {
    const target = document.getElementById(id), folded = target?.closest("details:not([open])");
    if (!folded) return;
    folded.open = true;
    target.scrollIntoView();
  };
  addEventListener("click", ({ target }) => reveal(target.closest("a")?.getAttribute("href")?.slice(1)));
  addEventListener("DOMContentLoaded", () => {
    reveal(location.hash.slice(1));
    const button = document.getElementById("theme");
    button.hidden = false;
    button.addEventListener("click", () => {
      chosen = !root.classList.contains("dark");
      applyTheme();
    });
  });
}
