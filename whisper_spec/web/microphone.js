// The microphone: its errors, and the Live tab's sound. Gradio runs this with `trigger` and `server` in scope.

const SEND_MILLISECONDS = 250;
const MAX_BLOCKS = 4000; // of 128 samples, in one request
const WORKLET = `registerProcessor("tap", class extends AudioWorkletProcessor {
  process([[samples]]) {
    if (samples) this.port.postMessage(samples);
    return true;
  }
});`;

const refuseMicrophone = (cause) => trigger("refuse", { message: { microphone: cause } });

// Gradio's recorder keeps a refusal to itself, so it is caught where both it and the Live tab ask.
if (navigator.mediaDevices) {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = (constraints) =>
    ask(constraints).then(watchForEnd, (error) => {
      refuseMicrophone(error.name);
      throw error;
    });
} else {
  document.addEventListener("click", (event) => {
    if (event.target.closest("#recorder button")) refuseMicrophone("InsecureContext");
  }, true);
}

// As when it is unplugged. Stopping a track ourselves sends no such event.
function watchForEnd(stream) {
  stream.getAudioTracks()[0]?.addEventListener("ended", async () => {
    await window.endCapture();
    refuseMicrophone("Ended");
  });
  return stream;
}

function pcm16(blocks) {
  const samples = blocks.flatMap((block) => Array.from(block));
  const integers = Int16Array.from(samples, (sample) => Math.max(-1, Math.min(1, sample)) * 32767);
  return btoa(Array.from(new Uint8Array(integers.buffer), (byte) => String.fromCharCode(byte)).join(""));
}

class Capture {
  constructor(token) {
    this.token = token;
    this.blocks = []; // those that the server has not confirmed
    this.nSentSamples = 0;
    this.isEnded = false;
    this.sending = Promise.resolve();
  }

  async start() {
    if (!navigator.mediaDevices) return refuseMicrophone("InsecureContext");
    this.context = new AudioContext();
    await this.context.audioWorklet.addModule(URL.createObjectURL(new Blob([WORKLET], { type: "text/javascript" })));
    if (this.isEnded) return;
    const tap = new AudioWorkletNode(this.context, "tap", { channelCount: 1, channelCountMode: "explicit" });
    tap.port.onmessage = (event) => {
      this.startedAt ??= Date.now();
      this.blocks.push(event.data);
    };
    // The microphone opens last, or words spoken while the worklet loads would be lost.
    this.stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => null);
    if (!this.stream || this.isEnded) return this.end();
    this.context.createMediaStreamSource(this.stream).connect(tap).connect(this.context.destination);
    this.context.resume().catch(() => {}); // after a reload it may not run until the microphone is open
    this.sending = this.sendUntilEnded();
  }

  // One request after another, so that the sound stays in order. What fails is sent again.
  async sendUntilEnded() {
    while (!this.isEnded || this.blocks.length) {
      if (!this.isEnded || this.hasFailed) await new Promise((go) => setTimeout(go, SEND_MILLISECONDS));
      const blocks = this.blocks.slice(0, MAX_BLOCKS);
      if (!blocks.length) continue;
      const place = { token: this.token, started_at: this.startedAt / 1000, first_sample: this.nSentSamples };
      const chunk = { ...place, sample_rate: this.context.sampleRate, pcm16: pcm16(blocks) };
      this.hasFailed = (await server.feed(chunk).catch(() => {})) !== true;
      if (this.hasFailed) continue;
      this.blocks.splice(0, blocks.length);
      this.nSentSamples += blocks.reduce((count, block) => count + block.length, 0);
    }
  }

  end() {
    this.isEnded = true;
    this.stream?.getTracks().forEach((track) => track.stop());
    this.context?.close().catch(() => {});
    return this.sending;
  }
}

// The microphone is open for as long as the Live tab's status asks for it.
let capture = null;
new MutationObserver(() => {
  const token = document.querySelector("[data-feed]")?.dataset.feed;
  if (token === capture?.token) return;
  capture?.end();
  capture = token ? new Capture(token) : null;
  if (token && token === storage.stoppedFeed) trigger("stop"); // Stop was pressed, and lost in a reload
  else capture?.start();
}).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-feed"] });

// Gradio drops clicks once it has lost its connection, and then reloads. Stop must hold all the same.
document.addEventListener("click", (event) => {
  if (!capture || !event.target.closest("#work [id$=-stop]")) return;
  storage.stoppedFeed = capture.token;
  capture.end();
}, true);

// Stop calls this first, so that the last words are sent and a take ends.
window.endCapture = async () => {
  const stopButtons = document.querySelectorAll("#recorder .stop-button, #recorder .stop-button-paused");
  // Its own style, because the recorder may be folded away.
  [...stopButtons].find((button) => getComputedStyle(button).display !== "none")?.click();
  await capture?.end();
};

// The recorder's X would drop a take, and leave the microphone on.
document.addEventListener("click", (event) => {
  if (!isRecording() || !event.target.closest("#recorder button[aria-label=Clear]")) return;
  event.stopPropagation();
  window.endCapture();
}, true);
