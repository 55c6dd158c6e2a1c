"""Compare's job: the same audio decoded plain and then drafted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import groupby, product
from pathlib import Path

from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.families.family import Family
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.warm_up import warm_up
from whisper_spec.speculation.row import Row
from whisper_spec.web.jobs import report_progress
from whisper_spec.web.run import Character, Comparison, Origin, Run, State

_SHORT_SECONDS = 1.5  # that a plain run takes
_TURNS = (0, 1, 1, 0, 1, 0, 0, 1)  # plain is 0
_MAX_CHARACTER_BYTES = 4
_DRAFTED, _UNASKED = Origin("drafted"), Origin("unasked")


def compare(engine: Engine, path: Path, options: DecodeOptions, run: Run) -> None:
    """One run after the other, so that they do not share the cores, and a window at a time.

    Whichever runs first pays for cold caches and new buffers, which decides the result on a short clip. So there the
    first pair does not count, and the two then take turns to go first."""
    options = replace(options, batch_size=options.batch_size or 1)
    target = engine.models.target.label
    names = f"{target} drafted by {draft_name(engine, options)}"
    plain_options, drafted_options = (replace(options, speculate=when) for when in ("never", "always"))
    plain = _trace(engine, path, plain_options, run, f"Run 1 of 2, plain {target} (next: {names})")
    if not plain.assembler.segments:
        run.end(State.DONE, f"{path.name}: no speech found, so there is nothing to compare.")
        return
    drafted = _trace(engine, path, drafted_options, run, f"Run 2 of 2, {names}")
    if not drafted.stats.drafted:
        run.end(State.DONE, f"Nothing was drafted for {target}. Choose another draft, if this demo offers one.")
        return

    difference = first_difference(plain.trace or [], drafted.trace or [], engine.models)
    text = list(_text_by_origin(drafted, engine.models.family))
    timed = ([plain.stats], [drafted.stats])
    if plain.stats.seconds < _SHORT_SECONDS:
        timed = ([], [])
        for number, side in enumerate(_TURNS, 1):
            label = f"The clip is short, so both run again: {number} of {len(_TURNS)}"
            timed[side].append(_trace(engine, path, (plain_options, drafted_options)[side], run, label).stats)
    run.comparison = Comparison(*timed, difference, text)
    run.end(State.DONE, f"{path.name}: {target} alone, and drafted by {drafted.stats.draft}.")


def draft_name(engine: Engine, options: DecodeOptions) -> str:
    """An automatic draft may depend on the language. Until that is detected, English is taken."""
    if engine.models.user_draft is not None:
        return type(engine.models.user_draft).__name__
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


def _text_by_origin(recording: Recording, family: Family) -> Iterator[Character]:
    """The transcript's text. The windows' own tokens only show what was drafted, since overlaps repeat words."""
    decoded: dict[int, list[Character]] = defaultdict(list)
    for window in recording.trace or ():
        if kept := window.result.kept:
            row = window.result.attempts[0] if kept.n_beams else kept  # beams take no draft, and mostly agree with it
            seek = round(window.audio.start_seconds * 100)
            decoded[seek] += _characters(row, family)

    for seek, segments in groupby(recording.assembler.segments, lambda segment: segment.seek):
        text = "".join(segment.text for segment in segments)
        window_text = "".join(character for character, _ in decoded[seek])
        origins = [_UNASKED] * len(text)
        for start, window_start, size in SequenceMatcher(None, text, window_text, autojunk=False).get_matching_blocks():
            matched = decoded[seek][window_start : window_start + size]
            origins[start : start + size] = [origin for _, origin in matched]
        yield from zip(text, origins, strict=True)


def _origins(row: Row, family: Family) -> list[Origin]:
    """One for each generated token."""
    origins = [_UNASKED] * row.n_forced
    for done in row.work.passes:
        origins += [_DRAFTED] * done.n_accepted
        if refused := done.proposal[done.n_accepted :]:
            origins.append(Origin("corrected", _wrong_guess(row.generated[: len(origins)], refused, family)))
        else:
            origins.append(_UNASKED)
    return origins


def _wrong_guess(before: Sequence[int], refused: Sequence[int], family: Family) -> str:
    """What the first of the refused tokens spells. If it is some bytes of a character, its neighbours have the rest."""
    if not family.detokenize(refused[:1]):
        return "(a timestamp)" if family.is_timestamp(refused[0]) else "(the end)"
    for n_before, n_refused in product(range(_MAX_CHARACTER_BYTES), range(1, _MAX_CHARACTER_BYTES + 1)):
        text = family.detokenize([*before[max(len(before) - n_before, 0) :], *refused[:n_refused]])
        if "\ufffd" not in text:
            return text.strip() or "(a space)"
    return "(part of a character)"


def _characters(row: Row, family: Family) -> Iterator[Character]:
    """A character of several tokens is the draft's if all of them are."""
    tokens = row.generated
    origins = _origins(row, family)
    start = 0
    for end in range(1, len(tokens) + 1):
        text = family.detokenize(tokens[start:end])
        if not text.endswith("\ufffd"):
            origin = max(origins[start:end], key=lambda own: (bool(own.wrong_guess), own != _DRAFTED), default=_UNASKED)
            yield from ((character, origin) for character in text)
            start = end


def load_drafts(engine: Engine, defaults: DecodeOptions, more_drafts: Sequence[str]) -> dict[str, Engine]:
    """An engine for each draft's name, the demo's own first. They share one target."""
    engines = {draft_name(engine, defaults): engine}
    for name in more_drafts:
        if name not in engines:
            other = Engine(engine.models.with_draft(name))
            engines.setdefault(draft_name(other, defaults), other)
    for each in engines.values():
        warm_up(each)  # so that neither side of the first comparison pays for touching new memory
    return engines
