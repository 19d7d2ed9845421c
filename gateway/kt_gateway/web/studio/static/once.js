// One gesture is one action. This drops its repeats before any button or form of any page hears them.

const GESTURE_MS = 1000; // a double click is no slower
const NEAR_PX = 10;

let lastClick = null;
let sentForm = null;

// By the second click another row, or another page, may have put its button under the pointer.
addEventListener("click", (event) => {
  const { detail, x, y } = event;
  if (!detail) return; // It came from the keyboard.
  const isSoon = lastClick && Math.abs(Date.now() - lastClick.at) < GESTURE_MS;
  const isRepeat = detail > 1 || (isSoon && Math.hypot(x - lastClick.x, y - lastClick.y) < NEAR_PX);
  if (!isRepeat) lastClick = { at: Date.now(), x, y };
  else if (event.target.closest("button")) drop(event);
}, true);

addEventListener("keydown", (event) => {
  if (event.repeat && event.key === "Enter" && event.target.matches("button, input")) drop(event);
}, true);

// A form that leaves the page is sent once. The browser would show only the answer to the repeat.
addEventListener("submit", (event) => {
  if (event.target === sentForm) event.preventDefault();
  else if (!event.defaultPrevented && event.target.method === "post") sentForm = event.target;
});

addEventListener("input", () => (lastClick = sentForm = null), true);
addEventListener("pageshow", ({ persisted }) => persisted && (sentForm = null));

try {
  lastClick = JSON.parse(sessionStorage.getItem("last-click"));
  addEventListener("pagehide", () => sessionStorage.setItem("last-click", JSON.stringify(lastClick)));
} catch {
  // The browser forbids storage, so a gesture ends with its page.
}

function drop(event) {
  event.preventDefault();
  event.stopImmediatePropagation();
}
