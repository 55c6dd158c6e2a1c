"""All that comes before the timing. It needs torch, so it runs in a process that has ended by then."""

import multiprocessing
import shutil
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from apps.peers.contestants import Setup
from apps.peers.workloads import Clip, Workload, make_clips, write_clip

if TYPE_CHECKING:
    from whisper_spec.checkpoints.checkpoint import Checkpoint

_SAMPLES = Path(__file__).parents[2] / "samples"


@dataclass(frozen=True)
class Request:
    names: list[str]  # of the contestants
    workload: Workload
    model: str
    draft: str
    threads: int | None
    optimum_cli: str


@dataclass(frozen=True)
class Prepared:
    setup: Setup
    clips: list[Clip]
    warm_up: Clip


def prepare(request: Request, folder: Path) -> Prepared:
    """Fetches and converts the model, and writes the audio into `folder`."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_prepare, request, folder).result()


def _prepare(request: Request, folder: Path) -> Prepared:
    clips = make_clips(request.workload, folder)
    if not clips:
        raise click.UsageError(f"{request.workload.manifest} has no file for this workload.")
    hello = {"audio": "hello.wav", "text": ""}
    warm_up = write_clip([hello], _SAMPLES, folder / "warm-up.wav")
    return Prepared(_set_up(request), clips, warm_up)


def _set_up(request: Request) -> Setup:
    from apps.peers import convert
    from whisper_spec.backends.hardware import default_threads
    from whisper_spec.checkpoints.catalog import parse_model_name
    from whisper_spec.checkpoints.checkpoint import Checkpoint

    checkpoint = Checkpoint(parse_model_name(request.model))
    converted = converted_folder(checkpoint, request.model)
    whisper_cli = str(shutil.which("whisper-cli"))
    if any(name.startswith("faster-whisper") for name in request.names):
        convert.to_ctranslate2(checkpoint, converted)
    if "openvino" in request.names:
        convert.to_openvino(checkpoint, converted, request.optimum_cli)
    if "whisper.cpp" in request.names:
        convert.to_ggml(checkpoint, converted, Path(whisper_cli))

    draft_folder = None
    if "transformers-assisted" in request.names:
        draft = Checkpoint(parse_model_name(request.draft))
        draft_weights = draft.weight_files[0]  # asking for them fetches them
        draft_folder = str(draft_weights.parent.resolve())

    is_whole_recording = request.workload.name != "windows"
    return Setup(
        model=_valid_anywhere(request.model),
        draft=request.draft if request.draft == "auto" else _valid_anywhere(request.draft),
        model_folder=str(checkpoint.folder.resolve()),
        draft_folder=draft_folder,
        threads=request.threads or default_threads(),
        language=request.workload.language,
        timestamps=is_whole_recording,
        vad=is_whole_recording,
        converted=str(converted),
        whisper_cli=whisper_cli,
    )


def converted_folder(checkpoint: "Checkpoint", model: str) -> Path:
    """Where the model is kept in other tools' formats."""
    from whisper_spec.checkpoints.packed_store import cache_folder

    weights = checkpoint.weight_files[0].resolve()
    return (cache_folder() / "peers" / weights.name[:16] / Path(model).name).resolve()


def _valid_anywhere(model: str) -> str:
    """The name as given, but a folder by its whole path: the contestants run in the checkout."""
    from whisper_spec.checkpoints.catalog import parse_model_name

    folder = parse_model_name(model).folder
    return str(folder.resolve()) if folder else model
