"""What an evaluation compares. To compare one more thing, add its contestant in `load_contestants`."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from whisper_spec.evaluation.system import Attempt, Baseline, System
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


@dataclass(frozen=True, eq=False)
class Peer:
    name: str
    run: Baseline
    load_seconds: float


class PerfectDraft:
    """Proposes what plain decoding has just written. It shows the most that any draft could gain."""

    def __init__(self) -> None:
        self._by_window: dict[float | None, list[list[int]]] = {}

    def learn(self, attempts: Sequence[Attempt]) -> None:
        self._by_window = defaultdict(list)
        for attempt in attempts:
            self._by_window[attempt.window_seconds].append(attempt.row.tokens)

    def for_window(self, context: Any) -> "_Replay":
        return _Replay(self._by_window[context.start_seconds])


@dataclass(frozen=True)
class _Replay:
    attempts: list[list[int]]

    def propose(self, tokens: list[int], limit: int) -> list[int]:
        known = next((attempt for attempt in self.attempts if attempt[: len(tokens)] == tokens), tokens)
        return known[len(tokens) : len(tokens) + limit]


@dataclass(frozen=True)
class Contestants:
    plain: Contestant
    runs: list[Contestant]  # for `--draft none`, `plain` itself
    baseline: Peer | None = None
    ceiling: Contestant | None = None  # it has `perfect_draft`
    perfect_draft: PerfectDraft = field(default_factory=PerfectDraft)


def load_contestants(
    plain: Contestant,
    drafts: Sequence[Any],
    draft_lengths: Sequence[int | None],
    options: DecodeOptions,
    comparing: EvalOptions,
) -> Contestants:
    """All but the baseline share the target that `plain` has loaded."""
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
        started = perf_counter()
        name, run = plain.system.baseline([contestant.system for contestant in drafted])
        baseline = Peer(name, run, perf_counter() - started)

    perfect_draft = PerfectDraft()
    ceiling = None
    if drafted and options.n_beams == 1:  # beam search takes no draft
        changes = {"speculate": "always", "draft_length": _WHOLE_WINDOW}
        ceiling = Contestant("perfect draft", plain.system.with_draft(perfect_draft, options), changes)
    return Contestants(plain, runs, baseline, ceiling, perfect_draft)


def plain_contestant(system: System, load_seconds: float) -> Contestant:
    return Contestant("plain", system, {"speculate": "never", "draft_length": None}, load_seconds)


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
    started = perf_counter()
    system = plain.system.with_draft(draft, options)
    load_seconds = plain.load_seconds + perf_counter() - started
    name = "text" if name.lower() == "none" else name
    return Contestant(f"draft {name}", system, {}, load_seconds, name)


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
