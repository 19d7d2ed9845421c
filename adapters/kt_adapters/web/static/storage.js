// What this tab keeps across a reload: drafts, and messages that are not yet sent.

// By person too: the next to sign in at this tab must not get what the last one wrote.
const key = (name) => `${name} ${document.getElementById("panes").dataset.user} ${location.pathname}`;

export function restore(name) {
  try {
    return JSON.parse(sessionStorage.getItem(key(name)));
  } catch {
    return null;
  }
}

export function keep(name, value) {
  try {
    sessionStorage.setItem(key(name), JSON.stringify(value));
  } catch {
    // Storage is off or full, so the value lasts only while this page is open.
  }
}
