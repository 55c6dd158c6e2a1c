"""What an evaluation compares. To compare one more thing, add its contestant in `load_contestants`."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.systems import Attempt, Decode, Run, System, stopwatch
from whisper_spec.options import DecodeOptions, EvalOptions
from whisper_spec.speculation.length import MAX_PROPOSAL

_WHOLE_WINDOW = 224  # tokens; few windows have more


@dataclass(frozen=True, eq=False)
class Contestant:
    """A system, and the decoding options that it changes."""

    name: str
    system: System
    changes: Mapping[str, Any] = field(default_factory=dict)
    load_seconds: float = 0.0
    draft: str | None = None  # as given; None if it is not there to try a draft
    is_lossless: bool = True  # it must choose plain decoding's tokens; if not, only its text is compared
    baseline: Decode | None = None  # runs in the system's place

    def run(self, item: Item, options: DecodeOptions) -> Run:
        decode = self.baseline or self.system.run
        options = options.changed(self.changes)
        elapsed = stopwatch()
        run = decode(item, options)
        return replace(run, seconds=elapsed())


@dataclass
class PerfectDraft:
    """Proposes what plain decoding has just written. It shows the most that any draft could gain."""

    attempts: Sequence[Attempt] = ()

    def for_window(self, context: Any) -> "PerfectDraft":
        return PerfectDraft([attempt for attempt in self.attempts if attempt.window_seconds == context.start_seconds])

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        written = (attempt.row.tokens for attempt in self.attempts)
        known = next((own for own in written if own[: len(tokens)] == tokens), tokens)
        return known[len(tokens) : len(tokens) + limit]


@dataclass(frozen=True)
class Contestants:
    plain: Contestant
    runs: list[Contestant]  # for `--draft none`, `plain` itself
    baseline: Contestant | None = None
    ceiling: Contestant | None = None  # it has `perfect_draft`
    perfect_draft: PerfectDraft = field(default_factory=PerfectDraft)


def load_contestants(
    load_target: Callable[[], System],
    drafts: Sequence[Any],
    draft_lengths: Sequence[int | None],
    options: DecodeOptions,
    comparing: EvalOptions,
    has_ceiling: bool,
) -> Contestants:
    """All but the baseline share one loaded target."""
    elapsed = stopwatch()
    system = load_target()
    plain = Contestant("plain", system, {"speculate": "never", "draft_length": None}, elapsed())

    runs, drafted = [], []
    for name, draft in _named(drafts).items():
        if name.lower() == "none" and not options.draft_text:
            runs.append(plain)
            continue
        drafted.append(_with_draft(name, draft, plain, options))
        runs += [_at_length(length, drafted[-1], options) for length in draft_lengths]
    if comparing.compare_padding:
        runs.append(_with_other_padding(plain, options))

    baseline = None
    if comparing.baseline:
        elapsed = stopwatch()
        name, decode = system.baseline([contestant.system for contestant in drafted])
        baseline = Contestant(name, system, load_seconds=elapsed(), baseline=decode)

    perfect_draft = PerfectDraft()
    ceiling = None
    if has_ceiling and drafted and options.n_beams == 1:  # beam search takes no draft
        changes = {"speculate": "always", "draft_length": _WHOLE_WINDOW}
        ceiling = Contestant("perfect draft", system.with_draft(perfect_draft, options), changes)
    return Contestants(plain, runs, baseline, ceiling, perfect_draft)


def _named(drafts: Sequence[Any]) -> dict[str, Any]:
    """An object goes by its class's name, with a number from the second of a class on."""
    named = {}
    counts: Counter[str] = Counter()
    for draft in drafts:
        if draft is None or isinstance(draft, str | os.PathLike):
            named[os.fspath(draft or "none")] = draft
            continue
        name = type(draft).__name__
        counts[name] += 1
        named[name if counts[name] == 1 else f"{name} {counts[name]}"] = draft
    return named


def _with_draft(name: str, draft: Any, plain: Contestant, options: DecodeOptions) -> Contestant:
    elapsed = stopwatch()
    system = plain.system.with_draft(draft, options)
    name = "text" if name.lower() == "none" else name
    return Contestant(f"draft {name}", system, {}, plain.load_seconds + elapsed(), name)


def _at_length(length: int | None, drafted: Contestant, options: DecodeOptions) -> Contestant:
    if length is None:
        return drafted
    # A system keeps a batch's buffers, so a sweep shares one where it can. A longer proposal needs other
    # buffers, and what `auto` learns about costs at one length does not hold at another.
    can_share = length <= MAX_PROPOSAL and options.speculate == "always"
    system = drafted.system if can_share else drafted.system.with_own_buffers()
    return replace(drafted, name=f"{drafted.name}, length {length}", system=system, changes={"draft_length": length})


def _with_other_padding(plain: Contestant, options: DecodeOptions) -> Contestant:
    other = plain.system.other_padding(options)
    changes = {**plain.changes, "padding": other}
    system = plain.system.with_own_buffers()
    system.settings(options.changed(changes))  # refused now, and not for each file
    return Contestant(f"plain, padding {other}", system, changes, plain.load_seconds, is_lossless=False)
