// What the browser keeps for a tab: the visit's key, the settings, and a dictation. A reload or a reopened tab finds it.

// A browser may deny storage to a page in a frame. Its visit then lasts as long as the page.
const storage = (() => { try { return sessionStorage; } catch { return {}; } })();
const newKey = () => [Date.now(), ...crypto.getRandomValues(new Uint32Array(4))].join("-");
const visitKey = (storage.visit ??= newKey());

// Corrections and unsent sound are stored under a visit's key, which tells their age.
const KEEP_MILLISECONDS = 7 * 24 * 3600 * 1000;
const isExpired = (name) => !name.includes(visitKey) && Date.now() - name.match(/^whisper-spec (\d+)-/)?.[1] > KEEP_MILLISECONDS;
(async () => {
  for (const name of Object.keys(localStorage).filter(isExpired)) localStorage.removeItem(name);
  for (const name of (await caches.keys()).filter(isExpired)) caches.delete(name);
})().catch(() => {}); // storage that is denied holds nothing
