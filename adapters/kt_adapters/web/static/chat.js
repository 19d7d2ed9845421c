// Joins the link, the main chat and the side threads.

import { isComposing } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Link } from "./link.js";
import { element } from "./log.js";
import { Side } from "./side.js";

const STATES = { up: "Connected", down: "Reconnecting…", "signed-out": "Signed out" };
const STARTERS = ["help", "status"];

const $ = (id) => document.getElementById(id);
const link = new Link(route, showState);
const main = new Conversation($("chat"), link, { opener });
const sides = new Map();

function route(frame) {
  if (frame.type === "hello") {
    for (const side of sides.values()) side.reload();
    showStarters(frame.commands);
    main.hear(frame);
  } else if (frame.type === "removed") {
    for (const conversation of [main, ...sides.values()]) conversation.hear(frame);
  } else if (frame.type === "error") {
    (sides.get(frame.said?.thread) ?? main).hear(frame);
  } else {
    // A thread whose message has not been paged in yet fetches all this when it is opened.
    const { thread } = frame.entry ?? frame.said ?? frame;
    (thread ? sides.get(thread) : main)?.hear(frame);
  }
}

function opener(entry) {
  if (!sides.has(entry.id)) {
    const side = new Side(entry, link, () => toggle(side));
    sides.set(entry.id, side);
    // Only the tab that asked is waiting to have the question acknowledged.
    const isOurs = link.unsent.has(entry.id) || link.lastUpload === entry.id;
    if (isOurs) queueMicrotask(() => toggle(side));
  }
  const side = sides.get(entry.id);
  side.reaches(entry.thread_end);
  return side.opener;
}

/** One panel is open at a time. The others keep their drafts. */
function toggle(side) {
  const before = openSide();
  main.redraw(() => {
    before?.close();
    if (side !== before) side.open();
  });
  if (side !== before) return;
  if (side.opener.isConnected) side.opener.focus();
  else main.composer.focus();
}

function openSide() {
  return [...sides.values()].find((side) => side.isOpen);
}

function showState(state) {
  if ($("link").dataset.state === state) return;
  main.redraw(() => {
    $("link").dataset.state = state;
    $("link").textContent = STATES[state];
    $("signed-out").hidden = state !== "signed-out";
  });
  openSide()?.redraw();
}

function showStarters(commands) {
  const buttons = STARTERS.filter((name) => name in commands).map((name) => {
    const button = element("button", "", element("code", "", `/${name}`), commands[name]);
    return Object.assign(button, { onclick: () => main.say(`/${name}`) });
  });
  $("starters").replaceChildren(...buttons);
}

$("ask-aside").onclick = () => main.composer.submit("/btw ");
$("new").onclick = () => {
  if (openSide()) toggle(openSide()); // it may be covering the chat that is meant
  main.say("/new");
};
// A file that misses the chat would replace the page.
document.ondragover = document.ondrop = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && !isComposing(event) && openSide()) toggle(openSide());
};
main.redraw();
main.composer.focus();
