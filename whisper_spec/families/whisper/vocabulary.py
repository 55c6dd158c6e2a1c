"""A checkpoint's tokens: text to ids and back, and the special ones."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from tokenizers import Tokenizer

from whisper_spec.errors import ModelError
from whisper_spec.languages import NAMES

SECONDS_PER_TIMESTAMP = 0.02
_SYMBOLS = '"#()*+/:;<=>@[\\]^_`{|}~「」『』'
_BRACKET_RUNS = ("<<", ">>", "<<<", ">>>", "((", "))", "(((", ")))", "[[", "]]", "{{", "}}")
_OTHER_RUNS = ("--", "---", "-(", "-[", "('", '("', "♪♪", "♪♪♪")
_MUSIC_SIGNS = "♩♪♫♬♭♮♯"
_WORD_OPENERS = (" -", " '")  # inside a word, both are ordinary spelling


class Vocabulary:
    def __init__(self, tokenizer: Tokenizer, generation: Mapping[str, Any], size: int, multilingual: bool) -> None:
        self._tokenizer = tokenizer
        tokenizer.encode_special_tokens = True  # "<|endoftext|>" in a user's prompt is text
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self.size = size
        self.multilingual = multilingual
        self.end_of_text = self._special("endoftext")
        self.start_of_transcript = self._special("startoftranscript")
        self.start_of_previous = self._special("startofprev")
        self.no_timestamps = self._special("notimestamps")
        self.no_speech = self.no_timestamps - 1  # its text differs between checkpoints
        self.first_timestamp = self.no_timestamps + 1
        self.tasks = {task: self._special(task) for task in ("transcribe", "translate")}
        found = {code: tokenizer.token_to_id(f"<|{code}|>") for code in NAMES}
        self.languages: dict[str, int] = {code: token for code, token in found.items() if token is not None}
        self.controls = [self.start_of_transcript, *range(self.tasks["translate"], self.no_speech + 1)]
        # An empty list is a choice: a model tuned with one may have learnt to write the symbols.
        always, at_first = generation.get("suppress_tokens"), generation.get("begin_suppress_tokens")
        if always is None:
            always = sorted({*non_speech_tokens(self.encode), *self.controls})
        if at_first is None:
            at_first = [*self.encode(" "), self.end_of_text]
        self.suppressed = [token for token in always if 0 <= token < size]
        self.suppressed_first = [token for token in at_first if 0 <= token < size]
        self.max_first_timestamp: int | None = generation.get("max_initial_timestamp_index")
        if self.first_timestamp > size:
            raise ModelError("The tokeniser has more tokens than the model. Use the one that it was trained with.")

    def _special(self, name: str) -> int:
        token = self._tokenizer.token_to_id(f"<|{name}|>")
        if token is None:
            raise ModelError(f"The tokeniser has no <|{name}|> token. Copy the base Whisper model's tokenizer.json.")
        return int(token)

    def encode(self, text: str) -> list[int]:
        return self.text_tokens(self._tokenizer.encode(text, add_special_tokens=False).ids)

    def decode(self, tokens: Iterable[int]) -> str:
        """The text, without special tokens or timestamps."""
        return str(self._tokenizer.decode(self.text_tokens(tokens)))

    def seconds(self, timestamp: int) -> float:
        return (timestamp - self.first_timestamp) * SECONDS_PER_TIMESTAMP

    def timestamp(self, seconds: float) -> int:
        return min(self.first_timestamp + round(seconds / SECONDS_PER_TIMESTAMP), self.size - 1)

    def text_tokens(self, tokens: Iterable[int]) -> list[int]:
        return [token for token in tokens if token < self.end_of_text]

    def prompt(self, language: str, task: str, timestamps: bool, context: Sequence[int] = ()) -> list[int]:
        tokens = [self.start_of_previous, *context] if context else []
        tokens.append(self.start_of_transcript)
        if self.multilingual:
            tokens += [self.languages[language], self.tasks[task]]
        return tokens if timestamps else [*tokens, self.no_timestamps]

    def shares_text_tokens(self, other: "Vocabulary") -> bool:
        probes = range(0, self.end_of_text, 97)
        same = (self._tokenizer.id_to_token(token) == other._tokenizer.id_to_token(token) for token in probes)
        return self.end_of_text == other.end_of_text and all(same)

    def ids_in(self, other: "Vocabulary") -> list[int]:
        """For each of our ids, the id of the same token in a vocabulary with the same text tokens.
        A token that it lacks, such as large-v3's Cantonese, maps to the one before."""
        ids = list(range(self.end_of_text))
        for token in range(self.end_of_text, self.no_speech):
            found = other._tokenizer.token_to_id(self._tokenizer.id_to_token(token) or "")
            ids.append(ids[-1] if found is None else found)
        shift = other.no_speech - self.no_speech  # older tokenisers do not list the timestamps
        return ids + [min(token + shift, other.size - 1) for token in range(self.no_speech, self.size)]


def non_speech_tokens(encode: Callable[[str], list[int]]) -> set[int]:
    """The tokens that begin speaker labels and notes such as [MUSIC] or ♪♪."""
    tokens = {encode(opener)[0] for opener in _WORD_OPENERS}
    for space in ("", " "):
        # These share their first bytes only with other pictographs, so the first token can go.
        tokens.update(encode(space + sign)[0] for sign in _MUSIC_SIGNS)
        for symbol in (*_SYMBOLS, *_BRACKET_RUNS, *_OTHER_RUNS):
            spelling = encode(space + symbol)
            if len(spelling) == 1:
                tokens.add(spelling[0])
    return tokens
