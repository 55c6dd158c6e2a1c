"""Each main kernel, at whisper-small's sizes, as a share of this x86 machine's measured peak.

Run it from the checkout, with nothing else running: python -m apps.kernel_benchmark
"""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import click
import numpy as np
import torch

from whisper_spec.backends.hardware import default_threads
from whisper_spec.backends.kernels.binding import INSTRUCTION_SETS, Kernels, Linear, PackedMemory
from whisper_spec.backends.kernels.packing import pack_linear
from whisper_spec.evaluation.machine import processor

_FRAMES, _WIDTH, _HEADS = 1500, 768, 12


class _Case(NamedTuple):
    run: Callable[[], object]
    amount: int  # multiply-adds, or bytes where memory is the limit
    limit: str


def _multiply_peaks(threads: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "peak"), Path(__file__).with_name("multiply_peak.c")
        subprocess.run(["cc", "-O2", "-march=native", source, "-o", program], check=True)
        runs = [subprocess.check_output([program]).split() for _ in range(5)]
    return dict(zip(["linear", "attention"], np.array(runs, float).max(0) * threads, strict=True))


def _cases(kernels: Kernels) -> dict[str, _Case]:
    def rows(count: int, width: int) -> np.ndarray:
        return torch.randn(count, width).numpy()

    def product(count: int, inputs: int, outputs: int, gelu: bool = False, layers: int = 1) -> _Case:
        weights = [Linear(pack_linear(torch.randn(outputs, inputs), None), outputs, None) for _ in range(layers)]
        x, limit = rows(count, inputs), "linear" if count == _FRAMES else "memory"
        amount = inputs * outputs * (count if limit == "linear" else layers)
        return _Case(lambda: [kernels.linear(x, each, gelu) for each in weights], amount, limit)

    def attention(count: int, layers: int = 1) -> _Case:
        memories = [PackedMemory(1, _HEADS, _WIDTH // _HEADS, _FRAMES) for _ in range(layers)]
        for memory in memories:
            kernels.pack(rows(_FRAMES, 2 * _WIDTH), memory, 0)
        queries, spans = rows(count, _WIDTH), np.array([[0, _FRAMES, 0, count]])
        limit = "attention" if count == _FRAMES else "memory"
        amount = 2 * _FRAMES * _WIDTH * (count if limit == "attention" else 2 * layers)
        return _Case(lambda: [kernels.attend(queries, each, spans) for each in memories], amount, limit)

    return {
        "Encoder, queries, keys and values": product(_FRAMES, _WIDTH, 3 * _WIDTH),
        "Encoder, first feed-forward product and GELU": product(_FRAMES, _WIDTH, 4 * _WIDTH, gelu=True),
        "Encoder, second feed-forward product": product(_FRAMES, 4 * _WIDTH, _WIDTH),
        "Encoder, attention": attention(_FRAMES),
        "Decoder, products for 1 token": product(1, _WIDTH, 4 * _WIDTH, layers=100),
        "Decoder, products for 6 tokens": product(6, _WIDTH, 4 * _WIDTH, layers=100),
        "Decoder, cross-attention for 1 token": attention(1, layers=48),
    }


def _best_seconds(run: Callable[[], object]) -> float:
    times = []
    for _ in range(30):
        started = perf_counter()
        run()
        times.append(perf_counter() - started)
    return min(times)


@click.command()
@click.option("--threads", type=int, default=default_threads)
def benchmark(threads: int) -> None:
    """Rates are the best of 30 runs. Memory's peak is torch's sum of 1 GB."""
    torch.set_num_threads(threads)
    gigabyte = torch.ones(2**28)
    peaks = _multiply_peaks(threads) | {"memory": gigabyte.nbytes / _best_seconds(gigabyte.sum)}
    print(f"{INSTRUCTION_SETS[0]}, {threads} threads of {processor()}\n")
    print("| Kernel | Rate | Peak | Share |\n|---|---|---|---|")
    for name, case in _cases(Kernels(INSTRUCTION_SETS[0], threads)).items():
        rate, peak = case.amount / _best_seconds(case.run), peaks[case.limit]
        unit = "GB/s" if case.limit == "memory" else "GMAC/s"
        print(f"| {name} | {rate / 1e9:.0f} {unit} | {peak / 1e9:.0f} | {rate / peak:.0%} |")


if __name__ == "__main__":
    benchmark()
