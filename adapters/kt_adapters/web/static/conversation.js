// A log with its composer: the main chat, or one side thread.

import { Composer } from "./composer.js";
import { Log, unsentMessage } from "./log.js";

export class Conversation {
  log;
  composer;
  /** Whether the latest page of history has come. */
  isLoaded = false;
  #root;
  #link;
  #thread;
  #scroller;
  #oldest; // the position from which the log has no gap
  #typingTimer;
  #state = { busy: [], tickets: [] };

  /** Builds itself in `root`, whose children may fill the template's slots. */
  constructor(root, link, { thread = null, opener }) {
    root.append(document.getElementById("conversation").content.cloneNode(true));
    for (const slot of root.querySelectorAll("slot")) {
      slot.replaceWith(...root.querySelectorAll(`[slot="${slot.name}"]`));
    }
    this.#root = root;
    this.#link = link;
    this.#thread = thread;
    this.#scroller = this.#part("scroller");
    const say = (text, files) => this.say(text, files);
    // A press does not scroll: the reader may have more to answer where they are.
    const press = (said) => this.redraw(() => link.say({ ...said, thread }));
    this.log = new Log(this.#part("log"), press, opener);
    this.composer = new Composer(this.#root, link, thread, say, (change) => this.redraw(change));
    this.#part("stop").onclick = () => press({ text: "/stop", label: "Stop" });
    this.#part("earlier").onclick = () => this.fetchPage();
  }

  say(text, files) {
    this.composer.complain("");
    this.redraw(() => this.#link.say({ text, thread: this.#thread, files }));
    this.scrollToEnd();
    this.composer.focus();
  }

  fetchPage() {
    this.#link.send({ type: "earlier", thread: this.#thread, before: this.#oldest });
  }

  /** Drop what may have changed while the link was down. */
  unload() {
    this.log.reset([]);
    this.isLoaded = false;
    this.#oldest = undefined;
  }

  hear(frame) {
    this.redraw(() => {
      switch (frame.type) {
        case "hello":
          this.log.reset(frame.entries);
          return this.#notePage(frame);
        case "state":
          return (this.#state = frame.state);
        case "earlier":
          return this.#addPage(frame);
        case "entry":
          return this.log.show(frame.entry);
        case "removed":
          return this.log.remove(frame.id);
        case "typing":
          return this.#setTyping(frame.seconds);
        case "error":
          return this.composer.complain(frame.reason, frame.said);
      }
    });
  }

  /** Make a change and what follows from it. A reader who has scrolled up is left there. */
  redraw(change) {
    const { scrollHeight, scrollTop, clientHeight } = this.#scroller;
    change?.();
    const { log } = this;
    const { isUp } = this.#link;
    const note = isUp ? "Sending…" : "Will be sent once connected";
    const unsent = [...this.#link.unsent, ...this.#link.uploading]
      .filter(([id, { thread, visible }]) => thread === this.#thread && visible !== false && !log.has(id))
      .map(([, said]) => unsentMessage(said, said.files ? "Uploading…" : note));
    this.#part("unsent").replaceChildren(...unsent);
    this.#root.classList.toggle("empty", this.isLoaded && log.isEmpty && !unsent.length);
    const isWorking = isUp && (this.#typingTimer || log.isStreaming);
    this.#part("typing").hidden = !isWorking || log.isStreaming;
    this.#part("stop").hidden = !isWorking && !(isUp && this.#state.busy.includes(this.#thread));
    log.offer(this.#state.tickets);
    if (scrollHeight - scrollTop - clientHeight < 48) this.scrollToEnd();
  }

  scrollToEnd() {
    this.#scroller.scrollTop = this.#scroller.scrollHeight;
  }

  #addPage(page) {
    const fromEnd = this.#scroller.scrollHeight - this.#scroller.scrollTop;
    // What came while the page was being read may be newer than the page.
    for (const entry of page.entries) if (!this.log.has(entry.id)) this.log.show(entry);
    this.#notePage(page);
    this.#scroller.scrollTop = this.#scroller.scrollHeight - fromEnd;
  }

  #notePage({ entries, more, typing }) {
    this.isLoaded = true;
    this.#oldest = entries[0]?.position;
    this.#part("earlier").hidden = !more;
    this.#setTyping(typing);
  }

  #setTyping(seconds) {
    clearTimeout(this.#typingTimer);
    const end = () => this.redraw(() => this.#setTyping(0));
    this.#typingTimer = seconds && setTimeout(end, seconds * 1000);
  }

  #part(name) {
    return this.#root.querySelector(`.${name}`);
  }
}
