"""The jobs that give a file's transcript, and the following of a file that they share with Compare."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from whisper_spec.alignment.run import run_alignment
from whisper_spec.errors import AudioError
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.transcript.spoken_lines import joined_lines, spoken_lines
from whisper_spec.transcript.typed_list import list_entries
from whisper_spec.web.downloads import download_stem
from whisper_spec.web.run import Run

Job = Callable[[DecodeOptions, Run], None]

MAX_SECONDS = 3 * 3600


def chosen_options(language: str, task: str, glossary: str | None) -> dict[str, Any]:
    """What a visitor has set in the page. The glossary is read as a file of it would be."""
    chosen: dict[str, Any] = {"language": language, "task": task}
    if glossary and glossary.strip():
        chosen["glossary"] = tuple(list_entries(glossary).values())
    return chosen


def new_run(job: Job, defaults: DecodeOptions, chosen: dict[str, Any], path: Path | None = None) -> Run:
    """The options are checked in the run, so that a wrong one is reported like any other failure."""
    return Run(lambda run: job(defaults.changed(chosen), run), path)


def transcribe(engine: Engine, path: Path, options: DecodeOptions, run: Run) -> None:
    options = replace(options, word_timestamps=True)
    with closing(engine.run([path], options, eager=True)) as updates:
        for recording, segments, _ in updates:
            report_progress(run, f"Transcribing {path.name}", recording)
            run.segments = run.segments + segments

    transcript = recording.transcript()
    summary = f"{path.name}: {transcript.duration:.1f} s of audio in {transcript.stats.seconds:.1f} s."
    summary += f" Language: {transcript.language}." if transcript.segments else " No speech was found."
    run.finish(transcript, download_stem(path.name, options.task), summary)


def align(engine: Engine, path: Path, script: str, options: DecodeOptions, run: Run) -> None:
    options = replace(options, task="transcribe")  # a script is in the language that is spoken
    script = joined_lines(spoken_lines(script), "\n")  # old subtitles may be pasted whole
    on_progress = partial(report_progress, run, f"Aligning {path.name}")
    transcript = run_alignment(engine, path, script, options, on_progress=on_progress)
    summary = f"{path.name}: the script is timed against {transcript.duration:.1f} s of audio."
    run.finish(transcript, download_stem(path.name, "align"), summary)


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
