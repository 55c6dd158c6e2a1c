"""Running every recording plain, with each draft, and through the baseline, one after the other."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from time import perf_counter
from typing import Any

from whisper_spec.audio.channels import read_mono
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.backends.hardware import computing
from whisper_spec.errors import AudioError, WhisperSpecError
from whisper_spec.evaluation.baseline import TransformersBaseline
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.exactness import first_difference
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Window

_WARM_UP_SECONDS = 10


@dataclass
class Outcome:
    """One recording through one contestant."""

    text: str
    language: str | None
    audio_seconds: float
    seconds: float
    first_segment_seconds: float | None = None
    stats: Stats | None = None
    checked_tokens: int = 0  # drafted in the run that was compared with plain decoding
    difference: dict[str, Any] | None = None


@dataclass(eq=False)
class Contestant:
    draft: str | None  # as given; None for plain decoding and the baseline
    load_seconds: float
    outcomes: dict[Item, Outcome] = field(default_factory=dict)


def _options_for(item: Item, options: DecodeOptions) -> DecodeOptions:
    return replace(
        options, language=options.language or item.language, clip_timestamps=item.clip or options.clip_timestamps
    )


def _run(engine: Engine, item: Item, options: DecodeOptions) -> tuple[Outcome, list[Window]]:
    started, first_segment = perf_counter(), None
    for update in engine.run([item.audio], options, eager=True, trace=True):
        if update.segments and first_segment is None:
            first_segment = perf_counter() - started
    seconds, job = perf_counter() - started, update.recording
    if job.error:
        raise job.error
    transcript = job.transcript()
    heard = options.seconds_in_clips(transcript.duration)
    if item.clip and not heard:
        raise AudioError(f"{item.name}: its start is past its end, at {transcript.duration:.1f} s.")
    return Outcome(
        transcript.text, transcript.language, heard, seconds, first_segment, transcript.stats
    ), job.trace or []


class Evaluation:
    def __init__(
        self, model_options: ModelOptions, options: DecodeOptions, drafts: Sequence[str], baseline: bool
    ) -> None:
        self.options = options
        self.failures: dict[Item, str] = {}
        started = perf_counter()
        plain_engine = Engine.load(replace(model_options, draft=None), options)
        self.models, self.plain = plain_engine.models, Contestant(None, perf_counter() - started)
        self._engines = {self.plain: plain_engine}
        self.runs = [self._add_draft(name) for name in dict.fromkeys(drafts)]
        self.baseline: Contestant | None = None
        if baseline:
            started = perf_counter()
            self._transformers = TransformersBaseline(self.models.checkpoint.folder, self.models.backend.device)
            self.baseline = Contestant(None, perf_counter() - started)

    def _add_draft(self, name: str) -> Contestant:
        started, no_model = perf_counter(), name.lower() == "none"
        if no_model and not self.options.draft_text:
            return self.plain
        models = self.models if no_model else self.models.with_draft(name)
        models.draft_for((*self.options.languages, "en")[0], self.options.task)
        contestant = Contestant("text" if no_model else name, self.plain.load_seconds + perf_counter() - started)
        self._engines[contestant] = Engine(models)
        return contestant

    def measure(self, items: Sequence[Item], on_item: Callable[[], None] = lambda: None) -> None:
        warm = False
        for turn, item in enumerate(items):
            try:
                options = _options_for(item, self.options)
                if not warm:
                    start = options.clips[0][0]
                    self._measure(item, replace(options, clip_timestamps=(start, start + _WARM_UP_SECONDS)), 0)
                    warm = True
                for contestant, outcome in self._measure(item, options, turn).items():
                    contestant.outcomes[item] = outcome
            except WhisperSpecError as error:
                self.failures[item] = str(error)
            on_item()

    def _measure(self, item: Item, options: DecodeOptions, turn: int) -> dict[Contestant, Outcome]:
        """Who goes first changes with each turn, so that no contestant always finds the file cached."""
        order = list(self._engines)
        order = order[turn % len(order) :] + order[: turn % len(order)]
        plain_options = replace(options, speculate="never")
        runs = {c: _run(self._engines[c], item, plain_options if c is self.plain else options) for c in order}
        outcomes = {contestant: outcome for contestant, (outcome, _) in runs.items()}
        for contestant in (c for c in order if c is not self.plain):
            checked, trace = runs[contestant]
            if options.speculate != "always":  # it may not have drafted, and then the check would prove nothing
                checked, trace = _run(self._engines[contestant], item, replace(options, speculate="always"))
            outcomes[contestant].checked_tokens = checked.stats.drafted if checked.stats else 0
            outcomes[contestant].difference = first_difference(runs[self.plain][1], trace, self.models)
        if self.baseline:
            outcomes[self.baseline] = self._run_baseline(item, options, outcomes[self.plain])
        return outcomes

    def _run_baseline(self, item: Item, options: DecodeOptions, plain: Outcome) -> Outcome:
        started = perf_counter()
        with open_audio(item.audio, track=options.audio_track) as reader:
            samples = read_mono(reader.blocks())
        clips = [samples[round(a * SAMPLE_RATE) : round(min(b * SAMPLE_RATE, len(samples)))] for a, b in options.clips]
        language = options.languages[0] if len(options.languages) == 1 else None
        with computing(self.models.threads):
            text = " ".join(
                self._transformers(clip, language, options.task, options.timestamps) for clip in clips if len(clip)
            )
        return Outcome(text, plain.language, plain.audio_seconds, perf_counter() - started)
