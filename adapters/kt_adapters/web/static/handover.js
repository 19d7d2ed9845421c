// Sends a message with files. Other pages use it to give files to a creature.

/** Resolves once the gateway has them all. It throws an Error whose message is fit to show. */
export async function handOver(creature, files) {
  await upload(creature, { id: newId(), text: "", files });
}

/** With no `creature`, it goes to the main chat. It is safe to repeat with the same `id`. */
export async function upload(creature, { id, text, thread, files }) {
  const body = new FormData();
  body.append("id", id);
  body.append("text", text);
  if (thread) body.append("thread", thread);
  for (const file of files) body.append("file", file, encodeURIComponent(file.name.toWellFormed()));
  const response = await fetch(chatUrl("files", creature), { method: "POST", body }).catch(() => {
    throw new Error("The files could not be read or sent. Try again.");
  });
  if (response.status === 401) throw new Error("You are signed out.");
  if (!response.ok) throw new Error((await response.text()).trim());
}

export function chatUrl(path, creature) {
  const url = new URL(`../chat/${path}`, import.meta.url);
  if (creature) url.searchParams.set("creature", creature);
  return url;
}

export function newId() {
  // Not randomUUID, which a page served over plain HTTP on a LAN does not have.
  const bytes = crypto.getRandomValues(new Uint8Array(16));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
