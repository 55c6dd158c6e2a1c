// Requests that outlast a break in the network. Gradio would drop a take, an upload or a click, and reload the page.

const RESENT = /\/gradio_api\/(upload|queue\/join|queue\/data)(\?|$)/;
const RETRY_MILLISECONDS = 500;
const fetchOnce = window.fetch.bind(window);
let nUploads = 0;

window.fetch = async (address, options) => {
  const [, kind] = String(address).match(RESENT) ?? [];
  if (!kind) return fetchOnce(address, options);
  nUploads += kind === "upload";
  try {
    while (true) {
      try {
        const answer = await fetchOnce(address, options);
        delete document.body.dataset.offline;
        return answer;
      } catch (error) {
        if (error.name === "AbortError") throw error;
        document.body.dataset.offline = "";
        await new Promise((go) => setTimeout(go, RETRY_MILLISECONDS));
      }
    }
  } finally {
    nUploads -= kind === "upload";
  }
};

// A take is only in the browser until it has ended and arrived.
const isRecording = () => document.querySelector("[data-recording]") !== null;
addEventListener("beforeunload", (event) => {
  if (isRecording() || nUploads) event.preventDefault();
});

// The next tab to open takes over the visit of one that was closed.
addEventListener("pagehide", () => { lastingStorage.closedVisit = visitKey; });
function holdVisit() {
  if (lastingStorage.closedVisit === visitKey) delete lastingStorage.closedVisit;
}
addEventListener("pageshow", holdVisit);
holdVisit();

// A page that is idle would not notice that the server has restarted. This call fails without a reload.
setInterval(async () => {
  if ((await server.is_known(visitKey)) === false) trigger("refresh");
}, 3000);
