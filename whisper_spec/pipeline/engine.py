"""Loaded models, and runs over them. The API and every command sit on this."""

from collections import defaultdict, deque
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from whisper_spec.audio.arrays import check_sample_rate
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import Audio, name_of
from whisper_spec.backends.hardware import computing
from whisper_spec.backends.interface import BatchShape
from whisper_spec.checkpoints.disk_cache import stamps
from whisper_spec.diarization.tracks import TrackFinder
from whisper_spec.diarization.voices import Voice, check_voices, read_voice, voice_files
from whisper_spec.drafts.chain import draft_kinds
from whisper_spec.drafts.model_pair import ModelPair
from whisper_spec.drafts.text import read_draft_lines
from whisper_spec.errors import AudioError, FileError, OptionError, warn
from whisper_spec.families.glossary import read_glossary
from whisper_spec.options import DecodeOptions, ModelOptions, StrPath
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language import vote_weight
from whisper_spec.pipeline.live_recording import LiveRecording
from whisper_spec.pipeline.live_source import LiveSource
from whisper_spec.pipeline.recording import Recording, Update
from whisper_spec.pipeline.resuming import Resumable
from whisper_spec.pipeline.scheduler import Scheduler
from whisper_spec.pipeline.source import FileSource, Reading
from whisper_spec.pipeline.speakers import diarized, with_given_turns
from whisper_spec.speculation.length import MAX_PROPOSAL
from whisper_spec.transcript.replacement_list import read_replacements
from whisper_spec.transcript.rttm import TurnsFile
from whisper_spec.transcript.stats import Stats
from whisper_spec.window import Request

_READ_AHEAD = 4  # windows
_UNTIMED_PAUSE_SECONDS = 1.0  # ends a window of a model with no timestamps, which might put words on its wrong side
_MAX_OPEN_RECORDINGS = 64  # bounds the open files, and the work that an interruption can lose


