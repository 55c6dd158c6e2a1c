"""The jobs that give a file's transcript, and the following of a file that they share with Compare."""

from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

from whisper_spec.alignment.run import run_alignment
from whisper_spec.errors import AudioError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.web.downloads import download_stem
from whisper_spec.web.run import Run, State

MAX_SECONDS = 3 * 3600


def chosen_options(defaults: DecodeOptions, language: str, task: str, glossary: str | None) -> DecodeOptions:
    """The demo's own options, with what a visitor has set in the page."""
    terms = (glossary or "").strip().splitlines()
    return defaults.changed({"language": language, "task": task, "glossary": terms or defaults.glossary})


def transcribe(engine: Engine, path: Path, options: DecodeOptions, run: Run) -> None:
    options = replace(options, word_timestamps=True)
    with closing(engine.run([path], options, eager=True)) as updates:
        for recording, segments, _ in updates:
            report_progress(run, f"Transcribing {path.name}", recording)
            run.segments = run.segments + segments

    transcript = recording.transcript()
    run.transcript = transcript
    run.download_stem = download_stem(path.name, options.task)
    summary = f"{path.name}: {transcript.duration:.1f} s of audio in {transcript.stats.seconds:.1f} s."
    summary += f" Language: {transcript.language}." if transcript.segments else " No speech was found."
    run.end(State.DONE, summary)


def align(engine: Engine, path: Path, options: DecodeOptions, script: str, run: Run) -> None:
    options = replace(options, task="transcribe")  # a script is in the language that is spoken
    on_progress = partial(report_progress, run, f"Aligning {path.name}")
    transcript = run_alignment(engine, path, script, options, on_progress=on_progress)
    run.transcript = transcript
    run.download_stem = download_stem(path.name, "align")
    run.end(State.DONE, f"{path.name}: the script is timed against {transcript.duration:.1f} s of audio.")


def report_progress(run: Run, label: str, recording: Recording) -> None:
    """Raises if the recording has failed or is too long, or the run has been stopped."""
    if recording.error:
        raise recording.error
    position_seconds = recording.assembler.position_seconds
    total_seconds = recording.source.declared_seconds
    if max(total_seconds or 0, position_seconds) > MAX_SECONDS:
        raise AudioError(f"The demo takes up to {MAX_SECONDS // 3600} hours. Use the command line for more.")
    if total_seconds:
        position_seconds = min(position_seconds, total_seconds)
        message = f"{label}: {minutes(position_seconds)} of {minutes(total_seconds)}"
        run.report(message, position_seconds / total_seconds)
    else:
        run.report(f"{label}: {minutes(position_seconds)}")


def minutes(seconds: float) -> str:
    """As a player shows a time: `1:05`."""
    whole_minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{whole_minutes}:{whole_seconds:02}"
