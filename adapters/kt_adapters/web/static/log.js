// The messages on the page, in the transcript's order.

import { chatUrl } from "./handover.js";

const TICKET = /^\/(?:approve|deny|answer|connections (?:allow|deny)) (\w+)/;
const PICTURE = /^image\/(?:png|jpeg|gif|webp)$/;

export class Log {
  #root;
  #press;
  #opener;
  #shown = new Map();

  /** `opener` gives the control for an entry that has a side thread. */
  constructor(root, press, opener) {
    this.#root = root;
    this.#press = press;
    this.#opener = opener;
  }

  get isEmpty() {
    return this.#shown.size === 0;
  }

  get isStreaming() {
    return this.#root.querySelector('[aria-busy="true"]') !== null;
  }

  has(id) {
    return this.#shown.has(id);
  }

  /** Show these and no others. What has not changed is left alone, for screen readers' sake. */
  reset(entries) {
    const ids = new Set(entries.map((entry) => entry.id));
    for (const id of this.#shown.keys()) if (!ids.has(id)) this.remove(id);
    for (const entry of entries) this.show(entry);
  }

  show(entry) {
    const json = JSON.stringify(entry);
    const before = this.#shown.get(entry.id);
    if (before?.json === json) return;
    const node = before?.node ?? element("article", `message ${entry.author}`);
    node.setAttribute("aria-label", entry.author === "bot" ? "Reply" : "You");
    node.setAttribute("aria-busy", entry.streaming);
    node.dataset.id = entry.id;
    if (node.dataset.position !== String(entry.position)) this.#place(node, entry.position);
    const fresh = [...parts(entry, this.#press, this.#opener)];
    if (node.firstChild?.matches(".body") && entry.text) {
      patch(node.firstChild, fresh.shift());
      while (node.firstChild.nextSibling) node.lastChild.remove();
      node.append(...fresh);
    } else {
      node.replaceChildren(...fresh);
    }
    this.#shown.set(entry.id, { node, json });
  }

  /** An approval's or a question's buttons work while it is open, and where it was last asked. */
  offer(tickets) {
    const open = new Set(tickets);
    for (const choices of [...this.#root.querySelectorAll("[data-ticket]")].reverse()) {
      choices.disabled = !open.delete(choices.dataset.ticket);
    }
  }

  remove(id) {
    this.#shown.get(id)?.node.remove();
    this.#shown.delete(id);
  }

  #place(node, position) {
    node.dataset.position = position;
    const later = [...this.#root.children].find((other) => other.dataset.position > position);
    this.#root.insertBefore(node, later ?? null);
  }
}

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function unsentMessage({ text, label, files = [] }, note) {
  const words = [label || text, ...files.map((file) => file.name)].filter(Boolean).join("\n");
  return element("article", "message operator", body({ text: words }), element("small", "", note));
}

function* parts(entry, press, opener) {
  if (entry.text) yield body(entry);
  if (entry.file?.mime.startsWith("audio/")) yield player(entry.file, entry.id);
  if (entry.file) yield download(entry.file, entry.id);
  yield* entry.attached.map((file, number) => download(file, `${entry.id}/${number}`));
  if (entry.buttons.length) yield choices(entry.buttons, press);
  if (entry.has_thread) yield opener(entry);
  yield time(new Date(entry.at * 1000));
}

function body({ text, label, html }) {
  const node = element("div", html ? "body rich" : "body plain");
  node.dir = "auto";
  // The one place where markup enters. The gateway wrote it, and escaped all text within it.
  node[html ? "innerHTML" : "textContent"] = label || text;
  for (const code of node.querySelectorAll("pre")) {
    const block = element("div", "copyable");
    code.replaceWith(block);
    block.append(code, element("button", "copy", "Copy"));
  }
  return node;
}

/** Make `node` like `next`, but keep the text that both have, and so any selection in it. */
function patch(node, next) {
  if (node.nodeType === Node.TEXT_NODE && next.nodeType === Node.TEXT_NODE) {
    let same = 0;
    while (same < node.length && node.data[same] === next.data[same]) same++;
    return node.replaceData(same, node.length, next.data.slice(same));
  }
  if (!node.cloneNode().isEqualNode(next.cloneNode())) return node.replaceWith(next);
  const [old, fresh] = [[...node.childNodes], [...next.childNodes]];
  fresh.forEach((child, index) => (old[index] ? patch(old[index], child) : node.append(child)));
  for (const child of old.slice(fresh.length)) child.remove();
}

function choices(buttons, press) {
  const node = element("fieldset", "choices");
  for (const { label, command } of buttons) {
    const onclick = () => press({ text: command, label });
    node.append(Object.assign(element("button", "", label), { onclick }));
    const ticket = command.match(TICKET)?.[1];
    if (ticket) node.dataset.ticket = ticket;
  }
  return node;
}

function player(file, path) {
  const settings = { controls: true, preload: "none", ariaLabel: file.name };
  return Object.assign(element("audio"), settings, { src: chatUrl(`files/${path}`) });
}

function download(file, path) {
  const link = element("a", "file", element("b", "", file.name), element("span", "", size(file)));
  const href = chatUrl(`files/${path}`);
  if (PICTURE.test(file.mime)) {
    const picture = Object.assign(new Image(), { loading: "lazy", src: href, alt: file.name });
    picture.onerror = () => picture.remove();
    link.prepend(picture);
  }
  return Object.assign(link, { href, download: file.name });
}

export function size({ size }) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${Math.round(size / 1e3)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

function time(date) {
  const isToday = date.toDateString() === new Date().toDateString();
  const style = { dateStyle: isToday ? undefined : "medium", timeStyle: "short" };
  const node = element("time", "", date.toLocaleString([], style));
  return Object.assign(node, { dateTime: date.toISOString() });
}
