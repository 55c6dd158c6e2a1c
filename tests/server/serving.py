"""The server as a program on loopback, and what its live clients send."""

import os
import re
import subprocess
import time
from contextlib import contextmanager

import httpx
import numpy as np
import openai

from tests.support.jobs import PROGRAM
from tests.support.speech import RATE, sample, silence

KEY = "sesame"


@contextmanager
def serving(*flags, model="tiny", environment=(), stdout=subprocess.DEVNULL):
    command = [*PROGRAM, "serve", "--port", "0", "--model", str(model), "--device", "cpu", *map(str, flags)]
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
    found = re.search(
        rf"^whisper_spec_{re.escape(name)} (.*)", httpx.get(str(client.base_url.join("/metrics"))).text, re.M
    )
    return float(found[1]) if found else 0


def wait_for_metric(client, name, value):
    while metric(client, name) != value:
        time.sleep(0.02)


def speech(*names, rate):
    """The samples, a second apart, as 16-bit PCM at that rate."""
    samples = np.concatenate([part for name in names for part in (silence(1), sample(name))])
    positions = np.arange(0, len(samples), RATE / rate)
    return (32767 * np.interp(positions, np.arange(len(samples)), samples)).astype("<i2")


def pieces(audio, size=4801):
    """Of an odd size, so that they split samples."""
    return [audio[start : start + size] for start in range(0, len(audio), size)]
