// The socket to the gateway. It reconnects by itself, and resends what was not acknowledged.

const STORAGE_KEY = `unsent ${location.pathname}`;
const LONGEST_PAUSE = 5_000;
const PATIENCE = 15_000;

export class Link {
  /** `{ text, thread }` by id, oldest first. They outlive a reload. */
  unsent = restore();
  /** The most characters that a message may have. */
  longest = 50_000;
  #socket = null;
  #ready = false;
  #failures = 0;
  #watchdog;
  #onFrame;
  #onState;

  /** `onState` hears "up", "down" or "signed-out". */
  constructor(onFrame, onState) {
    this.#onFrame = onFrame;
    this.#onState = onState;
    this.#connect();
  }

  get isUp() {
    return this.#ready;
  }

  say(text, thread) {
    // Not randomUUID, which a page served over plain HTTP on a LAN does not have.
    const bytes = crypto.getRandomValues(new Uint8Array(16));
    const id = Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
    this.unsent.set(id, { text, thread });
    keep(this.unsent);
    this.send({ type: "say", id, text, thread });
  }

  send(frame) {
    if (!this.#ready) return;
    this.#socket.send(JSON.stringify(frame));
    this.#expectAnswer();
  }

  #connect() {
    const url = new URL("chat/socket", location.href);
    url.protocol = url.protocol.replace("http", "ws");
    this.#socket = new WebSocket(url);
    this.#socket.onmessage = ({ data }) => this.#receive(JSON.parse(data));
    this.#socket.onclose = () => this.#reconnect();
    this.#expectAnswer();
  }

  #receive(frame) {
    if (frame.type === "ack" || frame.type === "error") {
      frame.said = this.unsent.get(frame.id);
      this.unsent.delete(frame.id);
      keep(this.unsent);
    }
    this.#stopExpecting();
    if (frame.type === "hello") {
      this.#ready = true;
      this.#failures = 0;
      this.longest = frame.longest;
      this.#onState("up");
      for (const [id, said] of this.unsent) this.send({ type: "say", id, ...said });
    }
    if (this.unsent.size) this.#expectAnswer();
    this.#onFrame(frame);
  }

  // After a sleep or a change of network, a socket can look open and lead nowhere.
  #expectAnswer() {
    this.#watchdog ??= setTimeout(() => this.#reconnect(), PATIENCE);
  }

  #stopExpecting() {
    clearTimeout(this.#watchdog);
    this.#watchdog = undefined;
  }

  async #reconnect() {
    this.#stopExpecting();
    this.#ready = false;
    this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket.close();
    if (!this.#failures) this.#onState("down");
    // A refused socket does not say why, but a plain request does.
    let status;
    do {
      const pause = Math.min(250 * 2 ** this.#failures++, LONGEST_PAUSE);
      await new Promise((resolve) => setTimeout(resolve, pause));
      status = await probe();
      this.#onState(status === 401 ? "signed-out" : "down");
    } while (status !== 200);
    this.#connect();
  }
}

async function probe() {
  const options = { method: "HEAD", cache: "no-store", signal: AbortSignal.timeout(PATIENCE) };
  return fetch("./", options).then((response) => response.status, () => 0);
}

function restore() {
  try {
    return new Map(JSON.parse(sessionStorage.getItem(STORAGE_KEY)));
  } catch {
    return new Map();
  }
}

function keep(unsent) {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify([...unsent]));
  } catch {
    // Storage is off or full. The messages are still resent while this page is open.
  }
}
