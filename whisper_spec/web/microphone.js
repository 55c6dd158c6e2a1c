// The microphone: its errors, and its sound at the model's rate. Gradio runs this with `trigger` and `props` in scope.

// Firefox cannot give a microphone to a context of another rate, so the samples are interpolated here.
const WORKLET = `registerProcessor("tap", class extends AudioWorkletProcessor {
  position = 0;
  last = 0;
  process([[input]]) {
    if (!input) return true;
    const samples = [];
    for (; this.position < input.length; this.position += sampleRate / ${props.sample_rate}) {
      const index = Math.floor(this.position);
      const before = index ? input[index - 1] : this.last;
      const value = before + (input[index] - before) * (this.position - index);
      samples.push(Math.round(Math.max(-1, Math.min(1, value)) * 32767));
    }
    this.position -= input.length;
    this.last = input.at(-1);
    this.port.postMessage({ samples, time: Date.now() });
    return true;
  }
});`;
const BUTTERWORTH_DECIBELS = [-5.85, -4.42, -0.92, 8.17]; // the Q of each stage of an eighth-order low-pass filter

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
    if (event.target.closest("#recorder button, #live")) refuseMicrophone("InsecureContext");
  }, true);
}

// As when it is unplugged. Stopping a track ourselves sends no such event.
function watchForEnd(stream) {
  stream.getAudioTracks()[0]?.addEventListener("ended", () => {
    window.endCapture();
    refuseMicrophone("Ended");
  });
  return stream;
}

// Calls `onSound` with each block until `signal` ends it. Rejects if the microphone cannot be opened.
async function capture(onSound, signal) {
  const context = new AudioContext();
  const whenEnded = (close) => (signal.aborted ? close() : signal.addEventListener("abort", close));
  whenEnded(() => context.close());
  await context.audioWorklet.addModule(URL.createObjectURL(new Blob([WORKLET], { type: "text/javascript" })));
  const tap = new AudioWorkletNode(context, "tap", { channelCount: 1, channelCountMode: "explicit" });
  tap.port.onmessage = ({ data }) => signal.aborted || onSound(data);
  // The microphone opens last, or words spoken while the worklet loads would be lost.
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true });
  whenEnded(() => stream.getTracks().forEach((track) => track.stop()));
  const filters = BUTTERWORTH_DECIBELS.map((Q) => new BiquadFilterNode(context, { frequency: 0.45 * props.sample_rate, Q }));
  const nodes = [context.createMediaStreamSource(stream), ...filters, tap, context.destination];
  nodes.reduce((before, node) => before.connect(node));
  whenEnded(() => nodes.forEach((node) => node.disconnect())); // this also holds them, which a suspended context does not
  await context.resume();
}

// Stop calls this first, so that a take or a dictation ends at once. Returns whether this page has a dictation.
window.endCapture = () => {
  const stopButtons = document.querySelectorAll("#recorder .stop-button, #recorder .stop-button-paused");
  // Its own style, because the recorder may be folded away.
  [...stopButtons].find((button) => getComputedStyle(button).display !== "none")?.click();
  dictation?.end("stopped");
  return dictation !== null;
};

// The recorder's X would drop a take, and leave the microphone on.
const isRecording = () => document.querySelector("[data-recording]") !== null;
document.addEventListener("click", (event) => {
  if (!isRecording() || !event.target.closest("#recorder button[aria-label=Clear]")) return;
  event.stopPropagation();
  window.endCapture();
}, true);

// A take is only in the page until it has ended and arrived, and leaving would close the microphone.
addEventListener("beforeunload", (event) => {
  if (isRecording() || nUploads || dictation?.isListening) event.preventDefault();
});
