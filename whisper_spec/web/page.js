// Uploads, playing and scrolling. Gradio runs this with `trigger`, `server` and `props` in scope.

// Gradio's upload box never recovers from a file over the limit, so it is not shown one.
function refuseLargeFile(event) {
  const [file] = event.dataTransfer?.files ?? event.target.files ?? [];
  if (!event.target.closest("#recording") || !file || file.size <= props.max_upload_bytes) return;
  event.preventDefault();
  event.stopPropagation();
  trigger("refuse", { message: { file: file.name } });
  if (event.target.files) event.target.value = "";
}
document.addEventListener("change", refuseLargeFile, true);
document.addEventListener("drop", refuseLargeFile, true);

// Only the browser knows what it cannot play, or takes to be of another length. The server then makes a copy.
const player = () => document.getElementById("ws-player");
let lastRefused = null; // the id of a source
function checkPlayer() {
  const audio = player();
  if (!audio?.hasAttribute("data-original") || audio.dataset.original === lastRefused) return;
  const seconds = document.querySelector("[data-seconds]")?.dataset.seconds;
  const hasOtherLength = audio.readyState && Math.abs(audio.duration - seconds) > 0.5;
  if (!audio.error && !hasOtherLength && audio.getAttribute("src")) return;
  lastRefused = audio.dataset.original;
  trigger("make_playable");
}
for (const name of ["error", "loadedmetadata"]) document.addEventListener(name, checkPlayer, true);

// A click plays from its word, or else from its line's start. Space pauses.
document.addEventListener("click", (event) => {
  const line = event.target.closest(".ws-line, .ws-gap");
  if (!line || !player() || event.target.closest("[contenteditable], .ws-edit") || !getSelection().isCollapsed) return;
  const start = (event.target.closest("[data-start]") ?? line.querySelector("[data-start]"))?.dataset.start;
  if (!start) return;
  if (event.detail) document.activeElement.blur(); // or Space would press the last button again
  player().currentTime = Number(start);
  player().play().catch(() => {});
});
document.addEventListener("keydown", (event) => {
  if (event.key !== " " || event.target !== document.body || !player()?.currentTime) return;
  event.preventDefault();
  if (player().paused) player().play().catch(() => {});
  else player().pause();
});

// A run's text follows its new lines, unless the reader has scrolled up.
const followed = new Map(); // by box: the run, and the height of its text when it was last looked at
function followText() {
  for (const box of document.querySelectorAll(".block.ws-scroll")) {
    const run = box.querySelector(".ws-lines")?.dataset.run;
    const isRunning = box.closest(".ws-result").parentElement.querySelector("[data-state=running]");
    const before = followed.get(box);
    const wasAtEnd = before?.run !== run || box.scrollTop + box.clientHeight >= before?.height - 8;
    if (before?.run !== run) box.scrollTop = 0;
    if (wasAtEnd && (isRunning || (before?.run === run && before?.isRunning))) box.scrollTop = box.scrollHeight;
    followed.set(box, { run, isRunning, height: box.scrollHeight });
  }
}

// On a phone the status and the result begin below the screen.
document.addEventListener("click", (event) => {
  if (event.target.closest(".ws-start") && matchMedia("(max-width: 700px)").matches) {
    event.target.closest(".ws-start").scrollIntoView({ block: "start" });
  }
  const number = event.target.closest("[data-aside]")?.dataset.aside;
  if (number) trigger("bring_back", { message: Number(number) });
});

// The tab that was open before a reload. Gradio draws the tabs' buttons late.
let tabToOpen = storage.tab;
function openKeptTab() {
  const button = tabToOpen && document.querySelector(`#work [role=tab][data-tab-id="${tabToOpen}"]`);
  if (!button) return;
  document.body.dataset.tab = tabToOpen;
  tabToOpen = null;
  button.click();
}

new MutationObserver(() => {
  openKeptTab();
  checkPlayer();
  followText();
}).observe(document.body, { childList: true, subtree: true, characterData: true, attributeFilter: ["data-seconds"] });
