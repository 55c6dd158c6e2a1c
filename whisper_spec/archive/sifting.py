"""Settling the inputs that need no model: those that are done, and those that cannot be."""

from contextlib import suppress

from whisper_spec.archive.plan import Input, Outcome, Plan
from whisper_spec.archive.record import Record
from whisper_spec.audio.source import check_audio
from whisper_spec.errors import AudioError, FileError


def sift(plan: Plan, given: Input) -> Outcome | None:
    """None if there is work to do."""
    try:
        record = Record(plan, given)
        if record.missing():
            check_audio(given.source, track=plan.options.audio_track)
            return None
    except (AudioError, FileError) as error:
        return Outcome(given, "failed", str(error))
    with suppress(FileError):
        if record.has_moved and record.claim():  # note its new times, or every run would read it whole
            try:
                record.close_as_done()
            finally:
                record.release()
    return Outcome(given, "already done")
