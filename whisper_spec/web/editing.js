// Correcting lines and naming speakers. Gradio runs this with `trigger` in scope, and `storage` comes before it.

const EDITED = ".ws-line [contenteditable]";
let beforeTyping = "";
let outdatedLink = null;

// By run, each line and name that has been typed in, and when. It is kept at every key, and the next page sends it again.
const corrections = JSON.parse(storage.corrections ?? "{}");
function keepCorrection(field) {
  const run = field.closest(".ws-lines").dataset.run;
  const own = (corrections[run] ??= { lines: {}, names: {} });
  const typed = [field.textContent, Date.now()];
  if (field.dataset.speaker) own.names[field.dataset.speaker] = typed;
  else own.lines[field.dataset.index] = typed;
  storage.corrections = JSON.stringify(corrections);
  return { [run]: own };
}

document.addEventListener("click", (event) => {
  const text = event.target.closest(".ws-edit")?.parentElement.querySelector(".ws-text");
  if (!text) return;
  text.contentEditable = "plaintext-only";
  text.role = "textbox";
  text.focus();
  getSelection().selectAllChildren(text);
  getSelection().collapseToEnd();
});
document.addEventListener("focusin", ({ target }) => {
  if (target.matches(EDITED)) beforeTyping = target.innerHTML;
});
document.addEventListener("pointerdown", (event) => {
  const name = event.target.closest(".ws-speaker[contenteditable]");
  if (!name || name === document.activeElement) return;
  event.preventDefault(); // or the click would put a caret in it, and typing would not replace it
  name.focus();
  getSelection().selectAllChildren(name);
});
document.addEventListener("input", ({ target }) => {
  if (target.matches(EDITED)) keepCorrection(target);
});

// A correction is sent when its line is left. Enter leaves it, and Escape takes the typing back.
document.addEventListener("keydown", (event) => {
  const field = event.target;
  if (!field.matches(EDITED) || event.isComposing) return;
  if (event.key === "Escape") {
    field.innerHTML = beforeTyping;
    keepCorrection(field);
  }
  if (event.key === "Escape" || event.key === "Enter") {
    event.preventDefault();
    field.blur();
  }
});
document.addEventListener("focusout", ({ target }) => {
  if (!target.matches(EDITED)) return;
  const result = target.closest(".ws-result");
  const speaker = target.dataset.speaker;
  const isStillOpen = document.activeElement === target; // it is the window that was left
  if (!speaker && !isStillOpen) for (const name of ["contenteditable", "role"]) target.removeAttribute(name);
  if (speaker && !target.textContent.trim()) {
    target.innerHTML = beforeTyping;
    keepCorrection(target);
  }
  if (target.innerHTML === beforeTyping) return;
  for (const label of result.querySelectorAll(`[data-speaker="${speaker}"]`)) label.textContent = target.textContent;
  outdatedLink = result.querySelector(".ws-downloads a").href;
  trigger("correct", { message: keepCorrection(target) });
});

// Leaving a field can rewrap the lines. At the press, that would move what is pressed from under the pointer, and the
// click would be lost. So the field stays open until the click.
function endsTyping({ target, detail }) {
  const field = document.activeElement;
  const isByPointer = detail > 0;
  return isByPointer && field.matches(EDITED) && !field.contains(target) && target.closest("a, button, [data-start]");
}
document.addEventListener("mousedown", (event) => {
  if (endsTyping(event)) event.preventDefault();
});
document.addEventListener("click", (event) => {
  if (!endsTyping(event)) return;
  document.activeElement.blur();
  getSelection().removeAllRanges();
}, true);

// The server sends each corrected line back with its words' times. One that has been typed in since is left alone.
const plain = (element) => element.textContent.trim().replace(/\s+/g, " ");
new MutationObserver(() => {
  for (const timed of document.querySelectorAll("[data-timed-line]")) {
    const text = timed.closest(".ws-result").querySelector(`.ws-text[data-index="${timed.dataset.timedLine}"]`);
    const isOutdated = text && !text.isContentEditable && text.innerHTML !== timed.innerHTML;
    if (isOutdated && plain(text) === plain(timed)) text.innerHTML = timed.innerHTML;
  }
}).observe(document.body, { childList: true, subtree: true, attributeFilter: ["href"] });

// A download that is clicked straight after a correction waits for the corrected file.
document.addEventListener("click", (event) => {
  const link = event.target.closest(".ws-downloads a");
  if (!link || link.parentElement.querySelector("a").href !== outdatedLink) return;
  event.preventDefault();
  const result = link.closest(".ws-result");
  const outdated = link.href;
  const name = link.download;
  new MutationObserver((_, observer) => {
    const current = [...result.querySelectorAll(".ws-downloads a")].find((each) => each.download === name);
    if (current?.href === outdated) return;
    observer.disconnect();
    current?.click();
  }).observe(result, { childList: true, subtree: true, attributeFilter: ["href"] });
});
