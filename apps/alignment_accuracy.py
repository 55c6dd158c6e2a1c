"""How many of a script's words `align` puts in their own utterance, and its time beside that of transcribing.

Run it from the checkout: python -m apps.alignment_accuracy --help
"""

import json
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import click

import whisper_spec
from whisper_spec.alignment.aligner import align_text
from whisper_spec.transcript import Transcript

_TOLERANCE_SECONDS = 0.2
_PLACES = 5  # in each recording, at which the script is changed, one at a time


class Utterance(NamedTuple):
    text: str
    span: tuple[float, float] | None  # None if it is not spoken


def _utterances(row: dict[str, Any]) -> list[Utterance]:
    return [Utterance(each["text"], (each["start"], each["end"])) for each in row["segments"]]


def _text(script: list[Utterance]) -> str:
    return " ".join(utterance.text for utterance in script)


def _changed_scripts(own: list[Utterance], other: list[Utterance]) -> Iterator[tuple[str, list[Utterance], str]]:
    """Each with its condition, and how the warning that it should give begins."""
    for step in range(_PLACES):
        place = step * (len(own) - 1) // (_PLACES - 1)
        foreign = Utterance(other[step % len(other)].text, None)
        yield "One utterance cut", own[:place] + own[place + 1 :], "Speech from"
        yield "A foreign passage put in", [*own[:place], foreign, *own[place:]], "Text at"


def _count(script: list[Utterance], aligned: Transcript, expected_warning: str | None) -> Counter[str]:
    spans = [utterance.span for utterance in script for _ in utterance.text.split()]
    words = [word for segment in aligned.segments for word in segment.words]
    counts = Counter(scripts=1)
    for span, word in zip(spans, words, strict=True):
        if span is None:
            counts.update(foreign=1, unspoken=int(not word.probability))
        else:
            is_inside = span[0] - _TOLERANCE_SECONDS <= word.start and word.end <= span[1] + _TOLERANCE_SECONDS
            counts.update(spoken=1, inside=int(is_inside and word.probability > 0))
    is_reported = bool(expected_warning) and any(each.startswith(str(expected_warning)) for each in aligned.warnings)
    counts.update(reported=int(is_reported), other_warnings=len(aligned.warnings) - is_reported)
    return counts


def _print_accuracy(counts: dict[str, Counter[str]]) -> None:
    print("| Script | Scripts | Words | In their utterance | Change reported | Other warnings | Foreign, unspoken |")
    print("|---" * 7 + "|")
    for condition, count in counts.items():
        inside = f"{count['inside'] / count['spoken']:.2%}"
        cells = [condition, count["scripts"], count["spoken"], inside, count["reported"], count["other_warnings"]]
        cells.append(f"{count['unspoken']} of {count['foreign']}" if count["foreign"] else "")
        print("| " + " | ".join(map(str, cells)) + " |")


@click.command()
@click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--model", default="small", show_default=True)
@click.option("--threads", type=int)
@click.option("--limit", type=click.IntRange(min=1), help="Only so many of the recordings, the shortest first.")
def alignment_accuracy(manifest: Path, model: str, threads: int | None, limit: int | None) -> None:
    """MANIFEST is JSON Lines of two or more recordings, with audio, language, duration and segments, each of which
    has start, end and text. A recording is decoded twice: by transcribe, with word times, and by align. The changed
    scripts are matched with the first's result, since a script changes nothing of what the model hears."""
    warnings.simplefilter("ignore", whisper_spec.WhisperSpecWarning)
    rows = sorted(map(json.loads, manifest.read_bytes().splitlines()), key=lambda row: row["duration"])
    transcriber = whisper_spec.Transcriber(model, device="cpu", threads=threads, word_timestamps=True)
    transcriber.transcribe(manifest.parent / rows[0]["audio"], clip_timestamps="0,30")  # to warm up

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    for index, row in enumerate(rows[:limit]):
        audio, own = manifest.parent / row["audio"], _utterances(row)
        results = {}
        for method in ("transcribe", "align")[:: -1 if index % 2 else 1]:
            arguments = [_text(own)] if method == "align" else []
            started = perf_counter()
            results[method] = getattr(transcriber, method)(audio, *arguments, language=row["language"])
            seconds[method] += perf_counter() - started
        counts["Whole"] += _count(own, results["align"], None)
        for condition, script, warning in _changed_scripts(own, _utterances(rows[index - 1])):
            counts[condition] += _count(script, align_text(_text(script), results["transcribe"]).transcript, warning)

    _print_accuracy(counts)
    audio_seconds = sum(row["duration"] for row in rows[:limit])
    print(f"\n{audio_seconds:.0f} s of audio: transcribe {seconds['transcribe']:.1f} s, align {seconds['align']:.1f} s")
    print(f"align is {seconds['transcribe'] / seconds['align']:.2f} times as fast")


if __name__ == "__main__":
    alignment_accuracy()
