// Joins the link, the main chat, the list of conversations and the side threads.

import { isComposing } from "./composer.js";
import { Conversation } from "./conversation.js";
import { Link } from "./link.js";
import { element } from "./log.js";
import { Side } from "./side.js";

const STATES = { up: "Connected", down: "Reconnecting…", "signed-out": "Signed out" };
const STARTERS = ["help", "status"];

const $ = (id) => document.getElementById(id);
const link = new Link(route, showLink);
const main = new Conversation($("chat"), link, { opener });
const sides = new Map();
let state = { conversations: [], busy: [], tickets: [] };
const openIds = () => state.conversations.filter((each) => each.is_open).map(({ id }) => id);

function route(frame) {
  if (frame.type === "hello") {
    const before = openIds().join();
    route({ type: "state", state: frame.state });
    showStarters(frame.commands);
    main.hear(frame);
    for (const [id, side] of sides) {
      if (main.log.has(id)) side.reload();
      else if (sides.delete(id)) side.remove();
    }
    if (openIds().join() !== before) main.scrollToEnd();
  } else if (frame.type === "state" || frame.type === "removed") {
    if (frame.state) showConversations(frame.state);
    for (const conversation of [main, ...sides.values()]) conversation.hear(frame);
  } else if (frame.entry?.conversation && !openIds().includes(frame.entry.conversation)) {
    // It belongs to a conversation that has been left, or it will come with the next `hello`.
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
    side.hear({ type: "state", state });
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

function showLink(state) {
  if ($("link").dataset.state === state) return;
  main.redraw(() => {
    $("link").dataset.state = state;
    $("link").textContent = STATES[state];
    $("signed-out").hidden = state !== "signed-out";
  });
  openSide()?.redraw();
}

function showConversations(next) {
  const isSame = JSON.stringify(next.conversations) === JSON.stringify(state.conversations);
  state = next;
  if (isSame) return; // Drawing the list again would take the focus from it.
  const items = state.conversations.map(({ id, title, is_open }) => {
    const item = element("a", "", title || "Untitled");
    Object.assign(item, { href: `?resume=${id}`, dir: "auto", ariaCurrent: is_open ? "true" : null });
    item.onclick = (event) => {
      event.preventDefault();
      command(`/resume ${id}`);
    };
    return element("li", "", item);
  });
  $("conversations").querySelector("ul").replaceChildren(...items);
  const open = state.conversations.find((each) => each.is_open);
  $("transcript").hidden = !open;
  $("elsewhere").hidden = !open?.began_elsewhere;
  for (const link of [$("transcript"), $("elsewhere").querySelector("a")]) {
    link.href = new URL(`../sessions/${open?.id}`, import.meta.url);
  }
}

/** Send a command that changes the conversation. The page shows the change, and no message. */
function command(text) {
  if (openSide()) toggle(openSide()); // it may be covering the chat that is meant
  $("conversations").hidePopover();
  link.say({ text, thread: null, visible: false });
  main.composer.focus();
}

function showStarters(commands) {
  const buttons = STARTERS.filter((name) => name in commands).map((name) => {
    const button = element("button", "", element("code", "", `/${name}`), commands[name]);
    return Object.assign(button, { onclick: () => main.say(`/${name}`) });
  });
  $("starters").replaceChildren(...buttons);
}

$("ask-aside").onclick = () => main.composer.submit("/btw ");
$("new").onclick = () => openIds().forEach(() => command("/new")); // Each creature has its own.
// A file that misses the chat would replace the page.
document.ondragover = document.ondrop = (event) => {
  if (event.dataTransfer.types.includes("Files")) event.preventDefault();
};
document.onkeydown = (event) => {
  if (event.key === "Escape" && !isComposing(event) && openSide()) toggle(openSide());
};
const wanted = new URLSearchParams(location.search).get("resume");
if (wanted) {
  history.replaceState(null, "", location.pathname);
  command(`/resume ${wanted}`);
}
main.redraw();
main.composer.focus();
