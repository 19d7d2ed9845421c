// Opens a transcript at the right place and, if it reaches the log's end, follows the session live.

import { refresh, root } from "./live.js";

const PAUSE_MS = 250; // between updates, however fast events come
const RETRY_MS = 3000;

const scroller = document.getElementById("scroller");
const log = document.getElementById("log");
const draft = document.getElementById("draft");
const draftText = draft.querySelector("p").appendChild(new Text());

let stream = null;
let written = "";
let behind = false;
let updating = false;
let retry;

const reachesEnd = () => log.dataset.last === log.dataset.head;
const atBottom = () => scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 60;
const toBottom = () => (scroller.scrollTop = scroller.scrollHeight);

function follow() {
  stream?.close();
  clearTimeout(retry);
  written = "";
  if (document.hidden || !reachesEnd()) return;
  stream = new EventSource(new URL(`${log.dataset.events}?after=${log.dataset.head}`, root));
  stream.onmessage = ({ data }) => hear(JSON.parse(data));
  stream.onerror = () => {
    stream.close();
    retry = setTimeout(resume, RETRY_MS);
  };
}

/** From where the page then stands, which also leads past an event that the stream cannot send. */
async function resume() {
  if (document.hidden) return follow();
  if (await update()) follow();
  else retry = setTimeout(resume, RETRY_MS);
}

function hear(event) {
  if (event.position) {
    written = "";
    catchUp();
  } else {
    written = event.kind === "text" ? written + event.data.text : "";
    if (!updating) showDraft(atBottom());
  }
}

async function catchUp() {
  behind = true;
  if (updating) return;
  updating = true;
  while (behind) {
    behind = false;
    await update();
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS));
  }
  updating = false;
  showDraft(atBottom());
}

/** Whoever has scrolled up keeps what they are reading. For the rest, the oldest turns slip away. */
async function update() {
  const sticks = atBottom() && reachesEnd();
  const query = new URLSearchParams(location.search);
  if (!sticks) query.set("since", log.dataset.first);
  const worked = await refresh(sticks ? location.pathname : `?${query}`);
  if (!reachesEnd()) follow();
  showDraft(sticks);
  return worked;
}

function showDraft(sticks) {
  // Text is added where it can be, since setting it anew would end a selection.
  if (written.startsWith(draftText.data)) draftText.appendData(written.slice(draftText.length));
  else draftText.data = written;
  draft.hidden = !written;
  if (sticks) toBottom();
}

const focus = log.querySelector(".focus");
if (focus) focus.scrollIntoView({ block: "start" });
else if (!new URLSearchParams(location.search).has("since")) toBottom();

document.addEventListener("visibilitychange", () => reachesEnd() && resume());
follow();
