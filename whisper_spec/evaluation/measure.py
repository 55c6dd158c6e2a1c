"""Running every item through every contestant, in turns, and recording its times, rounds and misses."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Any, BinaryIO, NamedTuple

from whisper_spec.errors import DraftError, ModelError, WhisperSpecError
from whisper_spec.evaluation.contestants import Contestant, Contestants
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.speaker_scoring import SpeakerScore, score_transcript, within
from whisper_spec.evaluation.systems import END, TIMESTAMP, Run, System
from whisper_spec.options import DecodeOptions
from whisper_spec.speculation.row import Row
from whisper_spec.system.progress import Progress
from whisper_spec.system.warning_capture import collecting_warnings
from whisper_spec.transcript.rttm import TurnsFile

_WARM_UP_SECONDS = 10
MISS_KINDS = ("timestamps", "punctuation", "capitals", "words", "end of text")


class Miss(NamedTuple):
    """The first token of a proposal that the target rejected."""

    guess: str
    right: str

    @property
    def kind(self) -> str:
        if TIMESTAMP in self:
            return "timestamps"
        if END in self:
            return "end of text"
        if any(_is_punctuation(text) for text in self):
            return "punctuation"
        differs_in_case = self.guess != self.right and self.guess.casefold() == self.right.casefold()
        return "capitals" if differs_in_case else "words"


def _is_punctuation(text: str) -> bool:
    """A token that is only a space, or part of a character's bytes, belongs to a word."""
    return bool(text.strip()) and not any(character.isalnum() or character == "\ufffd" for character in text)


@dataclass(frozen=True)
class Check:
    """A drafted run, compared with plain decoding."""

    n_drafted: int = 0
    difference: dict[str, Any] | None = None
    misses: Counter[Miss] = field(default_factory=Counter)


@dataclass
class Outcome:
    """One item through one contestant."""

    repeats: list[Run]
    check: Check = Check()

    @property
    def first(self) -> Run:
        """Text and counts are taken from this one: the repeats are there for the times."""
        return self.repeats[0]

    @property
    def seconds(self) -> float:
        return fmean(run.seconds for run in self.repeats)


