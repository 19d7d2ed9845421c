// One side thread: its panel, and the control in the main chat that opens it.

import { Conversation } from "./conversation.js";
import { element } from "./log.js";
import { markSeen, seenUpTo } from "./seen.js";

export class Side {
  opener;
  #id;
  #end = 0; // the position of its last entry
  #badge = element("b", "", "New");
  #panel = document.importNode(document.getElementById("side").content.firstElementChild, true);
  #conversation;

  /** `root` is the entry that it is under. `toggle` is called to have it opened or closed. */
  constructor(root, link, toggle) {
    this.#id = root.id;
    this.#conversation = new Conversation(this.#panel, link, { thread: root.id });
    this.#panel.querySelector("h2").textContent = root.text.replace(/^\s*[/!]btw\s+/i, "");
    this.#panel.querySelector(".merge").onclick = () => this.#conversation.say("/merge");
    this.#panel.querySelector(".close").onclick = toggle;
    this.opener = element("button", "opener", "Side thread ", this.#badge);
    this.opener.onclick = toggle;
    document.getElementById("panes").append(this.#panel);
  }

  get isOpen() {
    return !this.#panel.hidden;
  }

  open() {
    this.#panel.hidden = false;
    if (!this.#conversation.isLoaded) this.#conversation.fetchPage();
    this.#conversation.scrollToEnd();
    this.#panel.focus(); // where it stays on a phone
    this.#conversation.composer.focus();
    this.redraw();
  }

  close() {
    this.#panel.hidden = true;
    this.redraw();
  }

  remove() {
    this.#panel.remove();
  }

  reaches(position) {
    this.#end = Math.max(this.#end, position);
    this.#showNews();
  }

  /** Called at each `hello`. A closed panel waits until it is opened. */
  reload() {
    this.#conversation.unload();
    if (this.isOpen) this.#conversation.fetchPage();
  }

  hear(frame) {
    this.#conversation.hear(frame);
    const last = frame.entry ?? frame.entries?.at(-1);
    this.reaches(last?.position ?? 0);
  }

  redraw() {
    this.#conversation.redraw();
    this.#showNews();
  }

  #showNews() {
    const { isLoaded, log } = this.#conversation;
    // An answer that was left half written is still news.
    if (this.isOpen && isLoaded && !log.isStreaming) markSeen(this.#id, this.#end);
    this.#badge.hidden = this.isOpen || this.#end <= seenUpTo(this.#id);
    this.opener.ariaExpanded = this.isOpen;
  }
}
