from itertools import pairwise

import numpy as np
import pytest

from tests.support.checkpoints import original
from tests.support.forms import save_ctranslate2
from tests.support.sounds import room_tone
from tests.support.speech import SAMPLES, sample, tokens, without_stats
from whisper_spec import Transcriber, WhisperSpecWarning

pytestmark = pytest.mark.slow

TWICE = np.concatenate([sample("hello.wav"), sample("weather.flac"), sample("hello.wav")])
OPTIONS = [{"repetition_penalty": 1.5}, {"no_repeat_ngram_size": 2}]
ONE_PASS = {"language": "en", "vad": False, "fallback": False}


@pytest.fixture(scope="module")
def usual(base):
    return base.transcribe(TWICE)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_a_draft_still_changes_nothing(base, usual, options):
    drafted = base.transcribe(TWICE, **options)
    assert drafted.stats.accepted > 0 and tokens(drafted) != tokens(usual)
    assert without_stats(drafted) == without_stats(base.transcribe(TWICE, speculate="never", **options))


def test_beams_repeat_no_pair_either(tiny):
    written = tokens(tiny.transcribe(TWICE, beam_size=2, no_repeat_ngram_size=2, timestamps=False, **ONE_PASS))
    pairs = list(pairwise(written))
    assert len(set(pairs)) == len(pairs) > 30


def test_the_tokens_are_faster_whispers(tmp_path):
    theirs = pytest.importorskip("faster_whisper", reason="needs faster-whisper to compare with")
    folder = save_ctranslate2(original("tiny"), tmp_path / "tiny", "float32", ["tokenizer.json"])
    peer = theirs.WhisperModel(str(folder), "cpu", cpu_threads=1)
    ours = Transcriber("tiny", None, precision="float32", device="cpu", timestamps=False, **ONE_PASS)
    # faster-whisper pads the features with zeros and not with silence, so the window is filled.
    sound = np.concatenate([TWICE, room_tone(30)])[: 30 * 16_000]
    results = []
    for options in OPTIONS:
        segments, _ = peer.transcribe(sound, "en", beam_size=1, temperature=0, without_timestamps=True, **options)
        results.append(tokens(ours.transcribe(sound, **options)))
        assert results[-1] == next(segments).tokens
    assert tokens(ours.transcribe(sound)) not in results


def test_text_made_up_in_silence_is_left_out_with_a_warning_and_speech_stays(tiny):
    keep_all = {"no_speech_threshold": None, "logprob_threshold": None, "padding": "full", **ONE_PASS}
    assert tiny.transcribe(room_tone(20), **keep_all).text
    with pytest.warns(WhisperSpecWarning, match="likely hallucination"):
        assert not tiny.transcribe(room_tone(20), hallucination_silence_threshold=2, **keep_all).text
    for name in ("yes.wav", "lighthouse.mp3", "interview.mp3"):
        assert (
            tiny.transcribe(SAMPLES / name, hallucination_silence_threshold=2).text
            == tiny.transcribe(SAMPLES / name).text
        )
