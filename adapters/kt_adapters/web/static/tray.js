// The files that will go with the next message: dropped, pasted or chosen.

import { element, size } from "./log.js";

export class Tray {
  files = [];
  #list;
  #link;
  #changed;

  /** `changed` is called after each change, with the reason if files were refused. */
  constructor(root, link, changed) {
    this.#list = root.querySelector(".tray");
    this.#link = link;
    this.#changed = changed;
    const chooser = root.querySelector(".chooser");
    root.querySelector(".attach").onclick = () => chooser.click();
    chooser.onchange = () => {
      this.add(chooser.files);
      chooser.value = "";
    };
    root.onpaste = (event) => {
      // Copied text can come with a picture of itself.
      if (!event.clipboardData.files.length || event.clipboardData.getData("text/html")) return;
      event.preventDefault();
      this.add(event.clipboardData.files);
    };
    root.ondragover = root.ondragleave = root.ondrop = (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      root.classList.toggle("dropping", event.type === "dragover");
      if (event.type === "drop") this.add(event.dataTransfer.files);
    };
  }

  add(more) {
    const files = [...this.files, ...more];
    const { mostFiles, mostBytes } = this.#link;
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    if (files.length <= mostFiles && bytes <= mostBytes) return this.#hold(files);
    this.#changed(`A message can have ${mostFiles} files, of ${mostBytes / 2 ** 20} MB in all.`);
  }

  take() {
    const { files } = this;
    this.#hold([]);
    return files;
  }

  #hold(files) {
    this.files = files;
    const items = files.map((file) => {
      const remove = element("button", "", "✕");
      remove.ariaLabel = `Remove ${file.name}`;
      remove.onclick = () => this.#hold(files.filter((other) => other !== file));
      return element("li", "", element("b", "", file.name), element("span", "", size(file)), remove);
    });
    this.#list.replaceChildren(...items);
    this.#changed("");
  }
}
