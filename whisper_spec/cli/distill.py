"""`whisper-spec distill`."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from whisper_spec.cli.flags import Command, flags_of, pop_options
from whisper_spec.cli.inputs import find_inputs
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.errors import OptionError, warn
from whisper_spec.options import SPEAKER_OPTIONS, DecodeOptions, DistillOptions, ModelOptions, split_options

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
    "repetition_penalty",
    "no_repeat_ngram_size",
    "hallucination_silence_threshold",
    *SPEAKER_OPTIONS,
)


@click.command(cls=Command)
@click.argument("files", nargs=-1, required=True, metavar="FILE_OR_FOLDER...")
@click.option("--output-dir", "-o", type=Path, required=True, metavar="FOLDER", help="Write the draft here.")
@click.option("--draft", default="auto", metavar="NAME", help="The Whisper to train. By default tiny.")
@flags_of(DistillOptions, ModelOptions, DecodeOptions, without=_UNUSED_FLAGS)
def distill(files: tuple[str, ...], output_dir: Path, **given: Any) -> int:
    """Train a draft on your own recordings, which the model labels. Then use it with --draft FOLDER.

    Give the model and the decoding options that you transcribe with. Running it again goes on where it stopped."""
    from whisper_spec.distillation.output_folder import check_is_ours, check_name_is_free

    options = pop_options(DistillOptions, given)
    model_options, decode_options = split_options(given)
    if "-" in files:
        raise OptionError("distill cannot read standard input. Name files or folders.")
    if missing := [file for file in files if not os.path.exists(file)]:  # noqa: PTH110 (to Path, "" is here)
        raise OptionError(f"There is no file or folder {shlex.quote(missing[0])}. Check the path.")
    sources = [str(found.source) for found in find_inputs(files)]
    check_is_ours(output_dir)
    check_name_is_free(output_dir)
    for role, name in (("model", model_options.model), ("draft to start from", model_options.draft)):
        if Path(name).resolve() == output_dir.resolve():
            raise OptionError(f"{output_dir} is the {role} and would be overwritten. Give -o another folder.")
    if options.kind == "distil" and model_options.draft != "auto":
        raise OptionError("--kind distil is cut from the model itself. Leave out --draft, or give --kind both.")

    if options.kind == "labels" and options != DistillOptions(kind="labels", keep_work=options.keep_work):
        raise OptionError("--kind labels trains nothing. Leave out --epochs and --learning-rate.")

    from whisper_spec.distillation import job
    from whisper_spec.system.progress import Progress

    if options.kind == "labels":
        with Progress() as progress:
            examples = job.label_only(sources, output_dir, model_options, decode_options, progress)
        write_output(
            f"Labelled {len(examples)} windows. Read them with whisper_spec.read_labels({str(output_dir)!r}).\n"
        )
        return int(progress.n_errors > 0)
    with Progress() as progress:
        outcome = job.distill(sources, output_dir, model_options, decode_options, options, progress)
    _report(outcome, output_dir, str(model_options.model))
    return int(progress.n_errors > 0)


def _report(outcome: "Outcome", output_dir: Path, model: str) -> None:
    rows = [["On held-back audio", "Tokens a pass", "Decoding", "End to end"]]
    for candidate in outcome.candidates:
        rows.append(_row(f"{candidate.kind}, before", candidate.before))
        rows.append(_row(f"{candidate.kind}, after", candidate.after))
    if outcome.earlier:
        rows.append(_row("the earlier draft", outcome.earlier))
    kept = outcome.kept
    flags = shlex.join(["--model", model, "--draft", str(output_dir)])
    write_output(f"{aligned(rows, str.rjust)}\n")
    if outcome.folder != output_dir:
        write_output(f"Kept the earlier draft, which did better. Use it with {flags}\n")
        write_output(f"The new {kept.kind} draft is in {outcome.folder}.\n")
        return
    write_output(f"Wrote the {kept.kind} draft. Use it with {flags}\n")

    if not kept.is_trained:
        warn(f"Training saved no passes, so {output_dir} holds the draft that it started from. Give more audio.")
    elif kept.after.speedup < 1:
        warn("On this machine and with these options, plain decoding was faster than the draft.")


def _row(label: str, score: "Score") -> list[str]:
    return [label, f"{score.tokens_a_pass:.2f}", f"{score.decoding_speedup:.2f}x", f"{score.speedup:.2f}x"]
