// Before a form is sent, its sign-in is checked and if need be renewed in place, so that nothing
// typed or chosen is lost. A form that is on its way is not sent again.
const dialog = document.getElementById("sign-in-again");
const signIn = dialog.querySelector("form");
let busy = false;
let cleared = null;

async function currentToken() {
  const reply = await fetch(dialog.dataset.tokenUrl, { redirect: "manual" });
  if (reply.type === "opaqueredirect") return null;
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.text();
}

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

export function showFault(text) {
  const message = Object.assign(document.createElement("p"), { className: "message bad", textContent: text });
  message.setAttribute("role", "alert");
  document.getElementById("messages").replaceChildren(message);
  message.scrollIntoView({ block: "nearest" });
}

// Returns whether `send` was called.
export async function whenSignedIn(send) {
  if (busy) return false;
  busy = true;
  try {
    const token = (await currentToken()) ?? ((await askForKey()) ? await currentToken() : null);
    if (token === null) return false;
    for (const field of document.getElementsByName("token")) field.value = token;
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
  if (event.defaultPrevented || form === cleared || !form.matches("main [method=post]")) return;
  event.preventDefault();
  const sent = await whenSignedIn(() => {
    cleared = form;
    form.requestSubmit(event.submitter);
    cleared = null;
  });
  if (sent) {
    // A user may stop the page from loading, and must then be able to send it again.
    busy = true;
    setTimeout(() => (busy = false), 3000);
  }
});
addEventListener("pageshow", () => (busy = false));
