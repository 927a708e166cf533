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
  applyTheme();
  system.addEventListener("change", applyTheme);
  addEventListener("beforeprint", () => restyle("printing", true));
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
