"""The samples, the optional speech corpus, and scoring for tests."""

import json
import os
import re
from functools import cache
from pathlib import Path

import jiwer
import numpy as np
import pytest

from whisper_spec.audio.source import open_audio

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "samples"
DATA = Path(os.environ.get("WHISPER_SPEC_DATA", ROOT.parent / "shared" / "data"))
RATE = 16_000


def read(audio, **keywords):
    """(channels, samples)"""
    with open_audio(audio, **keywords) as reader:
        return np.concatenate(list(reader.blocks()), axis=1)


@cache
def sample(name):
    return read(SAMPLES / name)[0]


def sample_text(name):
    return (SAMPLES / name).with_suffix(".txt").read_text(encoding="utf-8")


def silence(seconds):
    return np.zeros(round(seconds * RATE), np.float32)


def corpus(name):
    """A set's manifest rows, with whole paths. Skips the test where the corpus is absent."""
    manifest = DATA / name / "manifest.jsonl"
    if not manifest.is_file():
        pytest.skip(f"needs the {name} set under WHISPER_SPEC_DATA")
    rows = map(json.loads, manifest.read_text(encoding="utf-8").splitlines())
    return [row | {"audio": DATA / name / row["audio"]} for row in rows]


def edge_case(name):
    """A file of the `edges` set. Skips the test where that is absent."""
    path = DATA / "edges" / name
    if not path.is_file():
        pytest.skip("needs the edges set under WHISPER_SPEC_DATA")
    return path


def words(text):
    return re.findall(r"\w+", text.lower())


def errors(reference, hypothesis):
    return jiwer.process_words(" ".join(words(reference)), " ".join(words(hypothesis)))


def wer(reference, hypothesis):
    return errors(reference, hypothesis).wer


def tokens(transcript):
    return [token for segment in transcript.segments for token in segment.tokens]


def without_stats(transcript):
    return {key: value for key, value in transcript.to_dict().items() if key != "stats"}


def assert_a_draft_and_a_batch_change_no_bit(transcriber, audios, **options):
    plain = transcriber.transcribe_many(audios, speculate="never", batch_size=1, **options)
    drafted = list(transcriber.transcribe_many(audios, **options))
    assert sum(transcript.stats.accepted for transcript in drafted) > 10
    assert list(map(without_stats, drafted)) == list(map(without_stats, plain))


def assert_times_in_order(transcript):
    for segment in transcript.segments:
        assert 0 <= segment.start <= segment.end <= transcript.duration
    starts = [segment.start for segment in transcript.segments]
    assert starts == sorted(starts)
