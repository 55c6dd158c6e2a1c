"""Finding the voices in a stream of sound, chunk by chunk. Only their frames and vectors are kept."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_spec.audio.channels import NO_CHANNEL
from whisper_spec.audio.features import SAMPLE_RATE, Samples
from whisper_spec.audio.speech import Flags, runs
from whisper_spec.diarization.models import (
    CHUNK_FRAMES,
    CHUNK_SAMPLES,
    FIRST_FRAME_SAMPLE,
    FRAME_SAMPLES,
    PIECE_SAMPLES,
    SpeakerModels,
)

FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
_PIECE_FRAMES = PIECE_SAMPLES // FRAME_SAMPLES
_CONTEXT_FRAMES = 59  # 1 s at either end of a chunk, where its neighbour hears more, and so decides
_MIN_ALONE_FRAMES = 15  # a voice with less sound to itself is embedded with whoever talks over it
_MIN_FRAMES = 8  # less is a click, or the segmentation's doubt about who begins
_PAUSE_FRAMES = 30  # half a second
_LOCATED_SHARE = 0.6  # of an utterance's frames, that one channel or another must have to itself
_ABOVE_TELEPHONE = 4500 * FRAME_SAMPLES // SAMPLE_RATE  # the first such band in a frame's spectrum
_MAX_POWER_ABOVE = 5e-5  # of all the power; a distant microphone has ten times as much

Frames = NDArray[np.int32]


class Track(NamedTuple):
    """One utterance in one chunk. The segmentation often misses a change between like voices, so a pause ends a track,
    and every 2 s of it has a vector of its own. Frames are counted from the chunk's start."""

    start_seconds: float  # of the chunk's first frame
    channel: int  # the one that carries it alone, or NO_CHANNEL
    frames: Frames
    piece_frames: Frames  # (pieces,): the middle of each
    vectors: Samples  # (pieces, width)
    alone_seconds: float  # of sound in each piece that holds no other voice
    is_narrow: bool  # as on a telephone

    @property
    def span(self) -> tuple[float, float]:
        first, last = self.start_seconds + self.frames[[0, -1]] * FRAME_SECONDS
        return first, last + FRAME_SECONDS


def is_telephone(tracks: list[Track]) -> bool:
    return 2 * sum(track.is_narrow for track in tracks) > len(tracks)