class Engine:
    def __init__(self, models: ModelPair) -> None:
        self.models = models
        self._idle_batches: dict[BatchShape, Batch] = {}  # the last run's, with its buffers paged in
        self._voices: dict[Hashable, Voice] = {}  # by file, for as long as it is unchanged

    @classmethod
    def load(cls, model_options: ModelOptions, options: DecodeOptions) -> "Engine":
        """Refuses what it can of `options` before the models load."""
        read_glossary(options)
        read_replacements(options.replace)
        read_draft_lines(options)
        if options.voices:
            voice_files(options.voices)
        return cls(ModelPair(model_options, options))

    def run(
        self,
        audios: Iterable[Audio | Resumable],
        options: DecodeOptions,
        sample_rate: int | None = None,
        *,
        eager: bool = False,
        trace: bool = False,
        keep_encodings: bool = False,
    ) -> Generator[Update, None, None]:
        """Checks the options at once. Updates come for one recording after another, in order.
        `eager` decodes the first window alone, for a caller that shows text as it comes, and may leave after it.
        `trace` keeps every window, with its attempts, on its recording, and `keep_encodings` its encoder output."""
        request = replace(self.prepare(options), keeps_encodings=keep_encodings)
        ahead = 1 if eager else _READ_AHEAD
        reading = Reading(sample_rate, ahead if self.models.threads > 1 else 0)
        recordings = (self.open(audio, request, reading, trace) for audio in audios)
        return self._run_in_order(recordings, self._batch_shape(options), eager)

    def prepare(self, options: DecodeOptions, *, warns: bool = True) -> Request:
        """Raises if the model cannot do what `options` ask. Without `warns`, the caller tells of a cut prompt."""
        family = self.models.family
        family.check_options(options)
        uses_word_times = options.labels_speakers or options.hallucination_silence_threshold is not None
        if uses_word_times or options.word_timestamps == "auto":
            options = replace(options, word_timestamps=family.has_times)
        options = replace(options, max_speech=min(options.max_speech, family.max_window_seconds))
        self.models.backend.check_options(options)
        if options.diarize:
            self.models.speaker_models.load()
        draft_inputs: dict[type, Any] = {kind: kind.prepare(options, family) for kind in draft_kinds()}
        context = later_context = family.context(options)
        if options.initial_prompt and not options.carry_initial_prompt:
            later_context = family.context(replace(options, initial_prompt=None))
        has_draft = bool(self.models.named_draft or self.models.user_draft)
        for message in (context.warning, *options.unused_warnings(has_draft)):
            if message and warns:
                warn(message)
        return Request(
            options,
            self._padding(options),
            context.tokens,
            draft_inputs,
            later_context.tokens,
            read_replacements(options.replace),
            prompt_warning=context.warning,
            turns_file=TurnsFile(options.speaker_turns) if options.speaker_turns else None,
            voices=self._known_voices(options.voices) if options.voices else [],
        )

    def detect_language(self, audio: Audio, options: DecodeOptions, sample_rate: int | None) -> dict[str, float]:
        """By the vote that a transcription holds, likeliest first. It reads no further than that needs.
        One language in `options` is a default for transcribing, and no limit here; several are."""
        limit = options.language if len(options.languages) > 1 else None
        options = replace(options, language=limit, multilingual=False, condition_on_previous_text=False, batch_size=1)
        options = options.without_speakers()
        recording = self.open(audio, self.prepare(options), Reading(sample_rate))
        batch = self.new_batch(options)
        seconds: dict[str, float] = defaultdict(float)
        with closing(recording.source):
            while not recording.vote.released and (window := recording.next_window()) and window.language is None:
                with computing(self.models.threads):
                    batch.detect(window)
                recording.vote.cast(window)
                weight = vote_weight(window)
                for language, share in window.detection.language_shares.items():
                    seconds[language] += weight * share
        if recording.error:
            raise recording.error
        total = sum(seconds.values())
        if not total:
            raise AudioError(f"{recording.name}: there is no speech to tell a language by.")
        return {language: seconds[language] / total for language in sorted(seconds, key=lambda code: -seconds[code])}

    def open(self, audio: Audio | Resumable, request: Request, reading: Reading, trace: bool = False) -> Recording:
        journal = None
        if isinstance(audio, Resumable):
            audio, journal = audio
        name, options = name_of(audio), request.options
        finder = TrackFinder(self.models.speaker_models) if options.diarize else None
        if options.timestamps and not self.models.family.has_times:
            options = replace(options, min_silence=options.min_silence or _UNTIMED_PAUSE_SECONDS)
        source = FileSource(audio, options, reading, self._joins_utterances(options), finder)
        recording = Recording(name, source, request, self.new_stats(options), journal)
        recording.trace = [] if trace else None
        detokenize = self.models.family.detokenize
        if finder:
            recording.speaker_stage = partial(diarized, finder, options.speaker_range, request.voices, detokenize)
        elif request.turns_file:
            try:
                recording.speaker_stage = partial(with_given_turns, request.turns_file.turns_for(name), detokenize)
            except (FileError, OptionError) as error:  # the other recordings may be in the file of turns
                recording.fail(error)
        return recording

    def open_live(self, request: Request, sample_rate: int | None) -> LiveRecording:
        """`request` is of `DecodeOptions.for_live`."""
        check_sample_rate(sample_rate)
        request.replacements.refuse_doubts()
        source = LiveSource(request.options, round(sample_rate or SAMPLE_RATE))
        return LiveRecording(source, request, self.new_stats(request.options), self.new_stats(request.options))

    def new_stats(self, options: DecodeOptions) -> Stats:
        backend = self.models.backend
        return Stats(
            model=self.models.target.label,
            device=str(backend.device),
            precision=backend.precision,
            backend=self.models.backend_name,
            padding=self._padding(options),
            prune=self.models.prune,
        )

    def new_batch(self, options: DecodeOptions) -> Batch:
        return Batch(self.models, self._batch_shape(options))

    def _known_voices(self, folder: StrPath) -> list[Voice]:
        voices = []
        for path, name in voice_files(folder).items():
            key = (path.absolute(), *stamps([path]))
            if key not in self._voices:
                self._voices[key] = read_voice(path, name, self.models.speaker_models)
            voices.append(self._voices[key]._replace(name=name))
        check_voices(voices)
        return voices

    def _joins_utterances(self, options: DecodeOptions) -> bool:
        """Short ones may share a window only if word times can split its text again."""
        needs_each_pause = options.pause is not None or options.split_channels or options.multilingual
        has_whole_windows = options.max_speech == DecodeOptions.max_speech
        return self.models.family.has_times and options.vad and has_whole_windows and not needs_each_pause

    def _padding(self, options: DecodeOptions) -> str:
        models = self.models
        if options.padding == "auto":
            return models.family.checked_padding if models.backend_name == "kernels" else "full"
        if options.padding != "full" and not models.backend.can_skip_padding:
            raise OptionError(
                f"--padding {options.padding} needs our own network, without CUDA graphs. Use --padding full."
            )
        return options.padding

    def _batch_shape(self, options: DecodeOptions) -> BatchShape:
        family = self.models.family
        n_rows = options.batch_size or (4 if self.models.backend.device.type == "cpu" else 16)
        return BatchShape(
            n_rows=min(n_rows, self.models.backend.max_batch_size or n_rows),
            max_length=family.max_length,
            max_prompt=family.max_prompt,
            max_proposal=min(max(options.draft_length or 0, MAX_PROPOSAL), family.max_length - 1),
            attention_window=options.draft_window,
            suppression=options.suppression,
            n_beams=options.beam_size or 1,  # whatever the temperature, which a server's request may change
            padding=self._padding(options),
        )

    def _run_in_order(
        self, recordings: Iterator[Recording], shape: BatchShape, eager: bool
    ) -> Generator[Update, None, None]:
        # This run takes the idle batch, so a run in another thread makes its own. A batch of another shape is freed.
        batch = self._idle_batches.pop(shape, None) or Batch(self.models, shape)
        self._idle_batches = {}
        unreported: deque[Recording] = deque()

        def open_another() -> Recording | None:
            recording = next(recordings, None) if len(unreported) < _MAX_OPEN_RECORDINGS else None
            if recording:
                unreported.append(recording)
            return recording

        scheduler = Scheduler(batch, open_another, first_rows=1 if eager else None)
        try:
            while scheduler.step() or unreported:
                while unreported:
                    update = unreported[0].update()
                    if update.done:
                        scheduler.drop(unreported.popleft())
                    yield update
                    if not update.done:
                        break
        finally:
            for recording in unreported:
                scheduler.drop(recording)
        self._idle_batches = {batch.shape: batch}  # a smaller one, if memory ran out
