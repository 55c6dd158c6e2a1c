"""The jobs that give a file's transcript, and the following of a file that they share with Compare."""

import logging
import re
import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import soundfile

from whisper_spec.alignment.run import run_alignment
from whisper_spec.alignment.script import Script, read_script
from whisper_spec.audio.channels import downmix
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.audio.source import open_audio
from whisper_spec.errors import AudioError, FileError, ModelError
from whisper_spec.languages import NAMES
from whisper_spec.options import DecodeOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.recording import Recording
from whisper_spec.system.atomic import write_text
from whisper_spec.times import player_clock
from whisper_spec.transcript.typed_list import list_entries
from whisper_spec.web.run import Run

Job = Callable[[DecodeOptions, Run], None]

MAX_SECONDS = 3 * 3600
_JSON_OPENING = re.compile(r'\s*(\[\s*)?\{\s*"')
_MAX_NAME_CHARACTERS = 55  # of up to four bytes each, in a file name of 255
_MARKS = {"transcribe": "", "translate": ".translation", "align": ".aligned"}

_log = logging.getLogger(__name__)


def chosen_options(language: str, task: str, glossary: str | None) -> dict[str, Any]:
    """What a visitor has set in the page. The glossary is read as a file of it would be."""
    chosen: dict[str, Any] = {"language": language, "task": task}
    if glossary and glossary.strip():
        chosen["glossary"] = tuple(list_entries(glossary).values())
    return chosen


def page_settings(language: str, task: str, glossary: str, draft: str, draft_length: int) -> dict[str, Any]:
    """All that a comparison depends on. A `draft_length` of 0 adapts."""
    return chosen_options(language, task, glossary) | {"draft": draft, "draft_length": draft_length or None}


def download_stem(recording_name: str, task: str) -> str:
    """Each kind of text has its own, so that one download does not overwrite another."""
    return recording_name[:_MAX_NAME_CHARACTERS] + _MARKS[task]


def new_run(job: Job, defaults: DecodeOptions, chosen: dict[str, Any], path: Path | None = None) -> Run:
    """The options are checked in the run, so that a wrong one is reported like any other failure."""
    return Run(lambda run: job(defaults.changed(chosen), run), path, dict(chosen))


def transcribe(engine: Engine, path: Path, options: DecodeOptions, run: Run) -> None:
    options = replace(options, word_timestamps="auto")
    is_translation = options.task == "translate"
    run.download_stem = download_stem(path.name, options.task)
    if options.diarize:
        _load_speaker_models(engine, run)
    with closing(engine.run([path], options, eager=True)) as updates:
        for recording, segments, _ in updates:
            report_progress(run, f"{'Translating' if is_translation else 'Transcribing'} {path.name}", recording)
            run.add(segments)

    transcript = recording.transcript()
    summary = f"{path.name}: {transcript.duration:.1f} s of audio in {transcript.stats.seconds:.1f} s."
    language = NAMES.get(str(transcript.language), "").title()
    if not transcript.segments:
        summary += " No speech was found."
    else:
        summary += f" A translation into English, from {language}." if is_translation else f" Language: {language}."
    run.finish(transcript, summary)


def _load_speaker_models(engine: Engine, run: Run) -> None:
    run.report("Loading the voice model.")
    try:
        engine.models.speaker_models.load()
    except ModelError as error:
        _log.error("%s", error)
        raise ModelError("This server cannot load its voice model. Turn Label speakers off, and try again.") from error


def align(engine: Engine, path: Path, pasted: str, options: DecodeOptions, run: Run) -> None:
    options = replace(options, task="transcribe")  # a script is in the language that is spoken
    script = _read_pasted(pasted)
    run.script = pasted
    run.download_stem = download_stem(path.name, "align")
    on_progress = partial(report_progress, run, f"Aligning {path.name}")
    transcript, run.gaps = run_alignment(
        engine, path, script.text, options, on_progress=on_progress, speakers=script.speakers, must_match=True
    )
    run.finish(transcript, f"{path.name}: the script is timed against {transcript.duration:.1f} s of audio.")


def _read_pasted(text: str) -> Script:
    """As the command line reads a file, which it knows for JSON by its name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "script.json" if _JSON_OPENING.match(text) else "script.txt")
        write_text(path, text.lstrip())
        try:
            return read_script(path)
        except FileError as error:
            raise FileError(str(error).replace(str(path), "The script")) from None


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
        message = f"{label}: {player_clock(position_seconds)} of {player_clock(total_seconds)}"
        run.report(message, position_seconds / total_seconds)
    else:
        run.report(f"{label}: {player_clock(position_seconds)}")


def write_playable_copy(path: Path, copy: Path, track: int | None) -> None:
    """FLAC, from the reader that the model hears through, so that the segments' times hold for it."""
    with open_audio(path, track=track) as reader, soundfile.SoundFile(copy, "w", SAMPLE_RATE, 1, format="FLAC") as flac:
        for block in downmix(reader.blocks()):
            flac.write(block.clip(-1, 1))
            if flac.frames > MAX_SECONDS * SAMPLE_RATE:
                break
