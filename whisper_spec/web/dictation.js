// The Live tab. The browser keeps all of a dictation's sound until its text is done, and sends what the server lacks.
// So it outlasts a break, a reload, and a restart of the server.

const PIECE_SAMPLES = props.sample_rate / 4;
const MAX_PIECES = 8; // in one request
const POLL_MILLISECONDS = 30;
const ASLEEP_MILLISECONDS = 2000; // without sound from the device, as behind a locked screen, make a hole
let dictation = null;

class Dictation {
  pieces = []; // each with its `first` sample and its `samples`
  newest = []; // samples that are not yet a piece
  heardSeconds = 0; // that the server has transcribed
  microphone = new AbortController();

  // `state` is its `token`, its `settings`, its `nSamples`, and its `ending` once the microphone is closed.
  constructor(state) {
    this.state = state;
    this.name = `whisper-spec ${visitKey} ${state.token}`;
    this.cache = caches.open(this.name).catch(() => null); // without it, a reload leaves a hole
    // A duplicated tab has a copy of the state, and must leave the dictation to the tab that holds the lock.
    // Where storage is denied there are no locks, and no such copy.
    const sent = navigator.locks.request(this.name, { ifAvailable: true }, (lock) => lock && this.send());
    sent.catch(() => this.send()).finally(() => {
      this.end("stopped");
      delete storage.dictation;
      dictation = null;
      trigger("refresh");
    });
  }

  get isListening() { return !this.state.ending; }

  noteTime(time) {
    if (time - this.lastTime > ASLEEP_MILLISECONDS) {
      this.keepPiece();
      this.state.nSamples += Math.round(((time - this.lastTime) / 1000) * props.sample_rate);
    }
    this.lastTime = time;
  }

  add({ samples, time }) {
    this.noteTime(time);
    this.newest.push(...samples);
    if (this.newest.length >= PIECE_SAMPLES) this.keepPiece();
    if (this.state.nSamples >= props.max_samples) this.end("stopped");
  }

  keepPiece() {
    const piece = { first: this.state.nSamples, samples: Int16Array.from(this.newest.splice(0)) };
    this.state.nSamples += piece.samples.length;
    storage.dictation = JSON.stringify(this.state);
    if (!piece.samples.length) return;
    this.pieces.push(piece);
    const entry = new Response(piece.samples, { headers: { first: piece.first } });
    this.cache.then((cache) => cache.put(`piece/${piece.first}`, entry)).catch(() => {});
  }

  end(ending) {
    if (this.isListening) this.noteTime(Date.now());
    this.state.ending ??= ending;
    this.microphone.abort();
    this.keepPiece();
    showDictation();
  }

  async send() {
    if (!this.isListening) {
      const read = async (entry) => ({ first: Number(entry.headers.get("first")), samples: new Int16Array(await entry.arrayBuffer()) });
      this.pieces = await this.cache.then(async (cache) => Promise.all((await cache.matchAll()).map(read))).catch(() => []);
      this.pieces.sort((a, b) => a.first - b.first);
    }
    while (this.isListening && !this.state.nSamples) await sleep(POLL_MILLISECONDS);
    let progress = { n_samples: 0, is_done: !this.state.nSamples };
    while (!progress.is_done) {
      progress = await this.sendFrom(progress.n_samples);
      this.heardSeconds = progress.heard_seconds ?? 0;
      if (progress.is_open === false) {
        this.end("stopped");
        await sleep(RETRY_MILLISECONDS); // it has all the sound, and is asked until it has the text
      }
      while (this.isListening && progress.n_samples === this.state.nSamples) await sleep(POLL_MILLISECONDS);
    }
    await caches.delete(this.name).catch(() => {});
  }

  // The server takes a jump in `first` for a hole.
  async sendFrom(nArrived) {
    const due = this.pieces.filter((piece) => piece.first >= nArrived);
    const first = due[0]?.first ?? this.state.nSamples;
    let end = first;
    const parts = [];
    for (const piece of due.slice(0, MAX_PIECES)) {
      if (piece.first !== end) break;
      parts.push(piece.samples);
      end += piece.samples.length;
    }
    const ending = (end === this.state.nSamples && this.state.ending) || "";
    const address = `visit/dictation/${this.state.token}`;
    const answer = await request(`${address}/${first}?ending=${ending}`, { method: "POST", body: new Blob(parts) });
    if (answer.ok) return answer.json();
    // The server does not know this dictation yet, or no longer does.
    const body = JSON.stringify(this.state.settings);
    const started = await request(address, { method: "POST", headers: { "Content-Type": "application/json" }, body });
    if (!started.ok || answer.status !== 404) await sleep(RETRY_MILLISECONDS);
    trigger("refresh");
    return { n_samples: 0 };
  }

  get note() {
    const lag = `${Math.max(this.state.nSamples / props.sample_rate - this.heardSeconds, 0).toFixed(1)} s`;
    if (document.body.hasAttribute("data-offline")) {
      const microphone = this.isListening ? "The microphone is still on" : "Stopped";
      return `No connection. ${microphone}, and the last ${lag} are kept in this browser until it is back.`;
    }
    if (!this.isListening) return lag === "0.0 s" ? "Stopped." : `Stopped. The last ${lag} are still being transcribed.`;
    return this.state.nSamples ? `Listening. Lag: ${lag}.` : "Opening the microphone.";
  }
}

window.listen = (language, task, glossary) => {
  if (dictation || !navigator.mediaDevices) return;
  const own = (dictation = new Dictation({ token: newKey(), settings: { language, task, glossary }, nSamples: 0 }));
  capture((block) => own.add(block), own.microphone.signal).catch(() => own.end("stopped"));
  showDictation();
};

// These controls are the script's own, since they must be right while the server cannot be reached.
function showDictation() {
  const [listen, stop, note] = ["#live", "#live-stop", "#live-note"].map((selector) => document.querySelector(selector));
  if (!listen || !stop || !note) return; // Gradio draws a tab late
  const isBusy = document.querySelector("[data-busy]") !== null;
  listen.disabled = isBusy || dictation !== null;
  stop.disabled = dictation ? !dictation.isListening : !isBusy;
  if (note.textContent !== (dictation?.note ?? "")) note.textContent = dictation?.note ?? "";
}
setInterval(showDictation, 200);

if (storage.dictation) dictation = new Dictation({ ending: "reloaded", ...JSON.parse(storage.dictation) });
