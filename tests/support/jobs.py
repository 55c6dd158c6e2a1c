"""Archives to transcribe, and what a job leaves."""

import json
import re
import shutil
import sys
from itertools import count

import numpy as np
import soundfile

from tests.support.speech import RATE, SAMPLES, sample, silence

PROGRAM = [sys.executable, "-m", "whisper_spec"]


def write_talk(path, n_windows, channels=1):
    """English and German clips, with long pauses between them."""
    clips = [sample(("hello.wav", "weather.flac", "german.flac")[i % 3]) for i in range(n_windows)]
    samples = np.concatenate([part for clip in clips for part in (clip, silence(4))])
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, np.stack([np.roll(samples, 6 * RATE * i) for i in range(channels)], axis=1), RATE)
    return path


def copy_clips(folder, names, clip="hello.wav"):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(SAMPLES / clip, folder / name)
    return folder


def output_files(folder):
    return sorted(path for path in folder.rglob("*") if path.is_file() and ".whisper-spec" not in path.parts)


def outputs(folder):
    """By name, with the statistics left out of JSON, and out of the JSON that a page holds."""

    def content(path):
        if path.suffix == ".json":
            return json.loads(path.read_bytes()) | {"stats": None}
        return re.sub(rb'"stats":\{[^{}]*\}', b"", path.read_bytes())

    return {path.relative_to(folder).as_posix(): content(path) for path in output_files(folder)}


def interrupt_after(monkeypatch, owner, name, n_calls):
    original, calls = getattr(owner, name), count(1)

    def interrupted(*arguments):
        original(*arguments)
        if next(calls) == n_calls:
            raise KeyboardInterrupt

    monkeypatch.setattr(owner, name, interrupted)
