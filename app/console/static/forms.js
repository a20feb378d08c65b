// Before a form is sent, its sign-in is checked and if need be renewed in place, so that nothing
// typed or chosen is lost. A form that is on its way is not sent again.
const dialog = document.getElementById("sign-in-again");
const signIn = dialog.querySelector("form");
// A user may stop a page from loading, and must then be able to send its form again.
const RESEND_MILLISECONDS = 3000;
let busy = false;
let checkedForm = null; // the form whose submit event is to go through

// Returns the token for forms, or null if the sign-in has ended.
async function currentToken() {
  const reply = await fetch(dialog.dataset.tokenUrl, { redirect: "manual" });
  if (reply.type === "opaqueredirect") return null;
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.text();
}

// Opens the dialog, and resolves to whether the user signed in.
function askForKey() {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "in"), { once: true });
  });
}

signIn.addEventListener("submit", async (event) => {
  if (event.submitter?.formMethod === "dialog") return;
  event.preventDefault();
  const body = new URLSearchParams(new FormData(signIn));
  const reply = await fetch(signIn.action, { method: "POST", body, redirect: "manual" }).catch(() => null);
  const accepted = reply?.type === "opaqueredirect";
  signIn.querySelector(".message").hidden = accepted;
  signIn.reset();
  if (accepted) dialog.close("in");
});

// Shows an error at the top of the page, in place of any other message.
export function showFault(text) {
  const message = Object.assign(document.createElement("p"), { className: "message bad", textContent: text });
  message.setAttribute("role", "alert");
  document.getElementById("messages").replaceChildren(message);
  message.scrollIntoView({ block: "nearest" });
}

// Returns whether a form's file can be sent, and if not, asks for it again. A browser refuses to
// read a file that has been changed or moved since it was chosen.
async function canReadFile(form) {
  const input = form.querySelector("[type=file]");
  const file = input?.files[0];
  try {
    await file?.slice(0, 1).arrayBuffer();
    return true;
  } catch {
    input.value = "";
    showFault(`“${file.name}” has changed since you chose it. Choose it again.`);
    return false;
  }
}

// Gives every form on the page this token.
function setToken(token) {
  for (const field of document.getElementsByName("token")) field.value = token;
}

// Calls `send` once the user is signed in and the form can be sent. Returns whether it did.
export async function whenReady(form, send) {
  if (busy) return false;
  busy = true;
  try {
    if (!(await canReadFile(form))) return false;
    let token = await currentToken();
    if (token === null && (await askForKey())) token = await currentToken();
    if (token === null) return false;
    setToken(token);
    await send();
    return true;
  } catch {
    showFault("The service does not answer. What you typed is still here, so try again.");
    return false;
  } finally {
    busy = false;
  }
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (event.defaultPrevented || form === checkedForm || !form.matches("main [method=post]")) return;
  event.preventDefault();
  const sent = await whenReady(form, () => {
    checkedForm = form;
    form.requestSubmit(event.submitter);
    checkedForm = null;
  });
  if (sent) {
    busy = true;
    setTimeout(() => (busy = false), RESEND_MILLISECONDS);
  }
});
// An older tab has the token of an earlier sign-in. If nobody is signed in, no token is needed.
document.getElementById("sign-out").addEventListener("submit", async (event) => {
  event.preventDefault();
  const token = await currentToken().catch(() => null);
  if (token !== null) setToken(token);
  event.target.submit();
});
addEventListener("pageshow", () => (busy = false));
