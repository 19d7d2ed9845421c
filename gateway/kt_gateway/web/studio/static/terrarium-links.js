// Each character is a real link, with its state in words. The canvas only illustrates them.

const NEEDS_A_PERSON = ["approval", "asking"];

export class Links {
  #list; #template; #root;
  #items = new Map();

  constructor(list, template, root) {
    this.#list = list;
    this.#template = template;
    this.#root = root;
  }

  /** Links are kept and changed in place, so that the focus stays where it is. */
  show(characters) {
    const ids = new Set(characters.map(({ id }) => id));
    for (const [id, item] of this.#items) {
      if (ids.has(id)) continue;
      item.remove();
      this.#items.delete(id);
    }
    characters.forEach((character, index) => {
      const item = this.#items.get(character.id) ?? this.#add(character);
      const there = this.#list.children[index];
      if (item !== there) this.#list.insertBefore(item, there ?? null);
      describe(item.firstElementChild, character);
      item.firstElementChild.href = new URL(pathOf(character), this.#root);
    });
  }

  /** Where a character stands, and whether a file is held over it. */
  spotOf(id) {
    const link = this.#items.get(id).firstElementChild;
    return { box: link.firstElementChild.getBoundingClientRect(), offered: link.matches(".offered") };
  }

  #add({ id, creature }) {
    const item = this.#template.content.firstElementChild.cloneNode(true);
    const link = item.firstElementChild;
    link.dataset.creature = creature;
    this.#items.set(id, item);
    return item;
  }
}

/** One that waits for approval leads to that, and any other to its chat. */
function pathOf(character) {
  const waiting = [character, ...character.subagents].find(({ ticket }) => ticket);
  return waiting ? `approvals#ticket-${waiting.ticket}` : `chat/${encodeURIComponent(character.creature)}`;
}

function describe(link, { id, name, creature, state, words, turns, subagents }) {
  const counted = (count) => (count > 1 ? `${count.toLocaleString("en")} turns` : "");
  const line = (sub) => [`${sub.name}: ${sub.words}`, counted(sub.turns)].filter(Boolean).join(", ");
  const parts = {
    b: name,
    ".team": id === creature ? "" : `of ${creature}`,
    ".turns": counted(turns),
    ".doing": words,
    ".subagents": subagents.map(line).join("\n"),
  };
  for (const [selector, text] of Object.entries(parts)) {
    const part = link.querySelector(selector);
    if (part.textContent !== text) part.textContent = text;
  }
  const states = [state, ...subagents.map((sub) => sub.state)];
  link.dataset.state = state;
  link.classList.toggle("needs-you", states.some((one) => NEEDS_A_PERSON.includes(one)));
}
