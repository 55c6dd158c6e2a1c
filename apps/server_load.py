"""Many clients at once against `whisper-spec serve`, with bad files and hang-ups mixed in.

Run it from the checkout, with nothing else running: python -m apps.server_load FOLDER
"""

import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import click
import openai

from whisper_spec.audio.media_types import is_media

_PROGRAM = [sys.executable, "-m", "whisper_spec"]


def _metric(client: openai.OpenAI, name: str) -> float:
    with urlopen(str(client.base_url.join("/metrics"))) as page:
        return float(re.findall(rf"^{name} (.*)", page.read().decode(), re.MULTILINE)[0])


def _ask(client: openai.OpenAI, expected: dict[Path, Any], kind: str, file: Path) -> float:
    """Returns the seconds of audio that were transcribed. Raises on a wrong answer."""
    create: Any = partial(client.audio.transcriptions.create, model="whisper-1")
    if kind == "hang-up":
        create(file=file, stream=True).close()
        return 0
    if kind == "bad file":
        try:
            create(file=file.name.encode() * 100)
        except openai.BadRequestError:
            return 0
        raise SystemExit("A bad file was taken.")
    if kind == "stream":
        is_right = list(create(file=file, stream=True))[-1].text == expected[file]["text"]
    else:
        found = create(file=file, response_format="verbose_json").model_dump()["segments"]
        is_right = [segment | {"words": [], "channel": None} for segment in found] == expected[file]["segments"]
    if not is_right:
        raise SystemExit(f"{file.name} differs from the command line's transcript.")
    return float(expected[file]["duration"])


def _phase(client: openai.OpenAI, expected: dict[Path, Any], requests: list[tuple[str, Path]], n_clients: int) -> None:
    started, audio, memory = time.perf_counter(), 0.0, []
    with ThreadPoolExecutor(n_clients) as pool:
        for seconds in pool.map(lambda request: _ask(client, expected, *request), requests):
            audio += seconds
            memory.append(_metric(client, "process_resident_memory_bytes") / 2**20)
    speed, quarter = audio / (time.perf_counter() - started), -(-len(memory) // 4)
    peaks = ", ".join(f"{max(memory[start : start + quarter]):.0f}" for start in range(0, len(memory), quarter))
    print(f"| {n_clients} | {dict(Counter(kind for kind, _ in requests))} | {speed:.1f} | {peaks} |", flush=True)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--model", default="small", show_default=True)
@click.option("--files", "n_files", default=20, show_default=True, help="A seeded sample of the folder's recordings.")
@click.option("--requests", "n_requests", default=200, show_default=True)
@click.option("--clients", "n_clients", default=16, show_default=True)
def benchmark(folder: Path, model: str, n_files: int, n_requests: int, n_clients: int) -> None:
    """One client sends each file before the crowd and after it. Every answer is compared with the command line's."""
    generator = random.Random(0)
    files = generator.sample(sorted(path for path in folder.iterdir() if is_media(Path(path.name))), n_files)
    lines = subprocess.run(
        [*_PROGRAM, "transcribe", *files, "--model", model, "-f", "json"], capture_output=True, check=True
    )
    expected = dict(zip(files, map(json.loads, lines.stdout.splitlines()), strict=True))
    kinds = generator.choices(["whole", "stream", "bad file", "hang-up"], [6, 2, 1, 1], k=n_requests)
    alone, crowd = [("whole", file) for file in files], [(kind, files[i % n_files]) for i, kind in enumerate(kinds)]

    server: Any = subprocess.Popen(
        [*_PROGRAM, "serve", "--port", "0", "--no-access-log", "--model", model], stderr=subprocess.PIPE, text=True
    )
    try:
        client = openai.OpenAI(base_url=server.stderr.readline().split()[-1], api_key="none", max_retries=0)
        print("| Clients | Requests | Times real time | Peak MiB in each quarter |\n|---|---|---|---|")
        for requests, clients in ((alone, 1), (crowd, n_clients), (alone, 1)):
            _phase(client, expected, requests, clients)
        print(f"\nStill active: {_metric(client, 'whisper_spec_active_requests'):.0f}")
    finally:
        server.terminate()
        print(server.communicate()[1], end="")


if __name__ == "__main__":
    benchmark()
