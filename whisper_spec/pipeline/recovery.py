"""What to do when a batch fails, so that a failure costs one recording at most."""

import traceback
import warnings
from collections.abc import Callable, Mapping

from whisper_spec.errors import DraftError, ModelError, WhisperSpecWarning, first_line
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.recording import Recording
from whisper_spec.system.memory import is_out_of_memory
from whisper_spec.times import moment
from whisper_spec.window import Window


def failure_of(work: Callable[[], None]) -> Exception | None:
    try:
        work()
    except Warning:  # the caller's filter has made it an error
        raise
    except Exception as error:
        traceback.clear_frames(error.__traceback__)  # they hold the buffers
        return error
    return None


class Recovery:
    def __init__(self, batch: Batch) -> None:
        self._batch = batch
        self.suspects: set[Window] = set()  # they shared a batch that failed, so they now run one at a time

    def recover(self, error: Exception, in_batch: Mapping[Window, Recording]) -> Recording | None:
        """Empties the batch, whose windows can then start again: in a smaller batch, or alone. If they were already
        all of one recording, or a user's draft failed on one, it fails that recording and returns it."""
        if is_out_of_memory(error) and self._batch.size > 1:
            self._batch.shrink()
            message = f"Memory ran out. Going on with a batch of {self._batch.size}."
            warnings.warn(message, WhisperSpecWarning, stacklevel=2)
            return None
        self._batch.clear()
        for window, recording in in_batch.items():
            if isinstance(error, DraftError) and error.window is window:
                failure = DraftError(f"{recording.name}: {error}")
                failure.__cause__ = error.__cause__
                recording.fail(failure)
                return recording
        if len(set(in_batch.values())) > 1:
            self.suspects.update(in_batch)
            return None
        window, recording = next(iter(in_batch.items()))
        recording.fail(_model_error(recording, window, error))
        return recording


def _model_error(recording: Recording, window: Window, error: Exception) -> ModelError:
    if is_out_of_memory(error):
        cause = "memory ran out on one window. Free some, or use a smaller model"
    else:
        place = moment(window.audio.recording_start_seconds)
        cause = f"decoding failed near {place}: {type(error).__name__}: {first_line(error)}"
    failure = ModelError(f"{recording.name}: {cause}.")
    failure.__cause__ = error
    return failure
