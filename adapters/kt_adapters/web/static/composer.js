// The box that a message is written in, and the notice above it.

import { keep, restore } from "./storage.js";
import { Tray } from "./tray.js";

export class Composer {
  #tray;
  #input;
  #send;
  #notice;
  #link;
  #say;
  #draft;

  /** `redraw` is given each change that may alter the box's height. */
  constructor(root, link, thread, say, redraw) {
    this.#draft = `draft ${thread}`;
    this.#input = root.querySelector(".text");
    this.#send = root.querySelector(".send");
    this.#notice = root.querySelector(".notice");
    this.#link = link;
    this.#say = say;
    this.#tray = new Tray(root, link, (problem) =>
      redraw(() => {
        this.complain(problem);
        this.#changed();
        this.focus();
      }),
    );
    this.#input.ariaDescribedByElements = [root.querySelector(".keys")];
    this.#input.oninput = () => redraw(() => this.#changed());
    this.#input.onkeydown = (event) => {
      if (event.key !== "Enter" || event.shiftKey || isComposing(event)) return;
      // A phone has no Shift+Enter, so there Enter starts a line.
      if (matchMedia("(pointer: coarse)").matches) return;
      event.preventDefault();
      this.submit();
    };
    root.querySelector("form").onsubmit = (event) => {
      event.preventDefault();
      this.submit();
    };
    this.#write(restore(this.#draft) ?? "");
  }

  /** Send what is written, after `prefix`. */
  submit(prefix = "") {
    const text = this.#input.value.replace(/^\s*\n/, "").trimEnd(); // code keeps its indentation
    const length = [...(prefix + text)].length;
    if (length > this.#link.longest) {
      const [has, limit] = [length, this.#link.longest].map((count) => count.toLocaleString("en"));
      this.complain(`The message has ${has} characters, and the limit is ${limit}.`);
    } else if (text || this.#tray.files.length) {
      this.#write("");
      this.#say(prefix + text, this.#tray.take());
    }
  }

  /** What was refused is handed back: the text only if it was typed, and the box is empty. */
  complain(reason, refused) {
    if (refused?.files) this.#tray.add(refused.files);
    this.#notice.textContent = reason;
    this.#notice.hidden = !reason;
    if (refused && !refused.label && refused.visible !== false && !this.#input.value) this.#write(refused.text);
  }

  focus() {
    // On a phone, that would bring up the keyboard at each press of a button.
    if (matchMedia("(pointer: fine)").matches) this.#input.focus();
  }

  #write(text) {
    this.#input.value = text;
    this.#changed();
  }

  #changed() {
    keep(this.#draft, this.#input.value);
    this.#send.disabled = !this.#input.value.trim() && !this.#tray.files.length;
    this.#input.style.height = "auto";
    // An empty or hidden box needs no measuring.
    if (this.#input.value && this.#input.scrollHeight) {
      this.#input.style.height = `${this.#input.scrollHeight}px`;
    }
  }
}

/** Safari ends a composition before it reports the key that did so, and gives that key 229. */
export function isComposing(event) {
  return event.isComposing || event.keyCode === 229;
}
