// Joins the link, the log and the controls.

import { Link } from "./link.js";
import { Log, element, unsentMessage } from "./log.js";

const STATES = { up: "Connected", down: "Reconnecting…", "signed-out": "Signed out" };
const STARTERS = ["help", "status"];

const $ = (id) => document.getElementById(id);
const scroller = $("scroller");
const input = $("text");
const log = new Log($("log"), say);
const link = new Link((frame) => redraw(() => handlers[frame.type]?.(frame)), showState);

let longest = 50_000;
let oldest; // the position from which the log has no gap
let greeted = false;
let typingTimer;

const handlers = {
  hello(frame) {
    greeted = true;
    longest = frame.longest;
    log.reset(frame.entries);
    notePage(frame);
    setTyping(frame.typing);
    showStarters(frame.commands);
  },
  earlier(frame) {
    const fromEnd = scroller.scrollHeight - scroller.scrollTop;
    for (const entry of frame.entries) log.show(entry);
    notePage(frame);
    scroller.scrollTop = scroller.scrollHeight - fromEnd;
  },
  entry: ({ entry }) => log.show(entry),
  removed: ({ id }) => log.remove(id),
  typing: ({ seconds }) => setTyping(seconds),
  error({ reason, text }) {
    complain(reason);
    if (text && !input.value) setInput(text);
  },
};

/** Make a change and what follows from it. A reader who has scrolled up is left where they are. */
function redraw(change) {
  const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 48;
  change();
  const isUp = $("link").dataset.state === "up";
  const note = isUp ? "Sending…" : "Will be sent once connected";
  const unsent = [...link.unsent].filter(([id]) => !log.has(id));
  $("unsent").replaceChildren(...unsent.map(([, text]) => unsentMessage(text, note)));
  $("empty").hidden = !greeted || !log.isEmpty || unsent.length > 0;
  const isWorking = isUp && (typingTimer || log.isStreaming);
  $("typing").hidden = !isWorking || log.isStreaming;
  $("stop").hidden = !isWorking;
  if (atEnd) scroller.scrollTop = scroller.scrollHeight;
}

function say(text) {
  complain("");
  redraw(() => link.say(text));
  scroller.scrollTop = scroller.scrollHeight;
  // On a phone, that would bring up the keyboard at each press of a button.
  if (matchMedia("(pointer: fine)").matches) input.focus();
}

function submit() {
  const text = input.value.replace(/^\s*\n/, "").trimEnd(); // pasted code keeps its indentation
  const length = [...text].length;
  if (length > longest) {
    const [has, limit] = [length, longest].map((number) => number.toLocaleString("en"));
    complain(`The message has ${has} characters, and the limit is ${limit}.`);
  } else if (text) {
    setInput("");
    say(text);
  }
}

function showState(state) {
  if ($("link").dataset.state === state) return;
  redraw(() => {
    $("link").dataset.state = state;
    $("link").textContent = STATES[state];
    $("signed-out").hidden = state !== "signed-out";
  });
}

function showStarters(commands) {
  const buttons = STARTERS.filter((name) => name in commands).map((name) => {
    const button = element("button", "", element("code", "", `/${name}`), commands[name]);
    return Object.assign(button, { onclick: () => say(`/${name}`) });
  });
  $("starters").replaceChildren(...buttons);
}

function notePage({ entries, more }) {
  oldest = entries[0]?.position;
  $("earlier").hidden = !more;
}

function setTyping(seconds) {
  clearTimeout(typingTimer);
  typingTimer = seconds && setTimeout(() => redraw(() => setTyping(0)), seconds * 1000);
}

function complain(reason) {
  $("problem").textContent = reason;
  $("problem").hidden = !reason;
}

function setInput(text) {
  input.value = text;
  fitInput();
}

function fitInput() {
  $("send").disabled = !input.value.trim();
  input.style.height = "auto";
  input.style.height = `${input.scrollHeight}px`;
}

input.oninput = () => redraw(fitInput);
input.onkeydown = (event) => {
  // Safari ends a composition before it reports the Enter that did so, and gives that key 229.
  if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  submit();
};
$("composer").onsubmit = (event) => {
  event.preventDefault();
  submit();
};
$("stop").onclick = () => say("/stop");
$("new").onclick = () => say("/new");
$("earlier").onclick = () => link.send({ type: "earlier", before: oldest });
redraw(fitInput);
