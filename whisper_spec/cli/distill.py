"""`whisper-spec distill`."""

import os
import shlex
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whisper_spec.cli.flags import Command, flags_of
from whisper_spec.cli.inputs import find_inputs
from whisper_spec.cli.output import aligned, report_error, write_output
from whisper_spec.errors import OptionError, WhisperSpecWarning
from whisper_spec.options import DecodeOptions, DistillOptions, ModelOptions, split_options

if TYPE_CHECKING:
    from whisper_spec.distillation.job import Outcome
    from whisper_spec.distillation.trial import Score

_UNUSED_FLAGS = (
    "draft",
    "speculate",
    "draft_text",
    "draft_window",
    "draft_length",
    "word_timestamps",
    "clip_timestamps",
    "temperature",
    "beam_size",
    "patience",
    "replace",
)
_LINES_A_STAGE = 5


class _Progress:
    """On standard error: a line that is redrawn on a terminal, and else a few lines for each stage."""

    def __init__(self) -> None:
        self.n_skipped = 0
        self._is_terminal = sys.stderr.isatty()
        self._shown: tuple[str, int] | None = None
        self._drawn = ""

    def advance(self, stage: str, done: float, total: float) -> None:
        percent = int(100 * done / total)
        mark = (stage, percent if self._is_terminal else percent * _LINES_A_STAGE // 100)
        if mark == self._shown:
            return
        self._shown = mark
        line = f"{stage}: {percent}%"
        if self._is_terminal:
            self.clear()
            self._drawn = line
        print(line, end="\r" if self._is_terminal else "\n", file=sys.stderr, flush=True)

    def say(self, line: str) -> None:
        self.clear()
        print(line, file=sys.stderr, flush=True)

    def skip(self, error: Exception) -> None:
        self.clear()
        report_error(error)
        self.n_skipped += 1

    def clear(self) -> None:
        if self._drawn:
            print(" " * len(self._drawn), end="\r", file=sys.stderr, flush=True)
        self._drawn = ""


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
@click.option("--output-dir", "-o", type=Path, required=True, metavar="FOLDER", help="Write the draft here.")
@flags_of(DistillOptions, ModelOptions, DecodeOptions, without=_UNUSED_FLAGS)
def distill(files: tuple[str, ...], output_dir: Path, **given: Any) -> int:
    """Train a draft on your own recordings, which the model labels. Then use it with --draft FOLDER.

    Give the model and the decoding options that you transcribe with. Running it again goes on where it stopped."""
    from whisper_spec.distillation.output_folder import check_is_ours, check_name_is_free

    options = DistillOptions(**{name: given.pop(name) for name in DistillOptions.specs()})
    model_options, decode_options = split_options(given)
    if "-" in files:
        raise OptionError("distill cannot read standard input. Name files or folders.")
    if missing := [file for file in files if not os.path.exists(file)]:  # noqa: PTH110 (to Path, "" is here)
        raise OptionError(f"There is no file or folder {shlex.quote(missing[0])}. Check the path.")
    sources = [str(found.source) for found in find_inputs(files)]
    check_is_ours(output_dir)
    check_name_is_free(output_dir)
    if Path(model_options.model).resolve() == output_dir.resolve():
        raise OptionError(f"{output_dir} is the model and would be overwritten. Give -o another folder.")

    from whisper_spec.distillation import job

    progress = _Progress()
    try:
        outcome = job.distill(sources, output_dir, model_options, decode_options, options, progress)
    finally:
        progress.clear()
    _report(outcome, output_dir, str(model_options.model))
    return int(progress.n_skipped > 0)


def _report(outcome: "Outcome", output_dir: Path, model: str) -> None:
    rows = [["On held-back audio", "Tokens a pass", "Decoding", "End to end"]]
    for candidate in outcome.candidates:
        rows.append(_row(f"{candidate.kind}, before", candidate.before))
        rows.append(_row(f"{candidate.kind}, after", candidate.after))
    kept = outcome.kept
    flags = shlex.join(["--model", model, "--draft", str(output_dir)])
    write_output(f"{aligned(rows, str.rjust)}\nWrote the {kept.kind} draft. Use it with {flags}\n")

    if not kept.is_trained:
        message = f"Training saved no passes, so {output_dir} holds the draft that it started from. Give more audio."
        warnings.warn(message, WhisperSpecWarning, stacklevel=2)
    elif kept.after.speedup < 1:
        message = "On this machine and with these options, plain decoding was faster than the draft."
        warnings.warn(message, WhisperSpecWarning, stacklevel=2)


def _row(label: str, score: "Score") -> list[str]:
    return [label, f"{score.tokens_a_pass:.2f}", f"{score.decoding_speedup:.2f}x", f"{score.speedup:.2f}x"]
