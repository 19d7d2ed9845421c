// Files that are dropped on a creature go to its chat.

export function acceptDrops(list, receipt, root, changed) {
  let offered = null;

  function offerTo(link) {
    if (link === offered) return;
    offered?.classList.remove("offered");
    (offered = link)?.classList.add("offered");
    changed();
  }

  function tell(kind, ...content) {
    receipt.className = `note ${kind}`;
    receipt.replaceChildren(...content);
    receipt.hidden = false;
  }

  async function give(link, files) {
    const { creature } = link.dataset;
    const what = files.length === 1 ? files[0].name : `${files.length} files`;
    tell("wait", `Handing ${what} to ${creature}…`);
    try {
      const { handOver } = await import(new URL("chat-static/handover.js", root));
      await handOver(creature, files);
      const href = new URL(`chat/${encodeURIComponent(creature)}`, root);
      const chat = Object.assign(document.createElement("a"), { href, text: "Open the chat" });
      tell("good", `Handed ${what} to ${creature}. `, chat);
    } catch (error) {
      tell("bad", `Could not hand ${what} to ${creature}: ${error.message}`);
    }
  }

  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const linkAt = (event) => (list.contains(event.target) ? event.target.closest("a") : null);

  // On the whole page: a browser would leave it to show a file that just misses a creature.
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    offerTo(linkAt(event));
    event.dataTransfer.dropEffect = offered ? "copy" : "none";
  });
  document.addEventListener("dragleave", (event) => {
    if (!offered?.contains(event.relatedTarget)) offerTo(null);
  });
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    offerTo(null);
    if (linkAt(event)) give(linkAt(event), [...event.dataTransfer.files]);
  });
  document.addEventListener("click", () => (receipt.hidden = true));
}
