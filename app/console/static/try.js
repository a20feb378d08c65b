// Answers replace a part of the page, and earlier ones stay in its memory. So Back shows a file's
// list again and the file stays chosen, although the service keeps nothing.
import { showFault, whenReady } from "./forms.js";

const PARTS = ["heading", "messages", "answer", "typed"];
const partsOf = (page) => PARTS.map((id) => page.getElementById(id));
const initialParts = partsOf(document);
const views = new Map(); // the parts of each answer, by its entry in the browser's history
let listView = null; // the latest of them that lists a file
let listScroll = 0; // how far down that list the user was

// Puts these elements in the place of the page's parts.
function show(parts) {
  partsOf(document).forEach((part, position) => {
    if (part !== parts[position]) part.replaceWith(parts[position]);
  });
}

// Shows a view, with the row that its answer is for, whatever has been typed over that since.
function showView(view) {
  show(views.get(view) ?? initialParts);
  if (views.has(view)) document.getElementById("typed").reset();
  document.getElementById("answer").hidden = false;
  document.querySelector("#messages [role=alert]")?.remove();
  document.getElementById("to-list")?.toggleAttribute("hidden", listView === null);
}

// Shows a view as a new entry of the history, scrolled down so far.
function goTo(view, scroll) {
  if (document.getElementById("listing")) listScroll = scrollY;
  history.pushState(view, "");
  showView(view);
  document.getElementById("answer").focus({ preventScroll: true });
  scrollTo(0, scroll);
}

// Posts a form, and shows the answer as a new entry of the history, or else the error.
async function send(form, submitter) {
  const reply = await fetch(form.action, { method: "POST", body: new FormData(form, submitter) });
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!reply.ok || !page.getElementById("answer")) {
    const fault = page.querySelector("main [role=alert]")?.textContent;
    document.getElementById("answer").hidden = true; // or it would pass for the answer to this
    showFault(fault ?? (reply.status === 413 ? "That is too large to send." : "That did not work. Try again."));
    return;
  }
  const view = `${performance.timeOrigin} ${views.size}`;
  views.set(view, partsOf(page));
  if (page.getElementById("listing")) listView = view;
  goTo(view, 0);
}

document.querySelector("main").addEventListener("submit", (event) => {
  event.preventDefault();
  whenReady(event.target, () => send(event.target, event.submitter));
});
document.querySelector("main").addEventListener("click", (event) => {
  if (event.target.matches("#to-list button")) goTo(listView, listScroll);
});
addEventListener("popstate", (event) => {
  if (!location.hash) showView(event.state);
});
