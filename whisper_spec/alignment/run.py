"""Aligning is one ordinary run of the pipeline, with word times and the script as its draft."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from whisper_spec.alignment.aligner import Gap, align_text
from whisper_spec.alignment.labels import find_speakers
from whisper_spec.alignment.script import Label, without_labels
from whisper_spec.audio.source import Audio
from whisper_spec.errors import FileError, OptionError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.transcript.stats import timed
from whisper_spec.transcript.transcript import Transcript


def run_alignment(
    engine: Engine,
    audio: Audio,
    text: str,
    options: DecodeOptions,
    sample_rate: int | None = None,
    on_progress: Callable[[Recording], None] | None = None,
    speakers: Sequence[Label] = (),
    must_match: bool = False,
) -> tuple[Transcript, list[Gap]]:
    """With `must_match`, a script of other speech is an error, and not only a warning."""
    if not isinstance(text, str):
        raise OptionError(f"text must be a string, not {type(text).__name__}. For a file, pass its contents.")
    if not text.strip():
        raise OptionError("The text has no words to align. Give the words that are spoken.")

    unlabelled = without_labels(text, speakers)
    as_the_model_writes = unlabelled.lower() if unlabelled.isupper() else unlabelled
    own_draft = as_the_model_writes.splitlines() if options.n_beams == 1 else None  # beams take no draft
    draft_text = options.draft_text or own_draft
    options = replace(options, word_timestamps=True, draft_text=draft_text)
    for recording, _, _ in engine.run([audio], options, sample_rate):
        if on_progress:
            on_progress(recording)
    if recording.error:
        raise recording.error

    with timed(recording.stats, "alignment_seconds"):
        heard = recording.unlabelled_transcript(warns_of_unused_replacements=False)  # the script gets them below
        text, said_by = find_speakers(text, speakers, heard)
        transcript, gaps, mismatch = align_text(text, heard, said_by)
    if mismatch and must_match:
        raise FileError(mismatch)
    recording.warnings.extend(transcript.warnings)
    if options.replace:
        transcript = transcript.replaced(options.replace)
    return recording.with_speakers(transcript), gaps
