// Lets another page give files to a creature, as if they had been dropped in its chat.

/** Resolves once the gateway has them all. It throws an Error whose message is fit to show. */
export async function handOver(creature, files) {
  const url = new URL(`../chat/${encodeURIComponent(creature)}/files`, import.meta.url);
  for (const file of files) {
    url.search = new URLSearchParams({ name: file.name });
    const response = await fetch(url, { method: "POST", body: file });
    if (!response.ok) throw new Error(await response.text());
  }
}
