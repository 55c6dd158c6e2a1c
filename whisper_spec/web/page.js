// Uploads, downloads, playing and scrolling. Gradio runs this with `trigger` and `props` in scope.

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
  request("visit/playable", { method: "POST" }).then(() => trigger("refresh"));
}
for (const name of ["error", "loadedmetadata"]) document.addEventListener(name, checkPlayer, true);

// Until a run has ended and has its editor, a click on a line's time plays from it.
document.addEventListener("click", (event) => {
  const start = event.target.closest(".ws-line [data-start]")?.dataset.start;
  if (!start || !player()) return;
  player().currentTime = Number(start);
  player().play().catch(() => {});
});

// A download is made of the editor's text as it is at the click.
document.addEventListener("click", async ({ target }) => {
  const format = target.dataset.format;
  if (!format) return;
  const frame = target.closest(".ws-result").querySelector("iframe");
  const { name, audioName } = frame.dataset;
  const body = frame.contentWindow.correctedJson();
  target.disabled = true;
  const answer = await request(`visit/download/${format}?${new URLSearchParams({ audio_name: audioName })}`, { method: "POST", body });
  target.disabled = false;
  if (!answer.ok) return alert(`${await answer.text()} Save JSON keeps your corrections.`);
  const href = URL.createObjectURL(await answer.blob());
  Object.assign(document.createElement("a"), { href, download: `${name}.${format}` }).click();
});

function markOutdatedAlignment() {
  const notice = document.querySelector("[data-script]");
  if (notice) notice.hidden = notice.dataset.script === document.querySelector("#words textarea").value;
}
document.addEventListener("input", markOutdatedAlignment, true);

// A run's text follows its new lines, unless the reader has scrolled up.
const followed = new WeakMap(); // by box: the run, and the height of its text when it was last looked at
function followText() {
  for (const box of document.querySelectorAll(".ws-lines")) {
    const before = followed.get(box);
    const wasAtEnd = before?.run !== box.dataset.run || box.scrollTop + box.clientHeight >= before.height - 8;
    if (wasAtEnd) box.scrollTop = box.scrollHeight;
    followed.set(box, { run: box.dataset.run, height: box.scrollHeight });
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
  markOutdatedAlignment();
}).observe(document.body, { childList: true, subtree: true, characterData: true, attributeFilter: ["data-seconds", "data-script"] });

// The server may have restarted while there was no connection.
stayConnected(() => {
  trigger("refresh");
  trigger("tell_settings");
});
