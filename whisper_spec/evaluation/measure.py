"""Running every item through every contestant, in turns."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, BinaryIO

from whisper_spec.errors import DraftError, ModelError, WhisperSpecError
from whisper_spec.evaluation.contestants import Contestant, Contestants, Peer
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.rounds import Miss, count_misses, trace_lines
from whisper_spec.evaluation.speaker_scoring import SpeakerScore, score_transcript, within
from whisper_spec.evaluation.system import Run, Trial
from whisper_spec.options import DecodeOptions
from whisper_spec.system.progress import Progress
from whisper_spec.system.warning_capture import collecting_warnings
from whisper_spec.transcript.rttm import TurnsFile

_WARM_UP_SECONDS = 10

Entrant = Contestant | Peer


@dataclass
class Outcome:
    """One item through one contestant, in every repeat."""

    trials: list[Trial]
    checked_tokens: int = 0  # drafted in the run that was compared with plain decoding
    difference: dict[str, Any] | None = None
    misses: Counter[Miss] = field(default_factory=Counter)

    @property
    def first(self) -> Trial:
        """Text and counts are taken from this one: the repeats are there for the times."""
        return self.trials[0]


class Evaluation:
    def __init__(
        self, contestants: Contestants, options: DecodeOptions, repeats: int = 1, trace: BinaryIO | None = None
    ) -> None:
        self.contestants = contestants
        self.options = options
        self.repeats = repeats
        self.outcomes: dict[Entrant, dict[Item, Outcome]] = defaultdict(dict)
        self.failures: dict[Item, str] = {}
        self.warnings: list[str] = []
        self.speaker_scores: dict[Item, SpeakerScore] = {}
        self._trace = trace
        self._order = list(dict.fromkeys([contestants.plain, *contestants.runs]))

    def measure(self, items: Sequence[Item], progress: Progress) -> None:
        """An item that fails for one contestant counts for none, so that all are timed on the same input."""
        is_warm = False
        for number, item in enumerate(items):
            progress.advance("Evaluating", number, len(items), f"{number} of {len(items)} files")
            try:
                options = _options_for(item, self.options)
                if not is_warm:
                    self._warm_up(item, options)
                    is_warm = True
                with collecting_warnings(self.warnings):
                    outcomes = self._measure_item(item, options, number)
                for entrant, outcome in outcomes.items():
                    self.outcomes[entrant][item] = outcome
            except DraftError:  # a fault in the user's code is no fault of this item's, and spoils the measurement
                raise
            except WhisperSpecError as error:
                self.failures[item] = str(error)
        progress.advance("Evaluating", len(items), len(items), f"{len(items)} of {len(items)} files")

    def score_speakers(self, items: Sequence[Item], progress: Progress) -> None:
        """In a run of its own, so that the timed runs are as they would be without an RTTM."""
        items = [item for item in items if item.rttm and item not in self.failures]
        for number, item in enumerate(items, 1):
            progress.advance("Scoring speakers", number - 1, len(items), f"file {number} of {len(items)}")
            options = _options_for(item, self.options)
            try:
                reference = TurnsFile(str(item.rttm)).turns_for(str(item.audio))
                with collecting_warnings(self.warnings):
                    transcript = self.contestants.plain.system.speakers(item, options)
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

    def _measure_item(self, item: Item, options: DecodeOptions, number: int) -> dict[Entrant, Outcome]:
        """Repeats are interleaved, so that a slow spell of the machine falls on every contestant alike."""
        runs = self._take_turn(item, options, number)
        outcomes = {entrant: Outcome([run.trial]) for entrant, run in runs.items()}
        plain = self.contestants.plain
        for contestant in self._order:
            if contestant.is_lossless and contestant is not plain:
                self._check(contestant, item, options, outcomes[contestant], runs[contestant], runs[plain])
        for repeat in range(1, self.repeats):
            for entrant, run in self._take_turn(item, options, number + repeat).items():
                outcomes[entrant].trials.append(run.trial)
        for contestant in self._order:
            self._write_trace(contestant, item, runs[contestant])
        return outcomes

    def _take_turn(self, item: Item, options: DecodeOptions, turn: int) -> dict[Entrant, Run]:
        """Who goes first changes with each turn, so that no contestant always finds the file cached."""
        contestants = self.contestants
        first = turn % len(self._order)
        runs: dict[Entrant, Run] = {}
        for contestant in self._order[first:] + self._order[:first]:
            runs[contestant] = run_contestant(contestant, item, options)
        if contestants.ceiling:
            contestants.perfect_draft.learn(runs[contestants.plain].attempts)
            runs[contestants.ceiling] = run_contestant(contestants.ceiling, item, options)
        if contestants.baseline:
            runs[contestants.baseline] = Run(contestants.baseline.run(item, options))
        return runs

    def _check(
        self, contestant: Contestant, item: Item, options: DecodeOptions, outcome: Outcome, run: Run, plain: Run
    ) -> None:
        """Notes on `outcome` whether the tokens are plain decoding's, and where the draft missed."""
        if options.speculate != "always":  # it may not have drafted, and then the check would prove nothing
            run = run_contestant(contestant, item, replace(options, speculate="always"))
        outcome.checked_tokens = run.trial.stats.drafted if run.trial.stats else 0
        outcome.difference = contestant.system.first_difference(plain, run)
        outcome.misses = count_misses(run.attempts, contestant.system)

    def _write_trace(self, contestant: Contestant, item: Item, run: Run) -> None:
        if self._trace:
            origin = {"run": contestant.name, "file": item.name, "row": item.row}
            for line in trace_lines(run.attempts, contestant.system):
                self._trace.write(json.dumps(origin | line).encode() + b"\n")


def run_contestant(contestant: Contestant, item: Item, options: DecodeOptions) -> Run:
    return contestant.system.run(item, options.changed(contestant.changes))


def _options_for(item: Item, options: DecodeOptions) -> DecodeOptions:
    language = options.language or item.language
    clip = item.clip or options.clip_timestamps
    return replace(options, language=language, clip_timestamps=clip)
