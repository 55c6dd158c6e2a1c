"""Skipping the inputs that need no model: those that are done, and those that cannot be."""

from contextlib import suppress

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.record import Record
from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError, FileError


def skip_finished(plan: Plan, given: Input) -> Outcome | None:
    """The outcome of an input that is done or unreadable. None if there is work to do."""
    try:
        record = Record(plan, given)
        if record.missing_formats():
            check_audio(given.source, track=plan.options.audio_track)
            return None
    except (AudioError, FileError) as error:
        return Outcome(given, "failed", str(error))
    with suppress(FileError):
        if record.stamp_changed and record.try_lock():  # note its new times, or every run would read it whole
            try:
                record.mark_done()
            finally:
                record.unlock()
    return Outcome(given, "already done")
