// How far each side thread has been read in this browser.

const here = new Map(); // for when storage is off or full
const key = (thread) => `seen ${thread}`;

export function seenUpTo(thread) {
  try {
    return Math.max(here.get(thread) ?? 0, localStorage.getItem(key(thread)));
  } catch {
    return here.get(thread) ?? 0;
  }
}

export function markSeen(thread, position) {
  if (position <= seenUpTo(thread)) return;
  here.set(thread, position);
  try {
    localStorage.setItem(key(thread), position);
  } catch {
    // It will look new again after a reload.
  }
}
