// Requests that outlast a break in the network. Gradio would drop a take, an upload or a click, and reload the page.

const RETRY_MILLISECONDS = 500;
const SILENT_MILLISECONDS = 8000;
const fetchOnce = window.fetch.bind(window);
const sleep = (milliseconds) => new Promise((go) => setTimeout(go, milliseconds));
const failing = new Set();
let connection = new AbortController();
let lastEvent = Promise.resolve();
let nEvents = 0;
let nUploads = 0;

// Tries until there is an answer. With `isWhole`, an answer that is cut off is none.
async function request(address, options = {}, isWhole = true) {
  const headers = new Headers(options.headers);
  headers.set("Visit", visitKey);
  try {
    while (true) {
      try {
        headers.set("Visit-Is-New", !storage.hasArrived);
        const answer = await fetchOnce(address, { ...options, headers, signal: connection.signal });
        if (isWhole) await answer.clone().blob();
        if (![502, 503, 504].includes(answer.status)) return answer; // those are a proxy's
      } catch {}
      options.signal?.throwIfAborted();
      failing.add(headers);
      document.body.toggleAttribute("data-offline", true);
      await sleep(RETRY_MILLISECONDS);
    }
  } finally {
    failing.delete(headers);
    document.body.toggleAttribute("data-offline", failing.size > 0);
  }
}

// Events go one after another, and are numbered so that the server knows one that comes twice.
window.fetch = (address, options) => {
  if (/\/gradio_api\/run\//.test(address)) {
    const headers = new Headers(options.headers);
    headers.set("Event-Number", ++nEvents);
    return (lastEvent = lastEvent.then(() => request(address, { ...options, headers })));
  }
  if (!/\/gradio_api\/upload(\?|$)/.test(address)) return fetchOnce(address, options);
  nUploads++;
  return request(address, options).finally(() => nUploads--);
};

// The server knows that the page is open by this request, which it answers with a beat each second.
async function stayConnected(onConnected) {
  while (true) {
    const beats = (await request("visit/presence", {}, false)).body.getReader();
    storage.hasArrived = true;
    onConnected();
    while ((await beats.read().catch(() => null))?.value) expectBeat();
    await sleep(RETRY_MILLISECONDS);
  }
}

// A connection can also die without an error. Without beats, all requests are given up, and so are tried again.
let deadline;
function expectBeat() {
  clearInterval(deadline);
  deadline = setInterval(() => {
    connection.abort();
    connection = new AbortController();
  }, SILENT_MILLISECONDS);
}
