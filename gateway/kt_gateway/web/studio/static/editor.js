// Saves the draft as it is typed, shows what the gateway's check made of it, and chats with it.

import { send } from "./actions.js";
import { refresh } from "./live.js";

const form = document.getElementById("files");
const status = document.getElementById("saving");
let edits = 0;
let savedEdits = 0;
let queue = Promise.resolve();
let timer;

form.addEventListener("input", edited);

document.addEventListener("click", ({ target }) => {
  if (!target.dataset.merged) return;
  form.elements[target.dataset.merged].dataset.base = target.dataset.base;
  edited();
});

addEventListener("beforeunload", (event) => {
  if (savedEdits < edits) event.preventDefault();
});

function edited() {
  edits += 1;
  show("Saving…");
  clearTimeout(timer);
  timer = setTimeout(() => (queue = queue.then(save)), 400);
}

async function save() {
  const sentEdits = edits;
  const files = Object.fromEntries(
    [...form.elements].map((box) => [box.name, { text: box.value, base: box.dataset.base }]),
  );
  try {
    const body = JSON.stringify({ revision: form.dataset.revision, files });
    form.dataset.revision = (await send({ path: form.dataset.save }, body)).revision;
    savedEdits = sentEdits;
    await refresh();
    if (savedEdits === edits) show("Saved");
  } catch (error) {
    show(`Not saved. ${error.message}`, true);
  }
}

/** What is published or tried must be what is on the screen, so those buttons wait for a save. */
function show(text, failed = false) {
  status.textContent = text;
  status.className = failed ? "note bad" : "";
  for (const controls of document.querySelectorAll(".needs-saved")) controls.disabled = savedEdits < edits;
}

// The chat's history is kept only here, and is sent with each message.

const chat = document.getElementById("ask");
const log = document.getElementById("trial");
let history = [];

document.getElementById("clear").addEventListener("click", () => {
  history = [];
  log.replaceChildren();
});

chat.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (log.querySelector("[aria-busy]")) return;
  const [ask, earlier] = [chat.elements.ask.value, history];
  chat.reset();
  addLine(ask, "asked");
  const reply = addLine("…");
  reply.ariaBusy = true;
  try {
    const { answer, remark } = await send({ path: chat.dataset.chat }, JSON.stringify({ ask, history }));
    earlier.push({ user: ask }, ...(answer ? [{ assistant: answer }] : []));
    reply.replaceChildren(answer, Object.assign(document.createElement("small"), { textContent: remark }));
  } catch (error) {
    Object.assign(reply, { textContent: error.message, className: "note bad" });
  }
  reply.ariaBusy = null;
  log.scrollTop = log.scrollHeight;
});

function addLine(textContent, className = "") {
  const line = log.appendChild(Object.assign(document.createElement("p"), { textContent, className, dir: "auto" }));
  log.scrollTop = log.scrollHeight;
  return line;
}
