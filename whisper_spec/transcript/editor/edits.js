// What has been changed, by field: "text 12" and "speaker 12" are of segment 12, and "name 0" is of the first speaker.
// The browser stores each field apart, so two tabs that correct different lines both count.

// A program that shows this page in a frame may give `data-scope`, to keep its users' edits apart, and `data-player`.
const host = frameElement?.dataset.scope ? frameElement : null;
const PREFIX = `whisper-spec ${host?.dataset.scope ?? "file"} ${settings.digest} `;
const labels = [...new Set(settings.speakers.filter(Boolean))];
const edits = new Map();
const undoSteps = []; // a step lists fields, each with the value to go back to
const redoSteps = [];
let isKept = true; // false once the browser has refused to store an edit

function original(field) {
  const [kind, number] = field.split(" ");
  if (kind === "text") return stored.segments[number].text.trim();
  if (kind === "speaker") return String(labels.indexOf(settings.speakers[number])); // -1 is nobody
  return labels[number]; // undefined for a speaker who was added
}

const valueOf = (field) => edits.get(field) ?? original(field);
const oneLine = (text) => text.trim().replace(/\s+/g, " ");
const nameOf = (number) => oneLine(valueOf(`name ${number}`) ?? "") || labels[number] || `Speaker ${number + 1}`;
const speakerOf = (index) => Number(valueOf(`speaker ${index}`));

function countSpeakers() {
  const added = [...edits.keys()].filter((field) => field.startsWith("name "));
  return Math.max(labels.length, ...added.map((field) => Number(field.split(" ")[1]) + 1));
}

// Returns the step that undoes it.
function change(step) {
  const inverse = step.map(([field]) => [field, valueOf(field)]);
  for (const [field, value] of step) {
    if (value === original(field)) edits.delete(field);
    else edits.set(field, value);
    try {
      if (edits.has(field)) localStorage.setItem(PREFIX + field, value);
      else localStorage.removeItem(PREFIX + field);
    } catch {
      isKept = false;
    }
  }
  show(step.map(([field]) => field));
  return inverse;
}

let typedField = null; // all that is typed into one field, until it is left, is one step
function edit(step, isTyping = false) {
  const [[field]] = step;
  const inverse = change(step);
  if (!isTyping || field !== typedField) undoSteps.push(inverse);
  typedField = isTyping ? field : null;
  redoSteps.length = 0;
  showState();
}

// Undoes or redoes the last of `steps`, and returns a field that this changed.
function replayStep(steps, opposite) {
  const step = steps.pop() ?? [];
  typedField = null;
  if (step.length) opposite.push(change(step));
  showState();
  return step[0]?.[0];
}

function loadEdits() {
  try {
    const own = Object.entries(localStorage).filter(([key]) => key.startsWith(PREFIX));
    edits.clear();
    for (const [key, value] of own) edits.set(key.slice(PREFIX.length), value);
  } catch {
    isKept = false;
  }
}

// Another tab has changed a field. Undoing an earlier step here would overwrite that.
addEventListener("storage", ({ key, newValue }) => {
  if (!key?.startsWith(PREFIX)) return;
  const field = key.slice(PREFIX.length);
  if (newValue === null) edits.delete(field);
  else edits.set(field, newValue);
  for (const steps of [undoSteps, redoSteps]) {
    const others = steps.map((step) => step.filter(([own]) => own !== field));
    steps.splice(0, steps.length, ...others.filter((step) => step.length));
  }
  if (field === typedField) typedField = null;
  show([field]);
  showState();
});

// A corrected line's `words` stay the model's. Whatever reads the JSON fits them to the line's `text`.
function correctedSegment(segment, index) {
  const result = { ...segment };
  if (edits.has(`text ${index}`)) {
    const text = oneLine(valueOf(`text ${index}`));
    result.text = text && segment.text.match(/^\s*/)[0] + text;
    result.corrected = true;
  }
  const number = speakerOf(index);
  const speaker = number < 0 ? undefined : nameOf(number);
  if ((speaker ?? "") !== settings.speakers[index]) {
    const other = stored.segments[settings.speakers.indexOf(speaker)];
    const isChannel = speaker && other && !other.speaker; // it has no name, and the writers label it
    Object.assign(result, isChannel ? { speaker: undefined, channel: other.channel } : { speaker });
    result.words = segment.words.map((word) => ({ ...word, speaker: result.speaker }));
  }
  return result;
}

// As `-f json` writes it, with a segment to a line.
function correctedJson() {
  const segments = stored.segments.map(correctedSegment);
  const renamed = (speaker) => (labels.includes(speaker) ? nameOf(labels.indexOf(speaker)) : speaker);
  const turns = stored.speaker_turns?.map((turn) => ({ ...turn, speaker: renamed(turn.speaker) }));
  const text = segments.map((segment) => segment.text).join("").trim();
  const rest = JSON.stringify({ ...stored, text, speaker_turns: turns, segments: undefined });
  return `${rest.slice(0, -1)},\n "segments": [\n  ${segments.map((each) => JSON.stringify(each)).join(",\n  ")}\n ]\n}\n`;
}
