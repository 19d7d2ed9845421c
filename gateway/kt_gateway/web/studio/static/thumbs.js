// Puts a pair of thumbs under the last message of each turn in the chat.

import { root } from "./live.js";

const AT_ONCE = 100;
const replies = new Map(); // by a message's id: its turn, or null if it cannot be rated
const controls = new Map(); // by turn

new MutationObserver(update).observe(document.body, { childList: true, subtree: true });
update();

function update() {
  const messages = [...document.querySelectorAll('.message.bot[aria-busy="false"]')];
  const ids = messages.map((message) => message.dataset.id).filter((id) => !replies.has(id));
  for (const id of ids) replies.set(id, null);
  while (ids.length) lookUp(ids.splice(0, AT_ONCE));
  const last = new Map(messages.map((message) => [replies.get(message.dataset.id), message]));
  last.delete(null);
  for (const [turn, message] of last) {
    if (controls.get(turn).parentNode !== message) message.append(controls.get(turn));
  }
}

async function lookUp(ids) {
  const response = await fetch(new URL(`thumbs?messages=${ids.join("+")}`, root)).catch(() => null);
  if (!response?.ok) return;
  for (const reply of await response.json()) {
    const turn = `${reply.session}:${reply.position}`;
    replies.set(reply.message, turn);
    if (!controls.has(turn)) controls.set(turn, controlFor(reply));
  }
  update();
}

function controlFor({ session, position, rating }) {
  const control = document.getElementById("thumbs").content.firstElementChild.cloneNode(true);
  const buttons = control.querySelectorAll("button");
  const show = () => buttons.forEach((button) => (button.ariaPressed = button.value === rating));
  for (const button of buttons) {
    button.onclick = async () => {
      const wanted = button.value === rating ? null : button.value;
      const response = await fetch(new URL(`api/sessions/${session}/feedback`, root), {
        method: "POST",
        headers: { "Content-Type": "application/json" },
        body: JSON.stringify({ rating: wanted, position }),
      }).catch(() => null);
      if (response?.ok) rating = wanted;
      control.querySelector("small").textContent = response?.ok ? "" : "Not saved. Try again.";
      show();
    };
  }
  show();
  return control;
}
