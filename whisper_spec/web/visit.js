// What the browser keeps for a tab: the visit's key, the settings, and a dictation. A reload or a reopened tab finds it.

// A browser may deny storage to a page in a frame. Its visit then lasts as long as the page.
const storage = (() => { try { return sessionStorage; } catch { return {}; } })();
const newKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const visitKey = (storage.visit ??= newKey());

// Corrections and unsent sound outlast the tab, under names that start with their visit's key. They are deleted once
// that visit has had no open page for a week.
const KEEP_MILLISECONDS = 7 * 24 * 3600 * 1000;
async function deleteExpired() {
  localStorage[`whisper-spec ${visitKey} seen`] = Date.now();
  const isExpired = (name) => {
    const [prefix] = name.match(/^whisper-spec [\d-]+ /) ?? [];
    return prefix && !(Date.now() - localStorage[`${prefix}seen`] < KEEP_MILLISECONDS);
  };
  for (const name of Object.keys(localStorage).filter(isExpired)) localStorage.removeItem(name);
  for (const name of (await caches.keys()).filter(isExpired)) caches.delete(name);
}
const tidyStorage = () => deleteExpired().catch(() => {}); // storage that is denied holds nothing
tidyStorage();
setInterval(tidyStorage, 3600 * 1000);
