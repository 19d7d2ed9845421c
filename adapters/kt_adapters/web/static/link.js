// The socket to the gateway. It reconnects by itself, and resends what was not acknowledged.

import { chatUrl, newId, upload } from "./handover.js";
import { keep, restore } from "./storage.js";

const { user, creature } = document.getElementById("panes").dataset;
const LONGEST_PAUSE = 5_000;
const PATIENCE = 15_000;

export class Link {
  /** The fields of each `say` frame, by id, oldest first. They outlive a reload. */
  unsent = new Map(restore("unsent"));
  /** The most characters that a message may have. */
  longest = 50_000;
  mostFiles = 10;
  mostBytes = 20 * 2 ** 20;
  /** The same for messages with files, which go as requests and do not outlive a reload. */
  uploading = new Map();
  /** The id of the last of those. Its answer may come before the socket has shown it. */
  lastUpload;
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

  say({ files, ...said }) {
    const id = newId();
    if (files?.length) return this.#upload(id, { ...said, files });
    this.unsent.set(id, said);
    keep("unsent", [...this.unsent]);
    this.send({ type: "say", id, ...said });
  }

  send(frame) {
    if (!this.#ready) return;
    this.#socket.send(JSON.stringify(frame));
    this.#expectAnswer();
  }

  async #upload(id, said) {
    this.uploading.set(id, said);
    this.lastUpload = id;
    const outcome = await upload(creature, { id, ...said }).then(
      () => ({ type: "ack" }),
      (error) => ({ type: "error", reason: error.message }),
    );
    this.uploading.delete(id);
    this.#onFrame({ ...outcome, id, said });
  }

  #connect() {
    const url = chatUrl("socket", creature);
    url.searchParams.set("user", user);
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
      keep("unsent", [...this.unsent]);
    }
    this.#stopExpecting();
    if (frame.type === "hello" && !this.#ready) {
      this.#ready = true;
      this.#failures = 0;
      this.longest = frame.longest;
      this.mostFiles = frame.most_files;
      this.mostBytes = frame.most_bytes;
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
  const options = { method: "HEAD", headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE) };
  return fetch(location.href, options).then((response) => response.status, () => 0);
}
