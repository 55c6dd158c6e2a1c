// Showing the lines, the names and the state of the edits. Text reaches the page only as text nodes and values.

const byId = (id) => document.getElementById(id);
const lines = new Map([...document.querySelectorAll(".line")].map((line) => [Number(line.dataset.index), line]));
const indexOf = (element) => Number(element.closest(".line").dataset.index);
const create = (tag, properties) => Object.assign(document.createElement(tag), properties);
const lineBox = create("textarea", { ariaLabel: "Line's text" }); // it is moved to the line that is being typed in

// The model's words that are still in a line's text, each with where it stands: the longest run in the same order.
// They are found as letters, since many scripts put no spaces between words.
function survivingWords(words, text) {
  const isLetter = (at) => /[\p{L}\p{N}]/u.test(text[at] ?? "");
  let chains = [{ end: 0 }]; // for each length, the chain that ends soonest
  for (const [number, word] of words.entries()) {
    const spelling = word.word.trim();
    const [followsSpace, precedesSpace] = [word, words[number + 1]].map((each) => each?.word.startsWith(" ") ?? true);
    const isInOtherWord = (at) => (followsSpace && isLetter(at - 1)) || (precedesSpace && isLetter(at + spelling.length));
    const longer = [...chains];
    chains.forEach((before, length) => {
      let at = spelling ? text.indexOf(spelling, before.end) : -1;
      while (at >= 0 && isInOtherWord(at)) at = text.indexOf(spelling, at + 1);
      const end = at + spelling.length;
      if (at >= 0 && end < (chains[length + 1]?.end ?? Infinity)) longer[length + 1] = { word, at, end, before };
    });
    chains = longer;
  }
  const surviving = [];
  for (let link = chains.at(-1); link.word; link = link.before) surviving.unshift(link);
  return surviving;
}

// The pieces of a line's text. What was typed plays from the end of the word before it.
function pieces(index) {
  const { words, start } = stored.segments[index];
  const text = valueOf(`text ${index}`);
  const result = [];
  let done = { end: 0, word: { end: start } };
  for (const next of [...survivingWords(words, text), { at: text.length }]) {
    if (next.at > done.end) result.push({ at: done.end, text: text.slice(done.end, next.at), start: done.word.end });
    if (next.word) result.push({ ...next.word, at: next.at, text: text.slice(next.at, next.end) });
    done = next;
  }
  return result;
}

const isDoubtful = ({ probability }) => typeof probability === "number" && probability < settings.doubtfulProbability;

function pieceNode(piece) {
  if (!piece.text.trim()) return piece.text;
  const span = create("span", { textContent: piece.text, piece });
  span.dataset.start = piece.start;
  if (isDoubtful(piece)) Object.assign(span, { className: "doubtful", title: `Probability ${piece.probability.toFixed(2)}` });
  if (piece.probability === 0 && piece.start === piece.end) Object.assign(span, { className: "doubtful unheard", title: "Not heard" });
  return span;
}

function showText(index) {
  const field = `text ${index}`;
  const line = lines.get(index);
  line.querySelector(".text").replaceChildren(...pieces(index).map(pieceNode));
  line.classList.toggle("edited", edits.has(field));
  line.querySelector(".edit").title = edits.has(field) ? `Correct this line. It was: ${original(field)}` : "Correct this line";
  if (line.contains(lineBox) && lineBox.value !== valueOf(field)) lineBox.value = valueOf(field);
}

// Only the lines near the screen have a menu. Thousands of menus would make renaming slow.
const linesInReach = new Set();
const reachObserver = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    if (isIntersecting === linesInReach.has(target)) continue;
    if (isIntersecting) linesInReach.add(target);
    else linesInReach.delete(target);
    showSpeaker(indexOf(target));
  }
}, { root: document, rootMargin: "200% 0px" });

function showSpeaker(index) {
  const line = lines.get(index);
  const number = speakerOf(index);
  const tag = linesInReach.has(line) ? "select" : "b";
  if (!line.querySelector(`${tag}.speaker`)) line.querySelector(".speaker").replaceWith(create(tag, { className: "speaker" }));
  const shown = line.querySelector(".speaker");
  shown.style.setProperty("--speaker", number);
  if (tag === "b") {
    const name = number < 0 ? "" : nameOf(number);
    if (shown.textContent !== name) shown.textContent = name;
    return;
  }
  const options = Array.from({ length: Math.max(countSpeakers(), number + 1) }, (_, each) => new Option(nameOf(each), each));
  if (!settings.speakers[index]) options.unshift(new Option("—", -1));
  shown.replaceChildren(...options);
  shown.value = number;
  shown.ariaLabel = "Who says this line";
}

function showNames() {
  const nSpeakers = countSpeakers();
  const boxes = [...byId("names").querySelectorAll("input")];
  for (const extra of boxes.slice(nSpeakers)) extra.remove();
  for (let number = 0; number < nSpeakers; number++) {
    const name = boxes[number] ?? create("input", { dir: "auto", ariaLabel: `Name of speaker ${number + 1}` });
    if (!name.isConnected) byId("add-speaker").before(name);
    name.dataset.field = `name ${number}`;
    name.placeholder = nameOf(number);
    name.style.setProperty("--speaker", number);
    if (name.value !== valueOf(name.dataset.field)) name.value = valueOf(name.dataset.field) ?? "";
  }
  document.body.classList.toggle("has-speakers", nSpeakers > 0);
  for (const index of lines.keys()) showSpeaker(index);
}

function show(fields) {
  const parts = fields.map((field) => field.split(" "));
  if (parts.some(([kind]) => kind === "name")) showNames();
  for (const [kind, index] of parts) {
    if (kind === "text") showText(Number(index));
    if (kind === "speaker") showSpeaker(Number(index));
  }
}

function showState() {
  byId("undo").disabled = !undoSteps.length;
  byId("redo").disabled = !redoSteps.length;
  byId("discard").disabled = !edits.size;
  const counted = edits.size === 1 ? "1 correction is" : `${edits.size} corrections are`;
  const kept = isKept ? `${counted} kept in this browser.` : "This browser cannot keep corrections. Save before you leave.";
  byId("state").textContent = edits.size ? kept : "";
  byId("state").classList.toggle("lost", !isKept);
}

function showAll() {
  loadEdits();
  showNames();
  for (const index of lines.keys()) showText(index);
  showState();
}
