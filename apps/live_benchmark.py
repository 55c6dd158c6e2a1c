"""Live speech at the speed of speech: the lag of final text, partials, and how many sessions a server holds.

Run it from the checkout, with nothing else running: python -m apps.live_benchmark --help
"""

import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Thread
from time import perf_counter
from typing import Any

import click
import numpy as np

from apps.live.realtime_client import flooding, speak
from apps.live.rerun_peer import RerunSession
from apps.live.talk import Talk
from whisper_spec import Transcriber
from whisper_spec.audio.features import SAMPLE_RATE
from whisper_spec.backends.hardware import default_threads
from whisper_spec.options import DecodeOptions, ModelOptions
from whisper_spec.pipeline.engine import Engine
from whisper_spec.pipeline.scheduler import Scheduler

_MAX_LAG_SECONDS = 2.0
_manifest = click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))
_model = click.option("--model", default="small", show_default=True)
_limit = click.option("--limit", default=10, show_default=True, help="Utterances of 3 to 12 s, a seeded sample.")


@click.group()
def benchmark() -> None:
    """MANIFEST is JSON Lines with the audio and duration of English utterances."""


@benchmark.command()
@_manifest
@_model
@_limit
@click.option("--draft", default="auto", show_default=True)
@click.option("--prune", default="auto", show_default=True)
@click.option("--peer", is_flag=True, help="faster-whisper, run again on a growing buffer, in our place.")
def lag(manifest: Path, model: str, limit: int, draft: str, prune: str, peer: bool) -> None:
    """From an utterance's end to its final text, and partial updates a second of speech."""
    talk = Talk.of(manifest, limit)
    session: Any
    if peer:
        session = RerunSession(model, default_threads())
    else:
        transcriber = Transcriber(model, draft, language="en", prune=prune)
        transcriber.transcribe(talk.samples[: 3 * SAMPLE_RATE], speculate="always")
        session = transcriber.live()

    started = perf_counter()
    timed = [(update, perf_counter() - started) for chunk in talk.as_spoken() for update in session.feed(chunk)]
    timed += [(update, perf_counter() - started) for update in session.finish()]
    finals = [((update.start + update.end) / 2, arrival) for update, arrival in timed if update.final]
    median, longest = np.percentile(talk.lags(finals), [50, 100], method="higher")
    rate = (len(timed) - len(finals)) / talk.speech_seconds
    print(f"{model}: median lag {median:.2f} s, longest {longest:.2f} s, {rate:.2f} partials a second")


@benchmark.command()
@_manifest
@_model
@_limit
def partials(manifest: Path, model: str, limit: int) -> None:
    """The decoding time of the same partials, each drafted by the one before and afresh, in turn."""
    options = DecodeOptions(language="en").for_live()
    engine = Engine.load(ModelOptions(model, draft=None), options)
    runs = []
    for speculate in ("auto", "never"):
        recording = engine.open_live(engine.prepare(options.changed({"speculate": speculate})), None)
        recording.wants_partials = True
        scheduler = Scheduler(engine.new_batch(options))
        scheduler.add(recording)
        runs.append((recording, scheduler))

    samples = Talk.of(manifest, limit).samples
    for start in range(0, len(samples), SAMPLE_RATE // 10):
        for recording, scheduler in runs:
            recording.source.feed(samples[start : start + SAMPLE_RATE // 10])
            while recording.source.can_search:
                recording.source.search_next_chunk()
            while scheduler.step():
                pass
    drafted, afresh = (recording.partials.stats for recording, _ in runs)
    share = (drafted.draft_seconds + drafted.verify_seconds) / afresh.verify_seconds
    passes = f"{drafted.target_passes} passes against {afresh.target_passes}"
    print(f"{model}: {drafted.windows} partials decode in {share:.2f} of the time afresh, {passes}")


@benchmark.command()
@_manifest
@_model
@_limit
@click.option("--sessions", default="4,8,12", show_default=True, help="The numbers of speakers to try, in order.")
def server(manifest: Path, model: str, limit: int, sessions: str) -> None:
    """The lag with more and more Realtime sessions at once, each talking throughout, until its median passes 2 s."""
    counts = [int(count) for count in sessions.split(",")]
    with _serving(model, max(counts)) as url:
        for count in counts:
            lags = np.concatenate(_speak_together(url, [Talk.of(manifest, limit, seed) for seed in range(count)]))
            median, most = np.percentile(lags, [50, 90], method="higher")
            print(f"{model}, {count} sessions: median lag {median:.2f} s, 90% within {most:.2f} s", flush=True)
            if median > _MAX_LAG_SECONDS:
                break


@benchmark.command()
@_manifest
@_model
@_limit
def floods(manifest: Path, model: str, limit: int) -> None:
    """One session's lag beside three ordinary ones, and then beside a client that floods noise, one that floods
    speech, and one that floods speech and never reads."""
    talks = [Talk.of(manifest, limit, seed) for seed in range(4)]
    noise = np.random.default_rng(0).normal(0, 0.001, 240 * SAMPLE_RATE).astype(np.float32)
    with _serving(model, 8) as url:
        calm = np.median(_speak_together(url, talks)[0])
        with flooding(url, noise), flooding(url, talks[1].samples), flooding(url, talks[2].samples, reads=False):
            flooded = np.median(speak(url, talks[0], 3))
    print(
        f"{model}: median lag {calm:.2f} s beside speakers, {flooded:.2f} s beside floods, {flooded / calm:.2f} times"
    )


def _speak_together(url: str, talks: list[Talk]) -> list[list[float]]:
    with ThreadPoolExecutor(len(talks)) as pool:
        return list(pool.map(speak, [url] * len(talks), talks, np.linspace(0, 4, len(talks))))


@contextmanager
def _serving(model: str, max_sessions: int) -> Iterator[str]:
    """Gives the URL of a new server's Realtime route."""
    command = [sys.executable, "-m", "whisper_spec", "serve", "--port", "0", "--model", model, "--language", "en"]
    command += ["--no-access-log", "--max-sessions", str(max_sessions), "--grace-seconds", "0"]
    process: Any = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        address = process.stderr.readline().split()[-1]
        Thread(target=process.stderr.read, daemon=True).start()  # or its warnings would fill the pipe and stall it
        yield address.replace("http", "ws", 1) + "/realtime?intent=transcription"
    finally:
        process.terminate()
        process.wait()


if __name__ == "__main__":
    benchmark()
