// Buttons and forms with a `data-path` send a request there, and the page then shows what came of it.

import { refresh, root } from "./live.js";

const outcome = document.getElementById("outcome");
const busy = new WeakSet();
let timer;

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button[data-path]");
  if (!button) return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  act(button, button.dataset.body ?? "{}");
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!form.dataset.path) return;
  event.preventDefault();
  if (await act(form, JSON.stringify(Object.fromEntries(new FormData(form))))) form.reset();
});

async function act(control, body) {
  if (busy.has(control)) return false;
  busy.add(control);
  try {
    const answer = await send(control.dataset, body);
    if (control.matches(".opens")) location.assign(new URL(`sessions/${answer.id}`, root));
    if (answer?.location) location.assign(new URL(answer.location, root));
    if (control.dataset.then) location.assign(new URL(control.dataset.then, root));
    if (answer?.link) reveal(new URL(answer.link, root), answer.notice);
    else if (answer?.token) reveal(answer.token, answer.notice);
    else tell(answer?.notice ?? control.dataset.done, false);
    return true;
  } catch (error) {
    tell(error.message, true);
    return false;
  } finally {
    if (!control.dataset.then) await refresh();
    busy.delete(control);
    if (!control.isConnected) document.getElementById("content").focus({ preventScroll: true });
  }
}

export async function send({ path, method = "POST" }, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(new URL(path, root), { method, headers, body }).catch(() => {
    throw new Error("The gateway is not answering. Check whether this took effect when it is back.");
  });
  const text = await response.text();
  const answer = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok) return answer;
  // The API's own hint names its routes, which are no help here.
  const cause = (answer?.error?.message ?? text).split(". /api/")[0].replaceAll("`", "").slice(0, 300);
  throw new Error(`That did not work: ${cause || response.statusText}`);
}

/** It stays until the page is left, since the gateway cannot show it again. */
function reveal(secret, notice) {
  const note = document.getElementById("made");
  note.querySelector("p").textContent = notice;
  note.querySelector("pre").textContent = secret;
  note.hidden = false;
  note.querySelector("button").focus();
}

function tell(text, failed) {
  outcome.textContent = text;
  outcome.classList.toggle("bad", failed);
  clearTimeout(timer);
  timer = setTimeout(() => (outcome.textContent = ""), failed ? 15_000 : 4000 + 50 * text.length);
}
