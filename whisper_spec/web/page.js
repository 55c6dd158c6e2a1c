// Uploads, playing and correcting. Gradio runs this with `trigger` and `props` in scope.

// Gradio's upload box never recovers from a file over the limit, so it is not shown one.
function refuseLargeFile(event) {
  const [file] = event.dataTransfer?.files ?? event.target.files ?? [];
  if (!event.target.closest("#recording") || !file || file.size <= props.max_upload_bytes) return;
  event.preventDefault();
  event.stopPropagation();
  trigger("submit", { message: { file: file.name } });
  if (event.target.files) event.target.value = "";
}
document.addEventListener("change", refuseLargeFile, true);
document.addEventListener("drop", refuseLargeFile, true);

// Only the browser knows what it cannot play. The server then makes a copy.
document.addEventListener("error", (event) => {
  if (event.target.id === "ws-player") trigger("retry");
}, true);

// A click plays its line, unless it only moves the caret in a line that is being corrected.
let focusedBeforeClick = null;
document.addEventListener("pointerdown", () => { focusedBeforeClick = document.activeElement; });
document.addEventListener("click", (event) => {
  const start = event.target.closest(".ws-line")?.querySelector("[data-start]")?.dataset.start;
  const player = document.getElementById("ws-player");
  const movesCaret = event.target.isContentEditable && event.target === focusedBeforeClick;
  if (!start || !player || movesCaret) return;
  player.currentTime = Number(start);
  player.play().catch(() => {});
});

// A correction is sent when its line is left. Enter leaves it, and Escape takes the typing back.
const EDITABLE = ".ws-line [contenteditable]";
let textBeforeTyping = "";
let outdatedLink = null;
document.addEventListener("focusin", (event) => {
  if (event.target.matches(EDITABLE)) textBeforeTyping = event.target.textContent;
});
document.addEventListener("keydown", (event) => {
  if (!event.target.matches(EDITABLE) || event.isComposing) return;
  if (event.key === "Escape") event.target.textContent = textBeforeTyping;
  if (event.key === "Escape" || event.key === "Enter") {
    event.preventDefault();
    event.target.blur();
  }
});
document.addEventListener("focusout", ({ target }) => {
  if (!target.matches(EDITABLE) || target.textContent === textBeforeTyping) return;
  const result = target.closest(".ws-result");
  const tab = result.id.replace("-result", "");
  outdatedLink = result.querySelector(".ws-downloads a").href;
  trigger("edit", { message: { tab, index: Number(target.dataset.index), text: target.textContent } });
});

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
