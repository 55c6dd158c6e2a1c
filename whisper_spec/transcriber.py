"""The Python API."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from whisper_spec.alignment.run import run_alignment
from whisper_spec.audio.source import Audio, check_audio
from whisper_spec.errors import OptionError, WhisperSpecError
from whisper_spec.options import StrPath, split_options
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.live_session import LiveSession
from whisper_spec.pipeline.recording import Update
from whisper_spec.speculation.user_draft import UserDraft
from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.transcript import Transcript


class Transcriber:
    """Loaded models, for any number of recordings.

    Every flag of `whisper-spec transcribe` is a keyword of the same name. A decoding option given here is the
    default for each call. `draft` may also be a `Draft` of your own.
    `audio` is a path, bytes, a binary file, or an array or tensor at `sample_rate`,
    which is 16,000 unless given.
    """

    def __init__(
        self,
        model: StrPath = "auto",
        draft: StrPath | UserDraft | None = "auto",
        speculate: str = "auto",
        device: str = "auto",
        precision: str = "auto",
        threads: int | None = None,
        backend: str = "auto",
        **options: Any,
    ) -> None:
        given = {"model": model, "draft": draft, "speculate": speculate, "precision": precision, "threads": threads}
        model_options, self._defaults = split_options(given | {"device": str(device), "backend": backend} | options)
        self._engine = Engine.load(model_options, self._defaults)

    @property
    def device(self) -> str:
        return str(self._engine.models.backend.device)

    @property
    def precision(self) -> str:
        return self._engine.models.backend.precision

    @property
    def languages(self) -> tuple[str, ...]:
        """The codes of all that the model can write."""
        return tuple(self._engine.models.family.languages)

    def detokenize(self, tokens: Iterable[int]) -> str:
        """The text of token ids, such as a segment's."""
        return self._engine.models.family.detokenize(tokens)

    def transcribe(self, audio: Audio, *, sample_rate: int | None = None, **options: Any) -> Transcript:
        (result,) = self.transcribe_many([audio], sample_rate=sample_rate, **options)
        if isinstance(result, WhisperSpecError):
            raise result
        return result

    def stream(self, audio: Audio, *, sample_rate: int | None = None, **options: Any) -> Iterator[Segment]:
        """Each segment as soon as it is final. Leaving the loop stops the work."""
        chosen = self._defaults.changed(options)
        chosen.refuse_speakers("stream")
        return _segments(self._engine.run([audio], chosen, sample_rate, eager=True))

    def transcribe_many(
        self, audios: Iterable[Audio], *, sample_rate: int | None = None, **options: Any
    ) -> Iterator[Transcript | WhisperSpecError]:
        """One result a recording, in order, with batches shared between them.
        A recording that fails gives its error in place of a transcript, and the rest go on."""
        if isinstance(audios, str | bytes | os.PathLike):
            raise OptionError("transcribe_many takes a list of recordings. For one, use transcribe.")
        updates = self._engine.run(audios, self._defaults.changed(options), sample_rate)
        return (update.recording.error or update.recording.transcript() for update in updates if update.done)

    def align(self, audio: Audio, text: str, *, sample_rate: int | None = None, **options: Any) -> Transcript:
        """Times `text` against the recording: one `Word` for each of its words, as it is written. Speech that the
        text lacks, and text that is not spoken, are in the transcript's `warnings`."""
        transcript, _ = run_alignment(self._engine, audio, text, self._defaults.changed(options), sample_rate)
        return transcript

    def detect_language(self, audio: Audio, *, sample_rate: int | None = None, **options: Any) -> dict[str, float]:
        """Every language's probability by its code, likeliest first, from the first half minute of speech."""
        return self._engine.detect_language(audio, self._defaults.changed(options), sample_rate)

    def live(self, *, sample_rate: int | None = None, partials: bool = True, **options: Any) -> LiveSession:
        """A session for sound that is still coming in. Its final text is that of `transcribe(audio, pause=0.5)`,
        where the language is given. Without `partials` it gives only that, for a fraction of the work."""
        live_options = self._defaults.changed(options).for_live()
        recording = self._engine.open_live(self._engine.prepare(live_options), sample_rate)
        return LiveSession(recording, self._engine.new_batch(live_options), partials)


def _segments(updates: Iterator[Update]) -> Iterator[Segment]:
    for update in updates:
        yield from update.segments
        if update.done and update.recording.error:
            raise update.recording.error


def transcribe(audio: Audio, *, sample_rate: int | None = None, **options: Any) -> Transcript:
    """Loads the models and transcribes one recording. Takes every option of `Transcriber`."""
    _, decode_options = split_options(options)
    check_audio(audio, sample_rate, decode_options.audio_track)
    return Transcriber(**options).transcribe(audio, sample_rate=sample_rate)
