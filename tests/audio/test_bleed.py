import numpy as np
import pytest

from tests.support.sounds import room_tone
from tests.support.speech import RATE, edge_case, sample, silence, wer
from whisper_spec.audio.channels import BLOCK, even_blocks, without_bleed

N = 5 * RATE


def microphones(left, right, leak_decibels):
    """Each voice reaches the other microphone 5 ms late, and with an echo."""
    path = np.zeros(RATE // 5)
    path[80] = 1
    path[400:] = np.random.default_rng(0).normal(0, 0.02, len(path) - 400) * np.linspace(1, 0, len(path) - 400) ** 3
    path *= 10 ** (leak_decibels / 20) / np.linalg.norm(path)
    leaks = [np.convolve(voice, path)[: len(voice)] for voice in (right, left)]
    return (np.stack([left, right]) + leaks + room_tone(len(left) / RATE)).astype(np.float32)


def kept_shares(sound, span):
    cleaned = np.concatenate(list(without_bleed(even_blocks([sound], BLOCK))), axis=1)
    return (cleaned[:, span] ** 2).sum(axis=1) / (sound[:, span] ** 2).sum(axis=1)


def voices():
    talk = sample("interview.mp3")
    return talk[:N], talk[6 * RATE :][:N]


@pytest.mark.parametrize("leak_decibels", [-10, -16, -30])
def test_a_voice_stays_on_its_own_channel(leak_decibels):
    host, guest = voices()
    sound = microphones(np.append(host, silence(6)), np.append(silence(6), guest), leak_decibels)
    own, leak = kept_shares(sound, slice(0, N))
    assert own > 0.999 and leak < 0.1
    leak, own = kept_shares(sound, slice(-N, None))
    assert own > 0.999 and leak < 0.1


@pytest.mark.parametrize("gain", [1, 0.3])
def test_two_who_talk_at_once_are_both_kept_even_if_one_is_quiet(gain):
    host, guest = voices()
    assert kept_shares(microphones(host, gain * guest, -20), slice(None)).min() > 0.95


@pytest.mark.parametrize("n_channels", [2, 8])
def test_a_copy_at_the_same_level_is_left_alone(n_channels):
    host, _ = voices()
    assert kept_shares(np.stack([host] * n_channels), slice(None)).tolist() == [1] * n_channels


@pytest.mark.slow
def test_each_sentence_of_a_real_recording_is_written_once(base):
    path = edge_case("bleed.flac")
    transcript = base.transcribe(path, split_channels=True, word_timestamps=True)
    for segment in transcript.segments:
        assert segment.channel == (5.8 < (segment.start + segment.end) / 2 < 11.6)
    assert wer(base.transcribe(path).text, transcript.text) < 0.15
