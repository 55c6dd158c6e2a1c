"""A draft that hears the sound: a CTC model transcribes the window once, and its words are the guesses.

whisper-spec eval samples --draft apps/drafts/ctc.py:Wav2Vec2
"""

import re
from typing import Any

import torch
from transformers import AutoModelForCTC, AutoProcessor

_MIN_SAMPLES = 400  # the reach of its convolutions
_CONTEXT_WORDS = 4


class Wav2Vec2:
    def __init__(self, name: str = "facebook/wav2vec2-base-960h") -> None:
        self._processor = AutoProcessor.from_pretrained(name)
        self._model = AutoModelForCTC.from_pretrained(name)

    def for_window(self, context: Any) -> "HeardWords | None":
        if context.language != "en" or context.samples is None or len(context.samples) < _MIN_SAMPLES:
            return None
        samples = torch.as_tensor(context.samples).cpu().numpy()
        inputs = self._processor(samples, sampling_rate=16_000, return_tensors="pt")
        with torch.inference_mode():
            letters = self._model(**inputs).logits.argmax(-1)
        (text,) = self._processor.batch_decode(letters)
        return HeardWords(text.lower().split(), context)


class HeardWords:
    """They have no punctuation, capitals or times, so misses are frequent. Each call finds its place again."""

    def __init__(self, words: list[str], context: Any) -> None:
        self._words = words
        self._context = context

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        text = self._context.detokenize(tokens)
        written = re.findall(r"[\w']+", text.lower())
        place = self._place_after(written)
        rest = " ".join("I" if word == "i" else word for word in self._words[place : place + limit])
        if not written or text.rstrip().endswith((".", "?", "!")):
            rest = rest[:1].upper() + rest[1:]
        return self._context.tokenize(f" {rest}")[:limit] if rest else []

    def _place_after(self, written: list[str]) -> int:
        """Where the last few written words match best. Of equal matches, the nearest to their own count wins."""

        def merit(place: int) -> tuple[int, int]:
            before = self._words[max(place - _CONTEXT_WORDS, 0) : place]
            n_matches = sum(heard == own for heard, own in zip(reversed(before), reversed(written), strict=False))
            return n_matches, -abs(place - len(written))

        return max(range(len(self._words) + 1), key=merit)
