// The theme listens to the first button of each kind, which is hidden. Without this, a phone has no menu.
document.addEventListener("DOMContentLoaded", () => {
  for (const kind of ["primary", "secondary"]) {
    const [first, ...others] = document.querySelectorAll(`.${kind}-toggle`);
    for (const button of others) button.addEventListener("click", () => first.click());
  }
});

// On a phone, a table of sentences would have a word to a line. The style sheet stacks those that are marked here.
document.addEventListener("DOMContentLoaded", () => {
  const LONGEST_FIGURE = 40;
  for (const table of document.querySelectorAll(".bd-article table.table")) {
    const titles = [...table.querySelectorAll("thead th")].map((title) => title.textContent.trim());
    const cells = [...table.querySelectorAll("tbody td")];
    if (titles.length < 3 || cells.every((cell) => cell.textContent.trim().length <= LONGEST_FIGURE)) continue;
    table.classList.add("sentences");
    for (const cell of cells) {
      cell.dataset.title = titles[cell.cellIndex];
      cell.classList.toggle("blank", !cell.textContent.trim());
    }
  }
});
