// Answers replace a part of the page, and earlier ones stay in its memory. So Back shows a file's
// list again and the file stays chosen, although the service keeps nothing.
import { showFault, whenSignedIn } from "./forms.js";

const PARTS = ["messages", "answer", "typed"];
const partsOf = (page) => PARTS.map((id) => page.getElementById(id));
const initialParts = partsOf(document);
const views = new Map(); // the parts of each answer, by its entry in the browser's history

// Puts these elements in the place of the page's parts.
function show(parts) {
  partsOf(document).forEach((part, position) => {
    if (part !== parts[position]) part.replaceWith(parts[position]);
  });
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
  history.pushState(view, "");
  show(views.get(view));
  document.getElementById("answer").focus({ preventScroll: true });
  scrollTo(0, 0);
}

document.querySelector("main").addEventListener("submit", (event) => {
  event.preventDefault();
  whenSignedIn(() => send(event.target, event.submitter));
});
addEventListener("popstate", (event) => {
  if (location.hash) return;
  show(views.get(event.state) ?? initialParts);
  document.getElementById("answer").hidden = false;
  document.getElementById("messages").replaceChildren();
});