class TrackFinder:
    def __init__(self, models: SpeakerModels) -> None:
        self.tracks: list[Track] = []
        self._models = models
        self._sound = np.zeros((2, 0), np.float32)
        self._first_sample = 0
        self._first_frame = 0  # those before it were the last chunk's to decide

    @property
    def next_sample(self) -> int:
        return self._first_sample + self._sound.shape[1]

    def feed(self, sound: Samples, first_sample: int) -> None:
        """sound: (2, samples), as `located_downmix` gives it. It follows the last, unless `finish` came between."""
        self._first_sample = first_sample - self._sound.shape[1]
        self._sound = np.concatenate([self._sound, sound], axis=1)
        while self._sound.shape[1] >= CHUNK_SAMPLES:
            chunk = self._sound[:, :CHUNK_SAMPLES]
            talks = self._models.voices_in(chunk[0])
            end_frame, n_context = _hand_over(talks)
            self.tracks += self._tracks_in(chunk, talks, end_frame)
            n_used = (end_frame - n_context) * FRAME_SAMPLES
            self._sound = self._sound[:, n_used:]
            self._first_sample += n_used
            self._first_frame = n_context

    def finish(self) -> None:
        n_samples = self._sound.shape[1]
        n_frames = (n_samples - FIRST_FRAME_SAMPLE) // FRAME_SAMPLES
        chunk = np.pad(self._sound, ((0, 0), (0, CHUNK_SAMPLES - n_samples)))
        if n_frames > self._first_frame:
            self.tracks += self._tracks_in(chunk, self._models.voices_in(chunk[0]), min(n_frames, CHUNK_FRAMES))
        self._sound = self._sound[:, :0]
        self._first_frame = 0

    def _tracks_in(self, chunk: Samples, talks: Flags, end_frame: int) -> Iterator[Track]:
        is_alone = talks.sum(axis=1) == 1
        in_frames = chunk[:, FIRST_FRAME_SAMPLE:][:, : CHUNK_FRAMES * FRAME_SAMPLES]
        sound, channels = in_frames.reshape(2, CHUNK_FRAMES, FRAME_SAMPLES)
        start_seconds = (self._first_sample + FIRST_FRAME_SAMPLE) / SAMPLE_RATE
        for channel, heard in _utterances(talks, channels[:, 0].astype(int)):
            frames = heard[(self._first_frame <= heard) & (heard < end_frame)]
            if not len(frames) or len(heard) < _MIN_FRAMES:
                continue
            alone = heard[is_alone[heard]]
            is_clean = len(alone) >= _MIN_ALONE_FRAMES
            pieces = self._pieces(alone if is_clean else heard, end_frame)
            middles = np.array([piece[len(piece) // 2] for piece in pieces], np.int32)
            vectors = np.stack([self._models.embed(sound[piece].ravel()) for piece in pieces])
            alone_seconds = len(pieces[0]) * FRAME_SECONDS if is_clean else 0.0
            yield Track(start_seconds, channel, frames, middles, vectors, alone_seconds, _is_narrow(sound[heard[::4]]))

    def _pieces(self, frames: np.ndarray, end_frame: int) -> list[np.ndarray]:
        """Spread evenly over the frames that this chunk decides, and filled up with those around them."""
        first, end = np.searchsorted(frames, [self._first_frame, end_frame])
        n_pieces = max(round((end - first) / _PIECE_FRAMES), 1)
        middles = first + (np.arange(n_pieces) + 0.5) * (end - first) / n_pieces
        starts = (middles - _PIECE_FRAMES / 2).clip(0, max(len(frames) - _PIECE_FRAMES, 0)).astype(int)
        return [frames[start : start + _PIECE_FRAMES] for start in starts]


def _hand_over(talks: Flags) -> tuple[int, int]:
    """The frame from which the next chunk decides, and how many before it that chunk hears. In a pause it needs none,
    and no utterance is embedded twice."""
    for start, end in reversed(runs(talks.sum(axis=1) == 0)):
        if end - start >= _PAUSE_FRAMES and end > CHUNK_FRAMES - 3 * _CONTEXT_FRAMES:
            return end - _PAUSE_FRAMES // 2, 0
    return CHUNK_FRAMES - _CONTEXT_FRAMES, _CONTEXT_FRAMES


def _utterances(talks: Flags, channels: np.ndarray) -> Iterator[tuple[int, Frames]]:
    """talks: (frames, voices). channels: (frames,). Yields each one's channel and frames."""
    is_located = (channels != NO_CHANNEL) & (talks.sum(axis=1) == 1)
    for voice in talks.T[talks.any(axis=0)]:
        frames = np.flatnonzero(voice).astype(np.int32)
        for utterance in np.split(frames, np.flatnonzero(np.diff(frames) > _PAUSE_FRAMES) + 1):
            located = utterance[is_located[utterance]]
            if len(located) < _LOCATED_SHARE * len(utterance):
                yield NO_CHANNEL, utterance
                continue
            last_located = located[(np.searchsorted(located, utterance, "right") - 1).clip(0)]
            for channel in np.unique(channels[located]).tolist():
                yield channel, utterance[channels[last_located] == channel]


def _is_narrow(frames: Samples) -> bool:
    """frames: (frames, samples)."""
    powers = np.abs(np.fft.rfft(frames * np.hanning(FRAME_SAMPLES))) ** 2
    return bool(powers[:, _ABOVE_TELEPHONE:].sum() < _MAX_POWER_ABOVE * powers.sum())