class Evaluation:
    """One model's."""

    def __init__(
        self,
        contestants: Contestants,
        options: DecodeOptions,
        repeats: int,
        trace: BinaryIO | None,
        unusable: dict[Item, str],
    ) -> None:
        self.contestants = contestants
        self.options = options
        self.repeats = repeats
        self.outcomes: dict[Contestant, dict[Item, Outcome]] = defaultdict(dict)
        self.failures = dict(unusable)
        self.warnings: list[str] = []
        self.speaker_scores: dict[Item, SpeakerScore] = {}
        self._trace = trace
        self._order = list(dict.fromkeys([contestants.plain, *contestants.runs]))
        self._is_warm = False

    def measure(self, item: Item, number: int) -> None:
        """An item that fails for one contestant counts for none, so that all are timed on the same input."""
        if item in self.failures:
            return
        try:
            options = _options_for(item, self.options)
            if not self._is_warm:
                self._warm_up(item, options)
                self._is_warm = True
            with collecting_warnings(self.warnings):
                outcomes = self._measure_item(item, options, number)
            for contestant, outcome in outcomes.items():
                self.outcomes[contestant][item] = outcome
        except DraftError:  # a fault in the user's code is no fault of this item's, and spoils the measurement
            raise
        except WhisperSpecError as error:
            self.failures[item] = str(error)

    def score_speakers(self, items: Sequence[Item], progress: Progress) -> None:
        """In a run of its own, so that the timed runs are as they would be without an RTTM."""
        items = [item for item in items if item.rttm and item not in self.failures]
        for number, item in enumerate(items, 1):
            progress.advance("Scoring speakers", number - 1, len(items), f"file {number} of {len(items)}")
            options = replace(_options_for(item, self.options), word_timestamps="auto")
            if not (options.labels_speakers or options.split_channels):
                options = replace(options, diarize=True)
            try:
                reference = TurnsFile(str(item.rttm)).turns_for(str(item.audio))
                with collecting_warnings(self.warnings):
                    transcript = self.contestants.plain.system.run(item, options).transcript
                if transcript:  # a text model gives none
                    self.speaker_scores[item] = score_transcript(within(reference, options.clips), transcript)
            except ModelError as error:
                self.warnings.append(f"Speakers are not scored. {error}")
                return
            except WhisperSpecError as error:
                self.warnings.append(f"{item.name}: its speakers are not scored. {error}")

    def _warm_up(self, item: Item, options: DecodeOptions) -> None:
        start_seconds, _ = options.clips[0]
        opening = replace(options, clip_timestamps=(start_seconds, start_seconds + _WARM_UP_SECONDS))
        self._take_turn(item, opening, turn=0)

    def _measure_item(self, item: Item, options: DecodeOptions, number: int) -> dict[Contestant, Outcome]:
        """Repeats are interleaved, so that a slow spell of the machine falls on every contestant alike."""
        runs = self._take_turn(item, options, number)
        outcomes = {contestant: Outcome([run.without_tokens()]) for contestant, run in runs.items()}
        plain = self.contestants.plain
        for contestant in self._order:
            if contestant.is_lossless and contestant is not plain:
                outcomes[contestant].check = self._check(contestant, item, options, runs[contestant], runs[plain])
        for repeat in range(1, self.repeats):
            for contestant, run in self._take_turn(item, options, number + repeat).items():
                outcomes[contestant].repeats.append(run.without_tokens())
        for contestant in self._order:
            self._write_trace(contestant, item, runs[contestant])
        return outcomes

    def _take_turn(self, item: Item, options: DecodeOptions, turn: int) -> dict[Contestant, Run]:
        """Who goes first changes with each turn, so that no contestant always finds the file cached."""
        contestants = self.contestants
        first = turn % len(self._order)
        order = self._order[first:] + self._order[:first]
        runs = {contestant: contestant.run(item, options) for contestant in order}
        if contestants.ceiling:
            contestants.perfect_draft.attempts = runs[contestants.plain].attempts
            runs[contestants.ceiling] = contestants.ceiling.run(item, options)
        if contestants.baseline:
            runs[contestants.baseline] = contestants.baseline.run(item, options)
        return runs

    def _check(self, contestant: Contestant, item: Item, options: DecodeOptions, run: Run, plain: Run) -> Check:
        if options.speculate != "always":  # it may not have drafted, and then the check would prove nothing
            run = contestant.run(item, replace(options, speculate="always"))
        misses: Counter[Miss] = Counter()
        for done in _rounds(run, contestant.system):
            guesses = done["proposal_text"]
            if done["target_token"] is not None and done["accepted"] < len(guesses):
                misses[Miss(guesses[done["accepted"]], done["target_text"])] += 1
        return Check(run.stats.drafted, contestant.system.first_difference(plain, run), misses)

    def _write_trace(self, contestant: Contestant, item: Item, run: Run) -> None:
        if self._trace:
            origin = {
                "model": contestant.system.checkpoint.label,
                "run": contestant.name,
                "file": item.name,
                "row": item.row,
            }
            for line in _rounds(run, contestant.system):
                self._trace.write(json.dumps(origin | line).encode() + b"\n")


def measure_in_turns(evaluations: Sequence[Evaluation], items: Sequence[Item]) -> None:
    """Every model runs an item before any runs the next, so that a slow spell of the machine falls on all alike."""
    with Progress() as progress:
        for number, item in enumerate(items):
            progress.advance("Evaluating", number, len(items), f"{number} of {len(items)} files")
            for evaluation in evaluations:
                evaluation.measure(item, number)
        progress.advance("Evaluating", len(items), len(items), f"{len(items)} of {len(items)} files")
        for evaluation in evaluations:
            evaluation.score_speakers(items, progress)


def _rounds(run: Run, system: System) -> Iterator[dict[str, Any]]:
    """Each round as a line of the trace."""

    def shown(token: int, row: Row) -> str:
        return END if token in row.end_tokens else system.token_text(token)

    for window_seconds, number, row in run.attempts:
        for index, done in enumerate(row.work.passes):
            yield {
                "window_start": window_seconds,
                "attempt": number,
                "round": index,
                "proposal": done.proposal,
                "proposal_text": [shown(token, row) for token in done.proposal],
                "accepted": done.n_accepted,
                "target_token": done.own_token,
                "target_text": None if done.own_token is None else shown(done.own_token, row),
                "draft_seconds": done.draft_seconds,
                "verify_seconds": done.verify_seconds,
            }


def _options_for(item: Item, options: DecodeOptions) -> DecodeOptions:
    language = options.language or item.language
    clip = item.clip or options.clip_timestamps
    return replace(options, language=language, clip_timestamps=clip)
