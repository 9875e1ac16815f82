// The theme listens to the first button of each kind, which is hidden. Without this, a phone has no menu.
document.addEventListener("DOMContentLoaded", () => {
  for (const kind of ["primary", "secondary"]) {
    const [first, ...others] = document.querySelectorAll(`.${kind}-toggle`);
    for (const button of others) button.addEventListener("click", () => first.click());
  }
});
