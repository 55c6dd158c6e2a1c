// What each click and key does.

const LEAD_SECONDS = 1; // that are played before a doubtful word
const main = document.querySelector("main");
let place = { index: -1, at: 0 }; // where the reader is, as a line and a character of it
let beforeTyping = "";

function openLine(index, from = valueOf(`text ${index}`).length, to = from) {
  if (!lines.get(index).contains(box)) {
    closeLine();
    box.dataset.field = `text ${index}`;
    box.value = beforeTyping = valueOf(box.dataset.field);
    lines.get(index).querySelector(".field").append(box);
  }
  box.focus({ preventScroll: true });
  box.setSelectionRange(from, to);
  lines.get(index).scrollIntoView({ block: "nearest" });
}

function closeLine() {
  box.blur();
}

// It stays open when it is the window that was left.
box.addEventListener("blur", () => {
  if (document.activeElement === box) return;
  place = { index: indexOf(box), at: box.selectionStart };
  box.remove();
});

// Its letters are selected without the punctuation around them, so that typing replaces only the word.
function openPiece(index, { at, text }) {
  const [, before, letters] = text.match(/^([\p{P}\s]*)(.*?)[\p{P}\s]*$/su);
  openLine(index, at + before.length, at + before.length + letters.length);
}

// `step` is 1 or -1. Returns whether there was one.
function goToDoubtful(step) {
  if (box.isConnected) place = { index: indexOf(box), at: box.selectionStart };
  const isAhead = (span) => {
    const { at, text } = span.piece;
    const order = indexOf(span) - place.index;
    if (order) return step * order > 0;
    return step > 0 ? at > place.at : at + text.length < place.at;
  };
  const doubtful = [...main.querySelectorAll(".doubtful")];
  const span = step > 0 ? doubtful.find(isAhead) : doubtful.findLast(isAhead);
  if (!span) {
    byId("kept").textContent = `No doubtful word ${step > 0 ? "follows" : "comes before"}.`;
    return false;
  }
  openPiece(indexOf(span), span.piece);
  playFrom(span.piece.start - LEAD_SECONDS);
  showState();
  return true;
}

function undo(steps, opposite) {
  const [kind, index] = retrace(steps, opposite)[0]?.split(" ") ?? [];
  if (kind && kind !== "name") lines.get(Number(index)).scrollIntoView({ block: "nearest" });
}

let saved = ""; // the edits, as they were last saved
function save() {
  const href = URL.createObjectURL(new Blob([correctedJson()], { type: "application/json" }));
  create("a", { href, download: `${host?.dataset.name || pageStem || "transcript"}.json` }).click();
  saved = JSON.stringify([...edits]);
}

function addSpeaker() {
  const names = new Set(Array.from({ length: countSpeakers() }, (_, number) => nameOf(number)));
  let number = names.size + 1;
  while (names.has(`Speaker ${number}`)) number++;
  edit([[`name ${countSpeakers()}`, `Speaker ${number}`]]);
  byId("add-speaker").previousElementSibling.focus();
}

const BUTTONS = {
  next: () => goToDoubtful(1),
  undo: () => undo(undoSteps, redoSteps),
  redo: () => undo(redoSteps, undoSteps),
  save,
  "add-speaker": addSpeaker,
  discard: () => {
    const isSure = confirm("Take back all corrections? Undo brings them back, until this page is closed.");
    if (isSure) edit([...edits.keys()].map((field) => [field, original(field)]));
  },
};

document.addEventListener("click", ({ target, detail }) => {
  if (detail && target.matches("button")) target.blur(); // or Space would press it again
  if (target.matches("button[id]")) BUTTONS[target.id]();
  if (target.matches(".edit")) openLine(indexOf(target));
  if (!target.dataset.start || !getSelection().isCollapsed) return;
  if (target.closest(".line")) place = { index: indexOf(target), at: target.piece?.at ?? -1 };
  playFrom(Number(target.dataset.start));
});
main.addEventListener("dblclick", ({ target }) => {
  if (target.piece) openPiece(indexOf(target), target.piece);
  else if (target.matches(".text")) openLine(indexOf(target));
});
main.addEventListener("change", ({ target }) => {
  if (!target.matches("select")) return;
  edit([[`speaker ${indexOf(target)}`, target.value]]);
});
byId("marks").addEventListener("change", ({ target }) => document.body.classList.toggle("unmarked", !target.checked));
byId("names").addEventListener("focusin", ({ target }) => target.select?.());
document.addEventListener("focusout", () => { typedField = null; });

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.field) return;
  if (target.value.includes("\n")) {
    const caret = target.selectionEnd;
    target.value = target.value.replaceAll("\n", " ");
    target.setSelectionRange(caret, caret);
  }
  if (target === box) player()?.pause(); // or the sound would run away from the typing
  edit([[target.dataset.field, target.value]], true);
});

// Returns whether the key was used.
function press({ key, shiftKey, ctrlKey, metaKey, altKey, target }) {
  if (altKey) return false;
  if (ctrlKey || metaKey) {
    const name = { z: shiftKey ? "redo" : "undo", y: "redo", s: "save" }[key.toLowerCase()];
    BUTTONS[name]?.();
    return Boolean(name);
  }
  const isReading = target === document.body;
  if (key === "Tab" && (isReading || target === box)) {
    // With no more doubtful words, an open line keeps the focus. Escape leaves it for the page's controls.
    return goToDoubtful(shiftKey ? -1 : 1) || target === box;
  }
  if (key === "Enter" && target.dataset.field) target.blur();
  else if (key === "Enter" && isReading && lines.has(place.index)) openLine(place.index, Math.max(place.at, 0));
  else if (key === "Escape" && target === box) {
    if (box.value !== beforeTyping) edit([[box.dataset.field, beforeTyping]]);
    box.closest(".line").querySelector(".edit").focus();
  } else if (key === " " && isReading && player()) {
    if (player().paused) player().play().catch(() => {});
    else player().pause();
  } else return false;
  return true;
}
document.addEventListener("keydown", (event) => {
  if (!event.isComposing && press(event)) event.preventDefault();
});

addEventListener("beforeunload", (event) => {
  if (!isKept && edits.size && saved !== JSON.stringify([...edits])) event.preventDefault();
});
addEventListener("pageshow", ({ persisted }) => persisted && isKept && showAll()); // it heard of no edits while away

showAll();
for (const line of lines.values()) nearness.observe(line);
if (host) {
  document.documentElement.className = "hosted";
  new ResizeObserver(() => { host.style.height = `${document.body.offsetHeight + 4}px`; }).observe(document.body);
} else findRecording();
