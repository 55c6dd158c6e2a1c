"""large-v3's shape with a distil-shaped draft on CUDA, against transformers. No weights are downloaded.

The weights are random, except that each position's embedding is made to pick the next token of a script.
The draft's script differs from the target's at seeded places, which replays one pattern of acceptance.
Run it from the checkout: python -m apps.gpu_benchmark
"""

import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

import click
import numpy as np
import torch
import transformers

import whisper_spec
from whisper_spec.audio.features import SAMPLE_RATE, WINDOW_SAMPLES

_PROMPT_LENGTH = 4
_OPTIONS: dict[str, Any] = {"language": "en", "timestamps": False, "vad": False, "fallback": False}

Run = Callable[[list[np.ndarray]], tuple[list[list[int]], float | None]]  # each window's tokens, and decoding time


def _scripted(like: str, decoder_layers: int, script: list[int], folder: Path, dtype: torch.dtype) -> Any:
    config = transformers.WhisperConfig.from_pretrained(like, decoder_layers=decoder_layers)
    with torch.device("cuda"), torch.no_grad():
        model: Any = transformers.WhisperForConditionalGeneration(config)
        decoder = model.model.decoder
        embeddings = decoder.embed_tokens.weight.normal_(std=0.02)
        decoder.embed_positions.weight[_PROMPT_LENGTH - 1 :] = 1000 * embeddings[config.eos_token_id]
        decoder.embed_positions.weight[_PROMPT_LENGTH - 1 :][: len(script)] = 1000 * embeddings[script]
    model.generation_config = transformers.GenerationConfig.from_pretrained(like)
    model.to(dtype).eval().save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(like).save_pretrained(folder)
    return model


def _ours(transcriber: Any, speculate: str, windows: list[np.ndarray]) -> tuple[list[list[int]], float]:
    results = list(transcriber.transcribe_many(windows, speculate=speculate, batch_size=len(windows)))
    decoding = sum(result.stats.draft_seconds + result.stats.verify_seconds for result in results)
    return [result.segments[0].tokens for result in results], decoding


def _transformers(model: Any, windows: list[np.ndarray]) -> tuple[list[list[int]], None]:
    extractor = transformers.WhisperFeatureExtractor(model.config.num_mel_bins)
    inputs = extractor(windows, sampling_rate=SAMPLE_RATE, return_tensors="pt", device="cuda").to("cuda", model.dtype)
    return model.generate(**inputs, language="en", task="transcribe", num_beams=1).tolist(), None


def _rows(runs: dict[str, Run], windows: list[np.ndarray], script: list[int], rounds: int) -> None:
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in runs}
    for _ in range(2 + rounds):
        for name, run in runs.items():
            started = perf_counter()
            tokens, decoding = run(windows)
            times[name].append((perf_counter() - started, decoding or np.nan))
            if tokens != [script] * len(windows):
                raise SystemExit(f"{name} left the script.")
    medians = {name: list(map(statistics.median, zip(*own[2:], strict=True))) for name, own in times.items()}
    for name, (seconds, decoding) in medians.items():
        speed = medians["transformers"][0] / seconds
        print(f"| {len(windows)} | {name} | {seconds * 1000:.0f} | {decoding * 1000:.0f} | {speed:.2f} |", flush=True)


@click.command()
@click.option("--like", default="openai/whisper-large-v3", help="Gives the configuration and the tokeniser.")
@click.option("--tokens", "n_tokens", default=110, show_default=True, help="In a window.")
@click.option("--agreement", default=0.85, show_default=True, help="The chance that the draft knows a token.")
@click.option("--precision", type=click.Choice(["float16", "bfloat16"]), default="float16")
@click.option("--rounds", default=3, show_default=True, help="Interleaved, after two to warm up.")
def benchmark(like: str, n_tokens: int, agreement: float, precision: str, rounds: int) -> None:
    """Times are medians for one batch of 30 s windows, from samples to tokens."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    generator, dtype = np.random.default_rng(0), getattr(torch, precision)
    suppressed = transformers.GenerationConfig.from_pretrained(like).suppress_tokens
    script, others = generator.choice(np.setdiff1d(np.arange(300, 20_000), suppressed), (2, n_tokens), replace=False)
    guesses = np.asarray(np.where(generator.random(n_tokens) < agreement, script, others))
    with tempfile.TemporaryDirectory() as folder:
        target, draft = Path(folder, "target"), Path(folder, "draft")
        _scripted(like, 2, guesses.tolist(), draft, dtype)
        model = _scripted(like, 32, script.tolist(), target, dtype)
        transcriber = whisper_spec.Transcriber(target, draft, device="cuda", precision=precision, **_OPTIONS)
    runs: dict[str, Run] = {
        "transformers": partial(_transformers, model),
        "plain": partial(_ours, transcriber, "never"),
        "drafted": partial(_ours, transcriber, "auto"),
    }
    print(
        f"{torch.cuda.get_device_name()}, {precision}, the draft knows {(guesses == script).mean():.0%} of the tokens\n"
    )
    print("| Batch | | Milliseconds | Of which decoding | Speed over transformers |\n|---|---|---|---|---|")
    for size in (1, 4, 16):
        _rows(runs, list(generator.normal(0, 0.1, (size, WINDOW_SAMPLES)).astype(np.float32)), script.tolist(), rounds)


if __name__ == "__main__":
    benchmark()
