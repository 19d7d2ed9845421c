// Keeps a page up to date for as long as it can be seen.

import { refresh } from "./live.js";

const PAUSE_MS = 3000;
let timer;

async function update() {
  await refresh();
  plan();
}

function plan() {
  clearTimeout(timer);
  if (!document.hidden) timer = setTimeout(update, PAUSE_MS);
}

document.addEventListener("visibilitychange", () => (document.hidden ? plan() : update()));
plan();
