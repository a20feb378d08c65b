// A label is chosen by its key, or among many by typing a part of it. Enter saves the verdict.
const form = document.getElementById("verdict");
const search = document.getElementById("find-label");

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target.matches("dialog *, input:not([type=radio])")) return;
  const choices = [...form.querySelectorAll("[aria-keyshortcuts]")];
  const choice = choices.find((input) => input.getAttribute("aria-keyshortcuts") === event.key.toLowerCase());
  choice?.click();
  choice?.focus();
});

// Returns a text in lower case and without accents, and with spaces in place of underscores.
function plain(text) {
  return text.normalize("NFD").replace(/\p{Diacritic}/gu, "").toLowerCase().replace(/[_\s]+/g, " ").trim();
}

if (search) {
  const list = document.getElementById("labels");
  const choices = [...list.children];
  const nameOf = (choice) => plain(choice.querySelector("span").textContent);

  // Makes this the only chosen label, and scrolls the list to it. With no label, none is chosen.
  const choose = (chosen) => {
    for (const choice of choices) choice.control.checked = choice === chosen;
    if (chosen) list.scrollTop = chosen.offsetTop - list.clientHeight / 2;
  };

  search.addEventListener("input", () => {
    const sought = plain(search.value);
    for (const choice of choices) choice.hidden = !sought.split(" ").every((word) => nameOf(choice).includes(word));
    const matches = choices.filter((choice) => !choice.hidden);
    // A whole name wins over a likelier one that holds it, or "1" could never be chosen beside "10".
    choose(sought ? (matches.find((choice) => nameOf(choice) === sought) ?? matches[0]) : null);
    search.setCustomValidity(matches.length ? "" : "No label has those words.");
  });
  search.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const matches = choices.filter((choice) => !choice.hidden);
    const position = matches.findIndex((choice) => choice.control.checked);
    choose(matches[position + step] ?? matches[position]);
  });
  choose(choices.find((choice) => choice.control.checked));
}
