// Brings the parts of a page that are marked `data-live` up to date, from the server's own HTML.
// Nodes are changed in place, so that focus, scrolling and what is unfolded all stay.

export const root = new URL(document.documentElement.dataset.root, location.href);

let queue = Promise.resolve();

localise(document);

/** One at a time, so that an older answer never replaces a newer. Resolves to whether it worked. */
export function refresh(url = location.href) {
  return (queue = queue.then(() => load(url)));
}

async function load(url) {
  const stale = document.getElementById("stale");
  try {
    const response = await fetch(url, { signal: AbortSignal.timeout(15_000) });
    if (!response.ok) {
      const causes = { 401: "You are signed out. Reload to sign in.", 404: "This has been deleted." };
      stale.textContent = causes[response.status] ?? "The gateway could not bring this page up to date.";
      return false;
    }
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    localise(fresh);
    for (const part of document.querySelectorAll("[data-live]")) {
      const next = fresh.getElementById(part.id);
      if (next) morph(part, next);
    }
    stale.textContent = "";
    return true;
  } catch {
    stale.textContent = "The gateway is not answering, so this page may be out of date.";
    return false;
  }
}

/** Shows each time that is marked `data-local` in the reader's own zone, as the chat does. */
function localise(page) {
  for (const time of page.querySelectorAll("time[data-local]")) {
    const date = new Date(time.dateTime);
    const isToday = date.toDateString() === new Date().toDateString();
    time.textContent = date.toLocaleString([], { dateStyle: isToday ? undefined : "medium", timeStyle: "short" });
  }
}

function morph(node, next) {
  if (node.isEqualNode(next)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = next.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...next.getAttributeNames()])) {
    const value = next.getAttribute(name);
    if (name === "open" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  let place = node.firstChild;
  for (const child of [...next.childNodes]) {
    const old = counterpart(child, place);
    if (!old) {
      node.insertBefore(child, place);
      continue;
    }
    removeBetween(place, old);
    morph(old, child);
    place = old.nextSibling;
  }
  removeBetween(place, null);
}

// A button is known by what it does, so that one in focus never comes to do something else.
const key = (node) => `${node.nodeName} ${node.id || node.dataset?.path || ""} ${node.dataset?.body ?? ""}`;

/** The old node that a new one continues, from `place` onwards. Only one with an id is sought far. */
function counterpart(child, place) {
  const isNamed = child.id || child.dataset?.path;
  for (let old = place; old; old = old.nextSibling) {
    if (key(old) === key(child)) return old;
    if (!isNamed && (old.nodeType === Node.ELEMENT_NODE || child.nodeType !== Node.ELEMENT_NODE)) break;
  }
  return null;
}

function removeBetween(first, end) {
  while (first !== end) {
    const next = first.nextSibling;
    first.remove();
    first = next;
  }
}
