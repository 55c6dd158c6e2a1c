// Finding the recording, playing it, and marking the word that is heard.

const playersDocument = host ? parent.document : document;

// Null until there is a recording that can be played.
function player() {
  const audio = playersDocument.getElementById(host ? host.dataset.player : "player");
  return audio?.hidden === false ? audio : null;
}

function playFrom(seconds) {
  if (!player()) return;
  player().currentTime = Math.max(seconds - settings.offsetSeconds, 0);
  player().play().catch(() => {}); // a pause may overtake it
}

function togglePlaying() {
  if (player()?.paused) player().play().catch(() => {});
  else player()?.pause();
}

let playingWord = null;
function markPlayingWord({ target }) {
  if (target !== player()) return;
  const seconds = target.currentTime + settings.offsetSeconds + 0.01;
  const index = [...lines.keys()].findLast((index) => stored.segments[index].start <= seconds);
  playingWord?.classList.remove("now");
  playingWord = [...(lines.get(index)?.querySelectorAll(".text span") ?? [])].findLast((span) => span.piece.start <= seconds);
  playingWord?.classList.add("now");
}
playersDocument.addEventListener("timeupdate", markPlayingWord, true);
// The host's page would keep a frame that it has dropped in memory.
addEventListener("pagehide", ({ persisted }) => persisted || playersDocument.removeEventListener("timeupdate", markPlayingWord, true));

// The recording's own name, and then this page's: talk.mp3 for talk.mp3.html, and any usual kind for talk.html.
const pageStem = host ? "" : decodeURIComponent(location.pathname.split("/").pop()).replace(/\.html?$/i, "");
function findRecording() {
  const audio = byId("player");
  const suffixes = ["", ".mp3", ".m4a", ".wav", ".flac", ".ogg", ".opus", ".mp4", ".webm", ".mkv", ".mov"];
  const stems = new Set([settings.audioName, pageStem].filter(Boolean));
  let candidates = [...stems].flatMap((stem) => suffixes.map((suffix) => `./${encodeURIComponent(stem + suffix)}`));
  let whyNoSound = "No recording that this browser can play is beside this page. Choose it here.";

  function tryNext() {
    audio.hidden = true;
    if (candidates.length) audio.src = candidates.shift();
    else byId("status").textContent = whyNoSound;
  }
  audio.addEventListener("error", tryNext);
  audio.addEventListener("loadedmetadata", () => {
    audio.hidden = false;
    byId("status").textContent = "Click a word to play from it. Space pauses.";
  });
  byId("pick").addEventListener("change", ({ target }) => {
    const [file] = target.files;
    if (!file) return;
    target.blur();
    candidates = [URL.createObjectURL(file)];
    whyNoSound = `This browser cannot play ${file.name}. Choose another file, such as an MP3 of it.`;
    tryNext();
  });
  tryNext();
}
