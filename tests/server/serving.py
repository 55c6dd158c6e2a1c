"""The server as a program on loopback, and what its live clients send."""

import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager

import httpx
import numpy as np
import openai

from tests.support.speech import RATE, SAMPLES, sample, silence

KEY = "sesame"
AUTHORISED = {"Authorization": f"Bearer {KEY}"}
# One client, since making one takes longer than a request. It keeps no connection that the server might close.
HTTP = httpx.Client(timeout=120, limits=httpx.Limits(max_keepalive_connections=0))


@contextmanager
def serving(*flags, model="tiny", environment=(), stdout=subprocess.DEVNULL, setup=""):
    """`setup` is Python to run first, for a test that shortens one of the server's waits."""
    program = [sys.executable, "-c", f"{setup}\nfrom whisper_spec.cli.main import main; main()"]
    padding = "table" if model == "tiny" else "auto"
    flags = ("--port", 0, "--model", model, "--device", "cpu", "--padding", padding, *flags)
    command = [*program, "serve", *map(str, flags)]
    environment = os.environ | {"WHISPER_SPEC_API_KEY": KEY} | dict(environment)
    with subprocess.Popen(command, stdout=stdout, stderr=subprocess.PIPE, text=True, env=environment) as run:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1:\d+/v1", run.stderr.readline())
            yield run, openai.OpenAI(base_url=url, api_key=KEY, max_retries=0)
        finally:
            run.kill()


def wyoming_port(run):
    (port,) = re.findall(r"tcp://127\.0\.0\.1:(\d+)", run.stderr.readline())
    return int(port)


def metric(client, name):
    metrics = HTTP.get(str(client.base_url.join("/metrics"))).text
    found = re.search(rf"^whisper_spec_{re.escape(name)} (.*)", metrics, re.M)
    return float(found[1]) if found else 0


def wait_until(condition):
    """For what the server does not announce. Returns the condition's first true value."""
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return value


def wait_for_metric(client, name, value):
    wait_until(lambda: metric(client, name) == value)


def transcribe(client, file=SAMPLES / "hello.wav", **fields):
    return client.audio.transcriptions.create(file=file, **{"model": "whisper-1"} | fields)


def speech(*names, rate):
    """The samples, a second apart, as 16-bit PCM at that rate."""
    samples = np.concatenate([part for name in names for part in (silence(1), sample(name))])
    positions = np.arange(0, len(samples), RATE / rate)
    return (32767 * np.interp(positions, np.arange(len(samples)), samples)).astype("<i2")


def pieces(audio, size=4801):
    """Of an odd size, so that they split samples."""
    return [audio[start : start + size] for start in range(0, len(audio), size)]
