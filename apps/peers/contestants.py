"""Each tool in its best greedy mode. A loader imports only its own tool, so that a cold start is fair."""

import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

Run = Callable[[str], dict[str, Any]]  # a file's `text`, and any times that the tool reports itself


@dataclass(frozen=True)
class Setup:
    model: str  # a hub id
    draft: str
    threads: int
    language: str
    timestamps: bool
    vad: bool
    converted: str  # the folder of the model in other tools' formats
    whisper_cli: str


def _whisper_spec(setup: Setup, **options: Any) -> Run:
    import whisper_spec

    common: dict[str, Any] = {"model": setup.model, "draft": setup.draft, "device": "cpu", "threads": setup.threads}
    decoding: dict[str, Any] = {"language": setup.language, "timestamps": setup.timestamps, "vad": setup.vad}
    transcriber = whisper_spec.Transcriber(**common | decoding | options)

    def run(path: str) -> dict[str, Any]:
        transcript = transcriber.transcribe(path)
        return {"text": transcript.text, "decoding": transcript.stats.draft_seconds + transcript.stats.verify_seconds}

    return run


def _faster_whisper(setup: Setup, batch_size: int | None = None, beam_size: int = 1) -> Run:
    import sys

    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]  # it needs neither, but would import them
    from faster_whisper import BatchedInferencePipeline, WhisperModel

    model = WhisperModel(f"{setup.converted}/ctranslate2", "cpu", compute_type="int8", cpu_threads=setup.threads)
    if batch_size:
        transcribe = partial(BatchedInferencePipeline(model).transcribe, batch_size=batch_size)  # without timestamps
    else:
        transcribe = partial(
            model.transcribe, without_timestamps=not setup.timestamps, condition_on_previous_text=False
        )
    search = {"beam_size": beam_size, "best_of": beam_size}  # or its fallback would sample five where we sample one
    return lambda path: {"text": "".join(s.text for s in transcribe(path, setup.language, **search)[0])}


def _transformers(setup: Setup, assisted: bool = False) -> Run:
    import soundfile
    import torch

    from whisper_spec.evaluation.baseline import TransformersBaseline

    torch.set_num_threads(setup.threads)
    baseline = TransformersBaseline(setup.model, torch.device("cpu"), setup.draft if assisted else None)
    timestamps = setup.timestamps and not assisted  # with them, the assistant cuts the text short or crashes
    return lambda path: {
        "text": baseline(soundfile.read(path, dtype="float32")[0], setup.language, "transcribe", timestamps)
    }


def _whisper_cpp(setup: Setup) -> Run:
    """Its program loads the model for each file, and reports how long that took."""
    command = [setup.whisper_cli, "-m", str(Path(setup.converted, "ggml-q8_0.bin")), "-t", str(setup.threads)]
    command += ["-l", setup.language, "-bs", "1", "-bo", "1", "-mc", "0", *([] if setup.timestamps else ["-nt"])]

    def run(path: str) -> dict[str, Any]:
        done = subprocess.run(
            [*command, "-f", path], stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True
        )
        loading = float(re.findall(r"load time =\s*([\d.]+) ms", done.stderr)[0]) / 1000
        return {"text": re.sub(r"\[[\d:.]+ --> [\d:.]+\]", "", done.stdout), "loading": loading}

    return run


LOADERS: dict[str, Callable[[Setup], Run]] = {
    "whisper-spec": _whisper_spec,
    "whisper-spec-plain": partial(_whisper_spec, draft=None),
    "whisper-spec-always": partial(_whisper_spec, speculate="always"),
    "whisper-spec-float32": partial(_whisper_spec, speculate="always", precision="float32"),
    "faster-whisper": _faster_whisper,
    "faster-whisper-batch-8": partial(_faster_whisper, batch_size=8),
    "faster-whisper-beam-5": partial(_faster_whisper, beam_size=5),
    "whisper.cpp": _whisper_cpp,
    "transformers": _transformers,
    "transformers-assisted": partial(_transformers, assisted=True),
}
