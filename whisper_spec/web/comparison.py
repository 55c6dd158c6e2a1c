"""Compare's job: the same audio decoded plain and then drafted."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import Any

from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.speculation.row import Row
from whisper_spec.transcript.stats import Stats
from whisper_spec.web.jobs import report_progress
from whisper_spec.web.run import Run, State

Character = tuple[str, bool]  # and whether its token came from the draft
Detokenize = Callable[[list[int]], str]


@dataclass(frozen=True)
class Comparison:
    plain: Stats
    drafted: Stats
    difference: dict[str, Any] | None  # as `first_difference` gives it
    text: Sequence[Character]


def compare(engine: Engine, path: Path, options: DecodeOptions, run: Run) -> None:
    """One run after the other, so that they do not share the cores, and a window at a time."""
    options = replace(options, batch_size=options.batch_size or 1)
    target = engine.models.target.label
    names = f"{target} drafted by {draft_name(engine, options)}"
    plain = _trace(
        engine, path, replace(options, speculate="never"), run, f"Run 1 of 2, plain {target} (next: {names})"
    )
    if not plain.assembler.segments:
        run.end(State.DONE, f"{path.name}: no speech found, so there is nothing to compare.")
        return
    drafted = _trace(engine, path, replace(options, speculate="always"), run, f"Run 2 of 2, {names}")
    if not drafted.stats.drafted:
        run.end(State.DONE, f"Nothing was drafted for {target}. Choose another draft, or start the demo with --draft.")
        return

    difference = first_difference(plain.trace or [], drafted.trace or [], engine.models)
    text = list(_text_by_origin(drafted, engine.models.family.detokenize))
    run.comparison = Comparison(plain.stats, drafted.stats, difference, text)
    run.end(State.DONE, f"{path.name}: {target} alone, then drafted by {drafted.stats.draft}.")


def draft_name(engine: Engine, options: DecodeOptions) -> str:
    """An automatic draft may depend on the language. Until that is detected, English is taken."""
    language = options.languages[0] if options.languages else "en"
    draft = engine.models.draft_for(language, options.task)
    if draft:
        return draft.label
    return "text" if options.draft_text else "none"


def _trace(engine: Engine, path: Path, options: DecodeOptions, run: Run, label: str) -> Recording:
    run.report(label)
    with closing(engine.run([path], options, trace=True)) as updates:
        for recording, _, _ in updates:
            report_progress(run, label, recording)
    return recording


def _text_by_origin(recording: Recording, detokenize: Detokenize) -> Iterator[Character]:
    """The transcript's text. Windows that overlap decode some words twice, so theirs only says who wrote what."""
    decoded: dict[int, list[Character]] = defaultdict(list)
    for window in recording.trace or ():
        if window.kept:
            seek = round(window.audio.start_seconds * 100)
            decoded[seek] += _characters(window.kept, detokenize)

    for seek, segments in groupby(recording.assembler.segments, lambda segment: segment.seek):
        text = "".join(segment.text for segment in segments)
        window_text = "".join(character for character, _ in decoded[seek])
        from_draft = [False] * len(text)
        for start, window_start, size in SequenceMatcher(None, text, window_text, autojunk=False).get_matching_blocks():
            matched = decoded[seek][window_start : window_start + size]
            from_draft[start : start + size] = [is_drafted for _, is_drafted in matched]
        yield from zip(text, from_draft, strict=True)


def _characters(row: Row, detokenize: Detokenize) -> Iterator[Character]:
    """A character of several tokens is the draft's if all of them are."""
    tokens = row.generated
    start = 0
    for end in range(1, len(tokens) + 1):
        text = detokenize(tokens[start:end])
        if not text.endswith("\ufffd"):
            is_drafted = all(row.from_draft[start:end])
            yield from ((character, is_drafted) for character in text)
            start = end
