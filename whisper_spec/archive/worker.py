"""Transcribing a job's inputs in this process."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.record import Record
from whisper_spec.archive.stored import FileJournal
from whisper_spec.audio.source import Audio
from whisper_spec.errors import FileError, OptionError, warn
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
            yield from self._run_unlocked(inputs, held, on_progress)
            if not held:
                return
            if held[0] != announced:
                announced = held[0]
                warn(f"Waiting for the run that holds {held[0].source}.")
            time.sleep(_RETRY_SECONDS)
            inputs = held

    def _run_unlocked(
        self, inputs: list[Input], held: list[Input], on_progress: Callable[[Recording], None]
    ) -> Iterator[Outcome]:
        """Runs the inputs that no other run holds, and adds the rest to `held`."""
        claimed: deque[Record] = deque()
        skipped: deque[Outcome] = deque()

        def audios() -> Iterator[Audio | Resumable]:
            """An input is claimed only when the batch has room for it, which is how two runs share a folder."""
            for given in inputs:
                match self._claim(given):
                    case None:
                        held.append(given)
                    case Outcome() as outcome:
                        skipped.append(outcome)
                    case Record() as record:
                        claimed.append(record)
                        yield self._audio(record)

        try:
            for recording, _, done in self._engine.run(audios(), self._plan.options):
                on_progress(recording)
                if done:
                    outcome = _finish(claimed[0], recording)
                    claimed.popleft().unlock()
                    yield outcome
            yield from skipped
        finally:
            for record in claimed:
                record.unlock()

    def _claim(self, given: Input) -> Record | Outcome | None:
        """None if another run holds it."""
        try:
            record = Record(self._plan, given)
            if not record.try_lock():
                return None
        except FileError as error:
            return Outcome(given, "failed", str(error))
        try:
            if record.missing_formats():
                _ = record.input_digest  # now, so that a change while it is read shows next time
                return record
            is_new = record.was_written_by_this_run
            outcome = Outcome(given, "transcribed" if is_new else "already done", notices=record.notices)
        except FileError as error:
            outcome = Outcome(given, "failed", str(error))
        record.unlock()
        return outcome

    def _audio(self, record: Record) -> Audio | Resumable:
        if not record.input_digest:  # a pipe cannot be resumed
            return record.given.source
        stats = self._engine.new_stats(self._plan.options)
        device_type, _, _ = stats.device.partition(":")
        ran_as = [stats.precision, device_type]
        journal = FileJournal(record.journal_path, self._plan, record.given, record.input_digest, stats.model, ran_as)
        return Resumable(record.given.source, journal)


def _finish(record: Record, recording: Recording) -> Outcome:
    if recording.error:
        return Outcome(record.given, "failed", str(recording.error))
    transcript = recording.transcript()
    try:
        record.write(transcript, list(dict.fromkeys(recording.source.notices)))
    except FileError as error:
        return Outcome(record.given, "failed", str(error))
    except OptionError as error:  # a format that needs speakers, of a recording that turned out to have none
        return Outcome(record.given, "failed", f"{recording.name}: {error}")
    opening = replace(transcript, segments=transcript.segments[:1])
    return Outcome(record.given, "transcribed", transcript=opening, notices=record.notices)
