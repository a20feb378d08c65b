// A label's key chooses it, and Enter saves the verdict.
const form = document.getElementById("verdict");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("dialog *, input:not([type=radio])")) return;
  if (event.key === "Enter" && event.target.matches("#verdict select")) {
    event.preventDefault();
    form.requestSubmit();
  }
  const choices = [...form.querySelectorAll("[aria-keyshortcuts]")];
  const choice = choices.find((input) => input.getAttribute("aria-keyshortcuts") === event.key.toLowerCase());
  choice?.click();
  choice?.focus();
});
