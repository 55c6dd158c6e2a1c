"""Running every recording through every contestant, in turns."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from whisper_spec.errors import WhisperSpecError
from whisper_spec.evaluation.contestants import Baseline, Contestant, Contestants
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.evaluation.outcome import Outcome
from whisper_spec.evaluation.trials import run_baseline, run_contestant
from whisper_spec.options import DecodeOptions
from whisper_spec.system.warning_capture import collecting_warnings
from whisper_spec.window import Window

_WARM_UP_SECONDS = 10


class Evaluation:
    def __init__(self, contestants: Contestants, options: DecodeOptions, repeats: int = 1) -> None:
        self.contestants = contestants
        self.options = options
        self.repeats = repeats
        self.models = contestants.plain.engine.models
        self.outcomes: dict[Contestant | Baseline, dict[Item, Outcome]] = defaultdict(dict)
        self.failures: dict[Item, str] = {}
        self.warnings: list[str] = []
        self._order = list(dict.fromkeys([contestants.plain, *contestants.runs]))

    def measure(self, items: Sequence[Item], on_item: Callable[[], None] = lambda: None) -> None:
        """A recording that fails for one contestant counts for none, so that all are timed on the same audio."""
        is_warm = False
        for number, item in enumerate(items):
            try:
                options = _options_for(item, self.options)
                if not is_warm:
                    self._warm_up(item, options)
                    is_warm = True
                with collecting_warnings(self.warnings):
                    outcomes = self._measure_item(item, options, number)
                for contestant, outcome in outcomes.items():
                    self.outcomes[contestant][item] = outcome
            except WhisperSpecError as error:
                self.failures[item] = str(error)
            on_item()

    def _warm_up(self, item: Item, options: DecodeOptions) -> None:
        start_seconds, _ = options.clips[0]
        opening = replace(options, clip_timestamps=(start_seconds, start_seconds + _WARM_UP_SECONDS))
        self._take_turn(item, opening, turn=0, check_exactness=True)

    def _measure_item(self, item: Item, options: DecodeOptions, number: int) -> dict[Contestant | Baseline, Outcome]:
        """Repeats are interleaved, so that a slow spell of the machine falls on every contestant alike."""
        outcomes = self._take_turn(item, options, number, check_exactness=True)
        for repeat in range(1, self.repeats):
            again = self._take_turn(item, options, number + repeat, check_exactness=False)
            for contestant, outcome in again.items():
                outcomes[contestant].trials += outcome.trials
        return outcomes

    def _take_turn(
        self, item: Item, options: DecodeOptions, turn: int, check_exactness: bool
    ) -> dict[Contestant | Baseline, Outcome]:
        """Who goes first changes with each turn, so that no contestant always finds the file cached."""
        first = turn % len(self._order)
        order = self._order[first:] + self._order[:first]
        outcomes: dict[Contestant | Baseline, Outcome] = {}
        windows = {}
        for contestant in order:
            trial, windows[contestant] = run_contestant(contestant, item, options)
            outcomes[contestant] = Outcome([trial])

        plain = self.contestants.plain
        for contestant in order:
            if check_exactness and contestant.is_lossless and contestant is not plain:
                self._check(contestant, item, options, outcomes[contestant], windows[contestant], windows[plain])

        if baseline := self.contestants.baseline:
            trial = run_baseline(baseline, item, options, self.models.threads)
            outcomes[baseline] = Outcome([trial])
        return outcomes

    def _check(
        self,
        contestant: Contestant,
        item: Item,
        options: DecodeOptions,
        outcome: Outcome,
        windows: list[Window],
        plain_windows: list[Window],
    ) -> None:
        """Notes on `outcome` whether the tokens are plain decoding's."""
        trial = outcome.first
        if options.speculate != "always":  # it may not have drafted, and then the check would prove nothing
            trial, windows = run_contestant(contestant, item, replace(options, speculate="always"))
        outcome.checked_tokens = trial.stats.drafted if trial.stats else 0
        outcome.difference = first_difference(plain_windows, windows, self.models)


def _options_for(item: Item, options: DecodeOptions) -> DecodeOptions:
    language = options.language or item.language
    clip = item.clip or options.clip_timestamps
    return replace(options, language=language, clip_timestamps=clip)
