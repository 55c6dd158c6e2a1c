"""Word and character error rates."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jiwer
import numpy as np
from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

from whisper_spec.languages import WRITTEN_WITHOUT_SPACES

_RESAMPLES = 2000


@dataclass(frozen=True)
class Score:
    by_character: bool
    length: int  # of the reference
    substitutions: int
    deletions: int
    insertions: int
    alignment: list[tuple[str, str, str]]  # jiwer's kind of each stretch, its reference and its hypothesis

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def _remove_symbols_but_not_marks(s: str) -> str:
    """Whisper's basic normaliser also removes marks, which in Indic scripts and Thai are the vowels."""
    return "".join(" " if unicodedata.category(c)[0] in "SP" else c for c in unicodedata.normalize("NFKC", s))


class Scorer:
    def __init__(self, normalizer: str = "auto", spellings: Mapping[str, str] | None = None) -> None:
        """`spellings`: British to American, from a checkpoint's normalizer.json."""
        self._kind = normalizer
        self._english = EnglishTextNormalizer(dict(spellings or {}))
        self._basic = BasicTextNormalizer()
        self._basic.clean = _remove_symbols_but_not_marks

    def _units(self, text: str, language: str | None) -> list[str]:
        if self._kind == "english" or (self._kind == "auto" and language == "en"):
            text = self._english(text.replace("’", "'"))
        elif self._kind != "none":
            text = self._basic(text)
        return list("".join(text.split())) if language in WRITTEN_WITHOUT_SPACES else text.split()

    def __call__(self, reference: str, hypothesis: str, language: str | None) -> Score:
        expected, found = self._units(reference, language), self._units(hypothesis, language)
        result = jiwer.process_words(" ".join(expected), " ".join(found))
        by_character = language in WRITTEN_WITHOUT_SPACES
        join = ("" if by_character else " ").join
        alignment = [
            (c.type, join(expected[c.ref_start_idx : c.ref_end_idx]), join(found[c.hyp_start_idx : c.hyp_end_idx]))
            for c in result.alignments[0]
        ]
        return Score(by_character, len(expected), result.substitutions, result.deletions, result.insertions, alignment)


def error_rate(scores: Sequence[Score]) -> float | None:
    """All errors over all reference units. Where the references are empty, each insertion counts as 1."""
    return sum(s.errors for s in scores) / max(sum(s.length for s in scores), 1) if scores else None


def bootstrap_interval(errors: Sequence[int], lengths: Sequence[int]) -> list[float]:
    """The 95% interval of sum(errors) / sum(lengths), resampling files. Differences of errors make it paired."""
    generator, table = np.random.default_rng(0), np.array([errors, lengths])
    sums = np.array([table[:, generator.integers(len(errors), size=len(errors))].sum(1) for _ in range(_RESAMPLES)])
    return [float(bound) for bound in np.percentile(sums[:, 0] / sums[:, 1].clip(1), [2.5, 97.5])]


def accuracy(scores: Sequence[Score]) -> dict[str, Any]:
    """In `wer`, a character of a language without spaces counts as a word; `cer` is over those files alone."""
    counts = {kind: sum(getattr(s, kind) for s in scores) for kind in ("substitutions", "deletions", "insertions")}
    return {
        "wer": error_rate(scores),
        "wer_interval": bootstrap_interval([s.errors for s in scores], [s.length for s in scores])
        if len(scores) > 1
        else None,
        "cer": error_rate([score for score in scores if score.by_character]),
        "scored_files": len(scores),
        "reference_length": sum(score.length for score in scores),
        **counts,
    }
