// Buttons and forms with a `data-path` send a POST there, and the page then shows what came of it.

import { refresh, root } from "./live.js";

const outcome = document.getElementById("outcome");
const busy = new WeakSet();
let timer;

document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("button[data-path]");
  if (!button || detail > 1) return; // half of a double click could land on the next approval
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
    const answer = await post(control.dataset.path, body);
    if (control.matches(".opens")) location.assign(new URL(`sessions/${answer.id}`, root));
    if (answer?.location) location.assign(new URL(answer.location, root));
    tell(control.dataset.done, false);
    return true;
  } catch (error) {
    tell(error.message, true);
    return false;
  } finally {
    await refresh();
    busy.delete(control);
    if (!control.isConnected) document.getElementById("content").focus({ preventScroll: true });
  }
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(new URL(path, root), { method: "POST", headers, body }).catch(() => {
    throw new Error("The gateway is not answering. Check whether this took effect when it is back.");
  });
  const text = await response.text();
  const answer = response.headers.get("Content-Type")?.includes("json") ? JSON.parse(text) : null;
  if (response.ok) return answer;
  // The API's own hint names its routes, which are no help here.
  const cause = (answer?.error?.message ?? text).split(". /api/")[0].replaceAll("`", "").slice(0, 300);
  throw new Error(`That did not work: ${cause || response.statusText}`);
}

function tell(text, failed) {
  outcome.textContent = text;
  outcome.classList.toggle("bad", failed);
  clearTimeout(timer);
  timer = setTimeout(() => (outcome.textContent = ""), failed ? 15_000 : 4000);
}
