"""Word and character error rates."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import jiwer
import numpy as np
from transformers.models.whisper.english_normalizer import BasicTextNormalizer, EnglishTextNormalizer

from whisper_spec.evaluation.dataset import Item
from whisper_spec.languages import WRITTEN_WITHOUT_SPACES, is_unspaced
from whisper_spec.options import DecodeOptions

_RESAMPLES = 2000
# Soft hyphens, zero-width spaces and direction marks. U+200C and U+200D stay: they are part of some scripts' spelling.
_INVISIBLE = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
_WHOLE_UNITS = 30_000  # alignment takes quadratic time, so a longer text is aligned in pieces
_PIECE_UNITS = 8_000
_ANCHOR_UNITS = 12  # a run of matches that is too long to be chance
_RUN_UNITS = 4  # fewer in a row are mostly a slip of hearing, and more a passage that was invented or skipped
_DIGIT_OR_WORD = re.compile(r"\d|[^\W\d][^\s\d]*")
_STRAY_SHARE = 0.1  # a language that is detected less often is taken for a wrong guess


@dataclass(frozen=True)
class Score:
    by_character: bool
    length: int  # of the reference
    substitutions: int
    deletions: int
    insertions: int
    alignment: list[tuple[str, str, str]]  # jiwer's kind of each stretch, its reference and its hypothesis
    inserted_in_runs: int  # of four or more, with each digit as a word
    dropped_in_runs: int

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions


def _remove_symbols_but_not_marks(s: str) -> str:
    """Whisper's basic normaliser also removes marks, which in Indic scripts and Thai are the vowels."""
    return "".join(" " if unicodedata.category(c)[0] in "SP" else c for c in unicodedata.normalize("NFKC", s))


def _chunks(expected: list[str], found: list[str]) -> list[jiwer.AlignmentChunk]:
    return jiwer.process_words(" ".join(expected), " ".join(found)).alignments[0]


def _first_piece(expected: list[str], found: list[str]) -> list[jiwer.AlignmentChunk]:
    """The alignment up to a long run of matches, or all of it if there is no such run."""
    size = _PIECE_UNITS
    while size < min(len(expected), len(found)):
        chunks = _chunks(expected[:size], found[:size])
        anchors = [
            index
            for index, chunk in enumerate(chunks)
            if chunk.type == "equal"
            and chunk.ref_end_idx - chunk.ref_start_idx >= _ANCHOR_UNITS
            and max(chunk.ref_start_idx, chunk.hyp_start_idx) <= size // 2  # near the end, the cut bends the path
        ]
        if anchors:
            return chunks[: anchors[-1] + 1]
        size *= 2
    return _chunks(expected, found)


def _align(expected: list[str], found: list[str]) -> Iterator[tuple[str, list[str], list[str]]]:
    """The kind of each stretch, with its units of the reference and of the hypothesis."""
    while expected or found:
        is_long = min(len(expected), len(found)) > _WHOLE_UNITS
        chunks = _first_piece(expected, found) if is_long else _chunks(expected, found)
        for chunk in chunks:
            reference = expected[chunk.ref_start_idx : chunk.ref_end_idx]
            hypothesis = found[chunk.hyp_start_idx : chunk.hyp_end_idx]
            yield chunk.type, reference, hypothesis
        expected = expected[chunks[-1].ref_end_idx :]
        found = found[chunks[-1].hyp_end_idx :]


def _by_digit(units: list[str]) -> list[str]:
    """The English normaliser makes one word of a whole telephone number, and spells a lone 1 out."""
    split = []
    for unit in units:
        if unit == "one":
            split.append("1")
        elif any(map(str.isdecimal, unit)):
            split += _DIGIT_OR_WORD.findall(unit)
        else:
            split.append(unit)
    return split


class Scorer:
    def __init__(self, normalizer: str = "auto", by_digit: bool = False) -> None:
        """`by_digit`: each digit is a word in the error rate too, as it always is in the runs."""
        spellings = json.loads(files(__package__).joinpath("spellings.json").read_bytes())["spellings"]
        self._by_digit = by_digit
        self._kind = normalizer
        self._english = EnglishTextNormalizer(spellings)
        self._basic = BasicTextNormalizer()
        self._basic.clean = _remove_symbols_but_not_marks

    def units(self, text: str, language: str | None) -> list[str]:
        text = _INVISIBLE.sub("", text)
        if self._kind == "english" or (self._kind == "auto" and language == "en"):
            text = self._english(text.replace("’", "'"))
        elif self._kind != "none":
            text = self._basic(text)
        units = list("".join(text.split())) if language in WRITTEN_WITHOUT_SPACES else text.split()
        return _by_digit(units) if self._by_digit else units

    def __call__(self, reference: str, hypothesis: str, language: str | None) -> Score:
        expected, found = self.units(reference, language), self.units(hypothesis, language)
        split = _by_digit(expected), _by_digit(found)
        stretches = stretches_by_digit = list(_align(*split))
        if (expected, found) != split:
            stretches = list(_align(expected, found))

        in_runs: Counter[str] = Counter()
        for kind, said, heard in stretches_by_digit:
            if (n_units := max(len(said), len(heard))) >= _RUN_UNITS:
                in_runs[kind] += n_units

        by_character = language in WRITTEN_WITHOUT_SPACES
        join = ("" if by_character else " ").join
        alignment = []
        counts: Counter[str] = Counter()
        for kind, said, heard in stretches:
            alignment.append((kind, join(said), join(heard)))
            counts[kind] += max(len(said), len(heard))
        return Score(
            by_character,
            length=counts.total() - counts["insert"],
            substitutions=counts["substitute"],
            deletions=counts["delete"],
            insertions=counts["insert"],
            alignment=alignment,
            inserted_in_runs=in_runs["insert"],
            dropped_in_runs=in_runs["delete"],
        )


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
    kinds = ("substitutions", "deletions", "insertions", "inserted_in_runs", "dropped_in_runs")
    counts = {kind: sum(getattr(score, kind) for score in scores) for kind in kinds}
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


def scoring_languages(
    items: Sequence[Item], detected: Mapping[Item, str | None], options: DecodeOptions
) -> dict[Item, str | None]:
    """As given, or else the one most often detected among references of the same kind of script. So a file is
    scored in the same units whether it was heard rightly, taken for another language, or not read at all."""
    if options.task == "translate":
        return dict.fromkeys(items, "en")
    given = options.languages[0] if len(options.languages) == 1 else None
    unspaced = {item: is_unspaced(item.reference or "") for item in items}

    counts_by_script: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for item, language in detected.items():
        fits_script = (language in WRITTEN_WITHOUT_SPACES) == unspaced[item]
        if language and fits_script:
            counts_by_script[unspaced[item]][language] += 1

    languages = {}
    for item in items:
        counts = counts_by_script[unspaced[item]]
        likeliest = _likeliest(detected.get(item), counts, unspaced[item])
        languages[item] = item.language or given or likeliest
    return languages


def _likeliest(detected: str | None, counts: Counter[str], unspaced: bool) -> str | None:
    if detected and counts[detected] and counts[detected] / counts.total() >= _STRAY_SHARE:
        return detected
    if counts:
        [(commonest, _)] = counts.most_common(1)
        return commonest
    return "zh" if unspaced else None
