"""Transcribing a job's inputs in this process."""

import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from whisper_spec.archive.journal import FileJournal
from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.record import Record
from whisper_spec.audio.source import Audio
from whisper_spec.errors import FileError, WhisperSpecWarning
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.pipeline.resuming import Resumable

_RETRY_SECONDS = 0.5


class Worker:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._engine = Engine.load(plan.model_options, plan.options)

    def run(self, inputs: list[Input], on_progress: Callable[[Recording], None] = lambda _: None) -> Iterator[Outcome]:
        """Inputs that another run holds are left to the end. By then they are done, or their holder has died."""
        announced = None
        while inputs:
            held: list[Input] = []
            yield from self._run_free(inputs, held, on_progress)
            if inputs := held:
                if held[0] != announced:
                    announced = held[0]
                    warnings.warn(f"Waiting for the run that holds {held[0].source}.", WhisperSpecWarning, stacklevel=2)
                time.sleep(_RETRY_SECONDS)

    def _run_free(
        self, inputs: list[Input], held: list[Input], on_progress: Callable[[Recording], None]
    ) -> Iterator[Outcome]:
        claimed: deque[Record] = deque()
        unneeded: deque[Outcome] = deque()

        def recordings() -> Iterator[Audio]:
            """An input is claimed only when the batch has room for it, which is how two runs share a folder."""
            for given in inputs:
                match self._claim(given):
                    case None:
                        held.append(given)
                    case Outcome() as outcome:
                        unneeded.append(outcome)
                    case Record() as record:
                        claimed.append(record)
                        yield self._recording(record)

        try:
            for recording, _, done in self._engine.run(recordings(), self._plan.options):
                on_progress(recording)
                if done:
                    outcome = _finish(claimed[0], recording)
                    claimed.popleft().release()
                    yield outcome
            yield from unneeded
        finally:
            for record in claimed:
                record.release()

    def _claim(self, given: Input) -> Record | Outcome | None:
        """None if another run holds it."""
        claimed = None
        try:
            if not (record := Record(self._plan, given)).claim():
                return None
            claimed = record
            if record.missing():
                _ = record.input_digest  # now, so that a change while it is read shows next time
                return record
            outcome = Outcome(given, "transcribed" if record.is_this_runs else "already done")
        except FileError as error:
            outcome = Outcome(given, "failed", str(error))
        if claimed:
            claimed.release()
        return outcome

    def _recording(self, record: Record) -> Audio:
        if not record.input_digest:
            return record.given.source
        stats = self._engine.new_stats()
        return Resumable(record.given.source, FileJournal(record, [stats.precision, stats.device.partition(":")[0]]))


def _finish(record: Record, recording: Recording) -> Outcome:
    if recording.error:
        return Outcome(record.given, "failed", str(recording.error))
    transcript = recording.transcript()
    try:
        record.write(transcript)
    except FileError as error:
        return Outcome(record.given, "failed", str(error))
    return Outcome(record.given, "transcribed", transcript=replace(transcript, segments=[]))
