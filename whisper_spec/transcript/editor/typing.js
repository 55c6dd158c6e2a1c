// What each click and key does.

const LEAD_SECONDS = 1; // that are played before a doubtful word
const main = document.querySelector("main");
let place = { index: -1, from: 0, to: 0 }; // where the reader is: a line, and the characters selected in it
let isByPointer = false; // the last thing that was done

function openLine(index, from = valueOf(`text ${index}`).length, to = from) {
  if (!lines.get(index).contains(lineBox)) {
    lineBox.blur();
    lineBox.dataset.field = `text ${index}`;
    lineBox.value = valueOf(lineBox.dataset.field);
    lineBox.dir = lines.get(index).querySelector(".text").dir;
    lines.get(index).querySelector(".field").append(lineBox);
  }
  typedField = null;
  lineBox.focus({ preventScroll: true });
  lineBox.setSelectionRange(from, to);
  lines.get(index).scrollIntoView({ block: "nearest" });
}

const placeOfBox = () => ({ index: indexOf(lineBox), from: lineBox.selectionStart, to: lineBox.selectionEnd });

lineBox.addEventListener("blur", () => {
  if (document.activeElement === lineBox) return; // only the window has lost the focus
  place = placeOfBox();
  lineBox.remove();
});

// Its letters are selected without the punctuation around them, so that typing replaces only the word.
function openPiece(index, { at, text }) {
  const [, before, letters] = text.match(/^([\p{P}\s]*)(.+?)[\p{P}\s]*$/su);
  openLine(index, at + before.length, at + before.length + letters.length);
}

// `step` is 1 or -1. Returns whether there was one.
function goToDoubtful(step) {
  if (lineBox.isConnected) place = placeOfBox();
  const isAhead = (span) => {
    const { at, text } = span.piece;
    const order = indexOf(span) - place.index;
    if (order) return step * order > 0;
    return step > 0 ? at >= place.to : at + text.length <= place.from;
  };
  const doubtful = [...main.querySelectorAll(".doubtful")];
  const span = step > 0 ? doubtful.find(isAhead) : doubtful.findLast(isAhead);
  if (!span) {
    const where = step > 0 ? "follows" : "comes before";
    byId("state").textContent = doubtful.length ? `No doubtful word ${where}.` : "No word is marked as doubtful.";
    return false;
  }
  openPiece(indexOf(span), span.piece);
  playFrom(span.piece.start - LEAD_SECONDS);
  showState();
  return true;
}

function scrollToField(field) {
  const [kind, index] = field?.split(" ") ?? [];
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
  undo: () => scrollToField(replayStep(undoSteps, redoSteps)),
  redo: () => scrollToField(replayStep(redoSteps, undoSteps)),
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
  const at = target.piece?.at ?? 0;
  if (target.closest(".line")) place = { index: indexOf(target), from: at, to: at };
  playFrom(Number(target.dataset.start));
});
main.addEventListener("dblclick", ({ target }) => {
  // Text without word times is one piece, so there the browser says which word was meant.
  const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
  const isPartOfPiece = !target.piece?.word && anchorNode === target.firstChild && focusNode === anchorNode;
  const clicked = isPartOfPiece && target.piece?.text.slice(anchorOffset, focusOffset);
  if (clicked) openPiece(indexOf(target), { at: target.piece.at + anchorOffset, text: clicked });
  else if (target.piece) openPiece(indexOf(target), target.piece);
  else if (target.matches(".text")) openLine(indexOf(target));
});
document.addEventListener("pointerdown", () => { isByPointer = true; });
document.addEventListener("change", ({ target }) => {
  if (target.matches("select")) edit([[`speaker ${indexOf(target)}`, target.value]]);
  if (target.id === "marks") document.body.classList.toggle("unmarked", !target.checked);
  if (isByPointer && target.matches("select, #marks")) target.blur(); // so that Space and Tab go on working
});
byId("names").addEventListener("focusin", ({ target }) => target.select?.());
document.addEventListener("focusout", () => { typedField = null; });

document.addEventListener("input", ({ target }) => {
  if (!target.dataset.field) return;
  if (target.value.includes("\n")) {
    const caret = target.selectionEnd;
    target.value = target.value.replaceAll("\n", " ");
    target.setSelectionRange(caret, caret);
  }
  if (target === lineBox) player()?.pause(); // or the sound would run away from the typing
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
  const isTyping = target === lineBox;
  // With no more doubtful words, an open line keeps the focus.
  if (key === "Tab" && (isReading || isTyping)) return goToDoubtful(shiftKey ? -1 : 1) || isTyping;
  if (key === " ") {
    // A word that Tab has selected is not to be typed over with a space.
    const isForPlayer = isReading || (isTyping && lineBox.selectionStart < lineBox.selectionEnd);
    if (isForPlayer) togglePlaying();
    return isForPlayer && (isTyping || player() !== null);
  }
  if (key === "Escape" && typedField) replayStep(undoSteps, redoSteps);
  if (key === "Escape" && isReading) byId("next").focus(); // from where Tab goes through the controls
  else if (key === "Escape" || (key === "Enter" && target.matches("[data-field], select"))) target.blur();
  else if (key === "Enter" && isReading && lines.has(place.index)) openLine(place.index, place.from);
  else return false;
  return true;
}
document.addEventListener("keydown", (event) => {
  isByPointer = false;
  if (!event.isComposing && press(event)) event.preventDefault();
});

addEventListener("beforeunload", (event) => {
  if (!isKept && edits.size && saved !== JSON.stringify([...edits])) event.preventDefault();
});
// A page that Back restores has missed the edits of other tabs.
addEventListener("pageshow", ({ persisted }) => persisted && isKept && showAll());

showAll();
for (const line of lines.values()) reachObserver.observe(line);
if (host) {
  document.documentElement.className = "hosted";
  new ResizeObserver(() => { host.style.height = `${document.body.offsetHeight + 4}px`; }).observe(document.body);
} else findRecording();
