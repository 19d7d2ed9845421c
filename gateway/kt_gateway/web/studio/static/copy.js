// A button of the class `copy` copies the element before it.

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button.copy");
  if (!button) return;
  const source = button.previousElementSibling;
  // Not navigator.clipboard, which a page served over plain HTTP on a LAN does not have.
  getSelection().selectAllChildren(source);
  document.oncopy = (event) => {
    event.clipboardData.setData("text/plain", source.textContent.replace(/\n$/, ""));
    event.preventDefault();
  };
  const copied = document.execCommand("copy");
  document.oncopy = null;
  if (!copied) return; // It stays selected, to be copied by hand.
  getSelection().removeAllRanges();
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
});
