"""faster-whisper as live tools use it: run again on the utterance so far. Our own cutter finds the pauses for it."""

from collections.abc import Iterable

from whisper_spec import LiveUpdate
from whisper_spec.audio.cutter import Cutter, cutting_for
from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.audio.features import Samples
from whisper_spec.options import DecodeOptions


class RerunSession:
    def __init__(self, model: str, threads: int) -> None:
        from faster_whisper import WhisperModel

        from apps.peers import convert
        from apps.peers.preparation import converted_folder
        from whisper_spec.checkpoints.catalog import parse_model_name
        from whisper_spec.checkpoints.checkpoint import Checkpoint

        checkpoint = Checkpoint(parse_model_name(model))
        folder = converted_folder(checkpoint, model)
        convert.to_ctranslate2(checkpoint, folder)
        self._model = WhisperModel(str(folder / "ctranslate2"), "cpu", compute_type="int8", cpu_threads=threads)
        self._cutter = Cutter(0, None, cutting_for(DecodeOptions().for_live()))

    def feed(self, samples: Samples) -> list[LiveUpdate]:
        """A call that gives a final gives no partial, which would hold it up."""
        finals = self._updates(self._cutter.feed(samples), final=True)
        return finals or self._updates(filter(None, [self._cutter.unfinished()]), final=False)

    def finish(self) -> list[LiveUpdate]:
        return self._updates(self._cutter.finish(), final=True)

    def _updates(self, excerpts: Iterable[Excerpt], final: bool) -> list[LiveUpdate]:
        updates = []
        for audio in excerpts:
            segments, _ = self._model.transcribe(
                audio.samples, "en", beam_size=1, temperature=0, without_timestamps=True
            )
            text = "".join(segment.text for segment in segments)
            updates.append(LiveUpdate(final, text, audio.speech_spans[0][0], audio.speech_spans[-1][1], 0))
        return updates
