"""Each tool, greedy unless its name says so. A loader imports only its own tool, so that a cold start is fair."""

import os
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from apps.peers.telemetry import OPENVINO_OPT_OUT

Run = Callable[[str], dict[str, Any]]  # a file's `text`, and any times that the tool reports itself


@dataclass(frozen=True)
class Setup:
    model: str  # as given, for our own rows
    draft: str
    model_folder: str  # the same checkpoint for the peers, which do not know `name@revision`
    draft_folder: str | None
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


def _general_family(setup: Setup, precision: str = "int8") -> Run:
    """Whisper run as a model that we know nothing of."""
    from whisper_spec.families import FAMILIES

    del FAMILIES["whisper"]
    return _whisper_spec(setup, draft=None, backend="transformers", precision=precision)


def _faster_whisper_model(setup: Setup) -> Any:
    sys.modules.update(dict.fromkeys(["torch", "transformers"]))  # type: ignore[arg-type]  # it needs neither, but would import them
    from faster_whisper import WhisperModel

    return WhisperModel(f"{setup.converted}/ctranslate2", "cpu", compute_type="int8", cpu_threads=setup.threads)


def _compat_model(setup: Setup) -> Any:
    from whisper_spec.compat.faster_whisper import WhisperModel

    return WhisperModel(setup.model, "cpu", compute_type="int8", cpu_threads=setup.threads)


def _with_its_defaults(load_model: Callable[[Setup], Any], setup: Setup) -> Run:
    """A faster-whisper program that sets nothing: a beam of 5, no VAD, and each window sees the text before it."""
    model = load_model(setup)

    def run(path: str) -> dict[str, Any]:
        segments, _ = model.transcribe(path)
        return {"text": "".join(segment.text for segment in segments)}

    return run


def _faster_whisper(setup: Setup, batch_size: int | None = None, beam_size: int = 1) -> Run:
    model = _faster_whisper_model(setup)
    if batch_size:
        from faster_whisper import BatchedInferencePipeline

        transcribe = partial(BatchedInferencePipeline(model).transcribe, batch_size=batch_size)  # without timestamps
    else:
        transcribe = partial(
            model.transcribe, without_timestamps=not setup.timestamps, condition_on_previous_text=False
        )
    search = {"beam_size": beam_size, "best_of": beam_size}  # or its fallback would sample five where we sample one
    return lambda path: {"text": "".join(s.text for s in transcribe(path, setup.language, **search)[0])}


def _faster_whisper_with_vad(setup: Setup, beam_size: int) -> Run:
    """At its best on conversation: with its VAD, and each window sees the text before it."""
    transcribe = partial(_faster_whisper_model(setup).transcribe, vad_filter=True, beam_size=beam_size)
    return lambda path: {"text": "".join(segment.text for segment in transcribe(path, setup.language)[0])}


def _read_wav(path: str) -> Any:
    """A workload's 16-bit file as floats, for the tools that read no files, without an audio library to import."""
    import wave

    import numpy as np

    with wave.open(path) as file:
        frames = file.readframes(file.getnframes())
    integers = np.frombuffer(frames, dtype=np.int16)
    return integers.astype(np.float32) / 2**15


def _openvino(setup: Setup) -> Run:
    os.environ.update(OPENVINO_OPT_OUT)
    from openvino_genai import WhisperPipeline

    pipeline = WhisperPipeline(
        Path(setup.converted, "openvino"),
        "CPU",
        PERFORMANCE_HINT="LATENCY",
        INFERENCE_NUM_THREADS=setup.threads,
        ENABLE_HYPER_THREADING=True,  # or it would take fewer threads than the others where two share a core
        CACHE_DIR=str(Path(setup.converted, "openvino-compiled")),  # the warm-up fills it for the cold starts
    )
    config = pipeline.get_generation_config()
    config.num_beams = 1
    config.do_sample = False
    config.return_timestamps = setup.timestamps
    if config.is_multilingual:
        config.language = f"<|{setup.language}|>"
        config.task = "transcribe"

    def run(path: str) -> dict[str, Any]:
        samples = _read_wav(path).tolist()
        result = pipeline.generate(samples, config)
        return {"text": result.texts[0]}

    return run


def _transformers(setup: Setup, assisted: bool = False) -> Run:
    import torch

    from whisper_spec.backends.hardware import CPU
    from whisper_spec.evaluation.baseline import TransformersBaseline

    torch.set_num_threads(setup.threads)
    assistant = setup.draft_folder if assisted else None
    baseline = TransformersBaseline(setup.model_folder, CPU, assistant)
    timestamps = setup.timestamps and not assisted  # with them, the assistant cuts the text short or crashes

    def run(path: str) -> dict[str, Any]:
        samples = _read_wav(path)
        return {"text": baseline(samples, setup.language, "transcribe", timestamps)}

    return run


def _whisper_cpp(setup: Setup) -> Run:
    """Its program loads the model for each file, and reports how long that took."""
    import subprocess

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
    "whisper-spec-full": partial(_whisper_spec, padding="full"),
    "whisper-spec-pruned": partial(_whisper_spec, prune="on"),
    "whisper-spec-unpruned": partial(_whisper_spec, prune="off"),
    "whisper-spec-live": partial(_whisper_spec, pause=0.5),  # the text of live input's finals
    "whisper-spec-beam-5": partial(_whisper_spec, beam_size=5, best_of=5),
    "whisper-spec-always": partial(_whisper_spec, speculate="always"),
    "whisper-spec-float32": partial(_whisper_spec, speculate="always", precision="float32"),
    "whisper-spec-general": _general_family,
    "whisper-spec-general-float32": partial(_general_family, precision="float32"),
    "whisper-spec-compat": partial(_with_its_defaults, _compat_model),
    "faster-whisper-defaults": partial(_with_its_defaults, _faster_whisper_model),
    "faster-whisper": _faster_whisper,
    "faster-whisper-batch-8": partial(_faster_whisper, batch_size=8),
    "faster-whisper-beam-5": partial(_faster_whisper, beam_size=5),
    "faster-whisper-vad": partial(_faster_whisper_with_vad, beam_size=1),
    "faster-whisper-vad-beam-5": partial(_faster_whisper_with_vad, beam_size=5),
    "openvino": _openvino,
    "whisper.cpp": _whisper_cpp,
    "transformers": _transformers,
    "transformers-assisted": partial(_transformers, assisted=True),
}
