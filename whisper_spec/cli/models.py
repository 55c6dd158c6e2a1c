"""`whisper-spec models` and `whisper-spec info`."""

import sys
from pathlib import Path

import click

from whisper_spec.checkpoints.catalog import TARGETS, drafts_for, parse_model_name
from whisper_spec.checkpoints.files import ModelFiles
from whisper_spec.cli.flags import Command
from whisper_spec.cli.output import aligned, write_output
from whisper_spec.errors import ModelError

_model_dir = click.option("--model-dir", type=Path, metavar="FOLDER", help="In place of the Hugging Face cache.")


@click.group(invoke_without_command=True)
@_model_dir
@click.pass_context
def models(context: click.Context, model_dir: Path | None) -> None:
    """List the targets, their drafts, and what is on disk."""
    if context.invoked_subcommand:
        return

    def is_on_disk(name: str) -> bool:
        files = ModelFiles(parse_model_name(name), model_dir)
        return files.on_disk() is not None

    def marked(names: list[str]) -> str:
        return ", ".join(f"{name}*" if is_on_disk(name) else name for name in names)

    rows = []
    for name, architecture in TARGETS.items():
        for_english = marked(drafts_for(architecture, name, english_transcription=True)) or "none"
        for_others = marked(drafts_for(architecture, name, english_transcription=False)) or "none"
        rows.append([marked([name]), for_english, for_others if architecture.multilingual else "-"])
    table = aligned([["Target", "Drafts for English, best first", "Other languages"], *rows], str.ljust)
    write_output(f"{table}\n\n* on disk. `whisper-spec models download TARGET` fetches a target with its drafts.\n")


@models.command(cls=Command)
@click.argument("targets", nargs=-1, required=True)
@_model_dir
@click.pass_context
def download(context: click.Context, targets: tuple[str, ...], model_dir: Path | None) -> int:
    """Fetch targets with their drafts, for use with no network. A target may end in @revision."""
    from whisper_spec.checkpoints.checkpoint import Checkpoint
    from whisper_spec.families.family import family_of

    model_dir = model_dir or (context.parent.params["model_dir"] if context.parent else None)
    failed = False

    def fetch(name: str, severity: str) -> Checkpoint | None:
        try:
            checkpoint = Checkpoint(parse_model_name(name), model_dir)
            write_output(f"{checkpoint.label}\t{checkpoint.weight_files[0].parent}\n")
        except ModelError as error:
            print(f"{severity}: {error}", file=sys.stderr)
            return None
        return checkpoint

    for name in targets:
        target = fetch(name, "error")
        failed |= target is None
        for draft in family_of(target).automatic_drafts("en", "transcribe") if target else ():
            fetch(draft, "warning")
    return int(failed)


@click.command()
def info() -> None:
    """Show the instruction set, threads, device and cache folders in use."""
    from huggingface_hub.constants import HF_HUB_CACHE

    from whisper_spec.backends.hardware import choose_device, default_threads
    from whisper_spec.backends.kernels.instruction_set import chosen_instruction_set, offered_instruction_sets
    from whisper_spec.checkpoints.packed_store import cache_folder
    from whisper_spec.evaluation.machine import processor, versions

    offered = offered_instruction_sets()
    kernels = f"{chosen_instruction_set()} (of {', '.join(offered)})" if offered else "not built"
    facts = versions() | {"processor": processor(), "instruction set": kernels, "threads": default_threads()}
    facts |= {"device": choose_device("auto", "auto"), "model cache": HF_HUB_CACHE, "int8 cache": cache_folder()}
    write_output(aligned([[name, str(value)] for name, value in facts.items()], str.ljust) + "\n")
