"""Two programs written for faster-whisper, on their own engine and under `whisper-spec run`.

Install wyoming-faster-whisper and whisper-ctranslate2 beside whisper-spec. Then, from the checkout, with nothing else
running: python -m apps.program_benchmark CTRANSLATE2_FOLDER DATA
"""

import asyncio
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import click
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncClient

from apps.conversations import read_samples
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.evaluation.scoring import Scorer, error_rate

_ENGINES = {"own": [], "ours": [sys.executable, "-m", "whisper_spec", "run"]}
_SCRIPTS = Path(sysconfig.get_path("scripts"))
_N_CLIPS = 4


@click.command()
@click.argument("model", type=click.Path(exists=True, file_okay=False))
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--rounds", default=3, show_default=True)
def benchmark(model: str, data: Path, rounds: int) -> None:
    """Both keep their defaults, but for int8, two threads and the language."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    clips = [row for row in _rows(data / "librispeech-clean") if 2 <= row["duration"] <= 6][:_N_CLIPS]
    with ExitStack() as stack:
        uris = {name: stack.enter_context(_server(prefix, model)) for name, prefix in _ENGINES.items()}
        _compare("wyoming-faster-whisper", {name: partial(_ask, uri) for name, uri in uris.items()}, clips, rounds)

    chapter = min(_rows(data / "librispeech-chapters"), key=lambda row: row["duration"])
    commands = {name: partial(_command, prefix, model) for name, prefix in _ENGINES.items()}
    _compare("whisper-ctranslate2", commands, [chapter], rounds)


def _rows(folder: Path) -> list[dict]:
    rows = map(json.loads, (folder / "manifest.jsonl").read_text(encoding="utf-8").splitlines())
    return [row | {"audio": folder / row["audio"]} for row in rows]


def _compare(program: str, engines: Mapping[str, Callable[[Path], str]], rows: list[dict], rounds: int) -> None:
    for transcribe in engines.values():
        transcribe(Path("samples/hello.wav"))
    seconds: dict[str, list[float]] = {name: [] for name in engines}
    wers = {}
    for _ in range(rounds):
        for name, transcribe in engines.items():
            started = time.perf_counter()
            texts = [transcribe(row["audio"]) for row in rows]
            seconds[name].append(round(time.perf_counter() - started, 2))
            scores = [Scorer("auto")(row["text"], text, "en") for row, text in zip(rows, texts, strict=True)]
            wers[name] = error_rate(scores)
    ratio = median(own / ours for own, ours in zip(seconds["own"], seconds["ours"], strict=True))
    print(
        f"{program}, {sum(row['duration'] for row in rows):.0f} s: {seconds}, ratio {ratio:.2f}, WER {wers}", flush=True
    )


def _command(prefix: list[str], model: str, audio: Path) -> str:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--model_directory", model, "--compute_type", "int8", "--threads", "2", "--language", "en"]
        command = [*prefix, str(_SCRIPTS / "whisper-ctranslate2"), str(audio), *flags, "--output_dir", folder]
        subprocess.run(command, check=True, capture_output=True)
        return Path(folder, f"{audio.stem}.txt").read_text(encoding="utf-8")


@contextmanager
def _server(prefix: list[str], model: str) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        socket = Path(folder, "socket")
        flags = ["--model", model, "--compute-type", "int8", "--cpu-threads", "2", "--language", "en"]
        flags += ["--uri", f"unix://{socket}", "--data-dir", folder]
        with subprocess.Popen(
            [*prefix, str(_SCRIPTS / "wyoming-faster-whisper"), *flags], stderr=subprocess.DEVNULL
        ) as process:
            try:
                while not socket.exists() and process.poll() is None:
                    time.sleep(0.1)
                yield f"unix://{socket}"
            finally:
                process.terminate()


def _ask(uri: str, audio: Path) -> str:
    sound = (read_samples(audio) * 32767).astype("<i2").tobytes()

    async def request() -> str:
        async with AsyncClient.from_uri(uri) as client:
            for message in (
                Transcribe(),
                AudioStart(SAMPLE_RATE, 2, 1),
                AudioChunk(SAMPLE_RATE, 2, 1, sound),
                AudioStop(),
            ):
                await client.write_event(message.event())
            while event := await client.read_event():
                if Transcript.is_type(event.type):
                    return Transcript.from_event(event).text
        raise click.ClickException("The server hung up.")

    return asyncio.run(request())


if __name__ == "__main__":
    benchmark()
