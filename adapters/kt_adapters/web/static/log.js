// The messages on the page, in the transcript's order.

import { chatUrl } from "./handover.js";

export class Log {
  #root;
  #say;
  #opener;
  #shown = new Map();

  /** `opener` gives the control for an entry that has a side thread. */
  constructor(root, say, opener) {
    this.#root = root;
    this.#say = say;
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
    const node = before?.node ?? this.#insert(entry);
    node.setAttribute("aria-busy", entry.streaming);
    node.replaceChildren(...parts(entry, this.#say, this.#opener));
    this.#shown.set(entry.id, { node, json });
  }

  remove(id) {
    this.#shown.get(id)?.node.remove();
    this.#shown.delete(id);
  }

  #insert({ author, position }) {
    const node = element("article", `message ${author}`);
    node.setAttribute("aria-label", author === "bot" ? "Reply" : "You");
    node.dataset.position = position;
    const later = [...this.#root.children].find((other) => other.dataset.position > position);
    return this.#root.insertBefore(node, later ?? null);
  }
}

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

export function unsentMessage({ text, files = [] }, note) {
  const words = [text, ...files.map((file) => file.name)].filter(Boolean).join("\n");
  return element("article", "message operator", body({ text: words }), element("small", "", note));
}

function* parts(entry, say, opener) {
  if (entry.text) yield body(entry);
  if (entry.file) yield download(entry.file, entry.id);
  yield* entry.attached.map((file, number) => download(file, `${entry.id}/${number}`));
  if (entry.buttons.length) {
    const buttons = entry.buttons.map(({ label, command }) =>
      Object.assign(element("button", "", label), { onclick: () => say(command) }),
    );
    yield element("div", "choices", ...buttons);
  }
  if (entry.has_thread) yield opener(entry);
  yield time(new Date(entry.at * 1000));
}

function body({ text, html }) {
  const node = element("div", html ? "body rich" : "body plain");
  node.dir = "auto";
  // The one place where markup enters. The gateway wrote it, and escaped all text within it.
  node[html ? "innerHTML" : "textContent"] = text;
  return node;
}

function download(file, path) {
  const link = element("a", "file", element("b", "", file.name), element("span", "", size(file)));
  return Object.assign(link, { href: chatUrl(`files/${path}`), download: file.name });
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
