// The microphone: its errors, and the Live tab's sound. Gradio runs this with `trigger` and `server` in scope.

const SEND_MILLISECONDS = 250;
const WORKLET = `registerProcessor("tap", class extends AudioWorkletProcessor {
  process([[samples]]) {
    if (samples) this.port.postMessage(samples);
    return true;
  }
});`;

const refuseMicrophone = (cause) => trigger("submit", { message: { microphone: cause } });

// Gradio's recorder keeps a refusal to itself, so it is caught where both it and the Live tab ask.
if (navigator.mediaDevices) {
  const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = (constraints) =>
    ask(constraints).catch((error) => {
      refuseMicrophone(error.name);
      throw error;
    });
} else {
  document.addEventListener("click", (event) => {
    if (event.target.closest("#recorder button")) refuseMicrophone("InsecureContext");
  }, true);
}

function pcm16(blocks) {
  const samples = blocks.flatMap((block) => Array.from(block));
  const integers = Int16Array.from(samples, (sample) => Math.max(-1, Math.min(1, sample)) * 32767);
  return btoa(Array.from(new Uint8Array(integers.buffer), (byte) => String.fromCharCode(byte)).join(""));
}

class Capture {
  constructor(token) {
    this.token = token;
    this.blocks = [];
    this.isEnded = false;
    this.sending = Promise.resolve();
  }

  async start() {
    if (!navigator.mediaDevices) return refuseMicrophone("InsecureContext");
    this.stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => null);
    if (!this.stream || this.isEnded) return this.end();
    this.context = new AudioContext();
    await this.context.audioWorklet.addModule(URL.createObjectURL(new Blob([WORKLET], { type: "text/javascript" })));
    if (this.isEnded) return;
    const tap = new AudioWorkletNode(this.context, "tap", { channelCount: 1, channelCountMode: "explicit" });
    tap.port.onmessage = (event) => this.blocks.push(event.data);
    this.context.createMediaStreamSource(this.stream).connect(tap).connect(this.context.destination);
    this.timer = setInterval(() => this.send(), SEND_MILLISECONDS);
  }

  // One request after another, so that the sound stays in order.
  send() {
    this.sending = this.sending.then(async () => {
      const blocks = this.blocks.splice(0);
      if (!blocks.length) return;
      await server.feed({ token: this.token, sample_rate: this.context.sampleRate, pcm16: pcm16(blocks) });
    }).catch(console.error);
    return this.sending;
  }

  end() {
    this.isEnded = true;
    clearInterval(this.timer);
    this.stream?.getTracks().forEach((track) => track.stop());
    this.context?.close().catch(() => {});
    return this.send();
  }
}

// The microphone is open for as long as the Live tab's status asks for it.
let capture = null;
new MutationObserver(() => {
  const token = document.querySelector("[data-feed]")?.dataset.feed;
  if (token === capture?.token) return;
  capture?.end();
  capture = token ? new Capture(token) : null;
  capture?.start();
}).observe(document.body, { childList: true, subtree: true, attributeFilter: ["data-feed"] });

// Stop calls this first, so that the last words are sent and a take ends.
window.endCapture = async () => {
  const stopButtons = document.querySelectorAll("#recorder .stop-button, #recorder .stop-button-paused");
  // Its own style, because the recorder may be folded away.
  [...stopButtons].find((button) => getComputedStyle(button).display !== "none")?.click();
  await capture?.end();
};
