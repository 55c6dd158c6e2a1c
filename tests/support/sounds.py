"""Sounds that are not speech."""

import numpy as np

RATE = 16_000


def tone(hertz, seconds):
    return np.sin(2 * np.pi * hertz * np.arange(round(seconds * RATE)) / RATE).astype(np.float32)


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 0.03, round(seconds * RATE)).astype(np.float32)


def music(seconds):
    """Plucked notes."""
    notes = np.random.default_rng(0).choice([262, 294, 330, 392, 440, 523], 2 * seconds)
    decay = np.exp(-5 * np.arange(RATE // 2) / RATE)
    return 0.2 * np.concatenate([(tone(n, 0.5) + tone(2 * n, 0.5) / 2 + tone(1.5 * n, 0.5) / 3) * decay for n in notes])


def chords(seconds):
    """An organ, whose overtones cover a voice's."""
    pitches = 220 * 2 ** (np.random.default_rng(1).choice(14, (seconds, 3)) / 12)
    held = [sum(tone(pitch * k, 1) / k for pitch in chord for k in range(1, 7)) for chord in pitches]
    return 0.05 * np.concatenate(held)


def under(sound, speech, decibels):
    """The speech, with the sound that much louder."""
    louder = sound[: len(speech)] * speech.std() / sound.std() * 10 ** (decibels / 20)
    return ((speech + louder) / 4).astype(np.float32)


def room_tone(seconds):
    return hiss(seconds) / 100


def chime():
    decay = np.exp(-3 * np.arange(RATE) / RATE)
    return (0.2 * sum(tone(880 * k, 1) * decay**k / k for k in (1, 2.76, 5.4))).astype(np.float32)


def click():
    return (10 * hiss(0.05) * np.exp(-300 * np.arange(800) / RATE)).astype(np.float32)


def whispered(speech):
    """Noise, shaped frame by frame like the speech's smoothed spectrum."""
    taper = np.hanning(513)[:-1]
    noise = np.random.default_rng(0).normal(size=len(speech))
    result = np.zeros(len(speech))
    for start in range(0, len(speech) - 512, 128):
        frame = slice(start, start + 512)
        cepstrum = np.fft.irfft(np.log(np.abs(np.fft.rfft(speech[frame] * taper)) + 1e-6))
        cepstrum[30:-29] = 0
        envelope = np.exp(np.fft.rfft(cepstrum).real)
        result[frame] += np.fft.irfft(np.fft.rfft(noise[frame] * taper) * envelope) * taper
    return (0.006 * result / result.std()).astype(np.float32)
