"""Finding the voices in a stream of sound, chunk by chunk. Only their frames and vectors are kept."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_spec.audio.features import SAMPLE_RATE, Samples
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

Frames = NDArray[np.int32]


class Track(NamedTuple):
    """What the segmentation takes for one voice in one chunk. It often misses a change between like voices, so every
    2 s of it has a vector of its own. Frames are counted from the chunk's start."""

    start_seconds: float  # of the chunk's first frame
    frames: Frames
    piece_frames: Frames  # (pieces,): the middle of each
    vectors: Samples  # (pieces, width)
    alone_seconds: float  # of sound in each piece that holds no other voice


class TrackFinder:
    def __init__(self, models: SpeakerModels) -> None:
        self.tracks: list[Track] = []
        self._models = models
        self._samples = np.zeros(0, np.float32)
        self._first_sample = 0
        self._first_frame = 0  # those before it were the last chunk's to decide

    def feed(self, samples: Samples, first_sample: int) -> None:
        """The samples follow the last ones, unless `finish` came between."""
        self._first_sample = first_sample - len(self._samples)
        self._samples = np.concatenate([self._samples, samples])
        while len(self._samples) >= CHUNK_SAMPLES:
            self.tracks += self._tracks_in(self._samples[:CHUNK_SAMPLES], CHUNK_FRAMES - _CONTEXT_FRAMES)
            n_used = (CHUNK_FRAMES - 2 * _CONTEXT_FRAMES) * FRAME_SAMPLES
            self._samples = self._samples[n_used:]
            self._first_sample += n_used
            self._first_frame = _CONTEXT_FRAMES

    def finish(self) -> None:
        n_frames = (len(self._samples) - FIRST_FRAME_SAMPLE) // FRAME_SAMPLES
        chunk = np.pad(self._samples, (0, CHUNK_SAMPLES - len(self._samples)))
        if n_frames > self._first_frame:
            self.tracks += self._tracks_in(chunk, min(n_frames, CHUNK_FRAMES))
        self._samples = self._samples[:0]
        self._first_frame = 0

    def _tracks_in(self, chunk: Samples, end_frame: int) -> Iterator[Track]:
        talks = self._models.voices_in(chunk)
        is_alone = talks.sum(axis=1) == 1
        sound = chunk[FIRST_FRAME_SAMPLE:][: CHUNK_FRAMES * FRAME_SAMPLES].reshape(CHUNK_FRAMES, FRAME_SAMPLES)
        start_seconds = (self._first_sample + FIRST_FRAME_SAMPLE) / SAMPLE_RATE
        for voice in talks.T:
            frames = self._first_frame + np.flatnonzero(voice[self._first_frame : end_frame]).astype(np.int32)
            if not len(frames):
                continue
            alone = np.flatnonzero(voice & is_alone)
            is_clean = len(alone) >= _MIN_ALONE_FRAMES
            pieces = self._pieces(alone if is_clean else np.flatnonzero(voice), end_frame)
            middles = np.array([piece[len(piece) // 2] for piece in pieces], np.int32)
            vectors = np.stack([self._models.embed(sound[piece].ravel()) for piece in pieces])
            yield Track(start_seconds, frames, middles, vectors, len(pieces[0]) * FRAME_SECONDS if is_clean else 0.0)

    def _pieces(self, frames: np.ndarray, end_frame: int) -> list[np.ndarray]:
        """Spread evenly over the frames that this chunk decides, and filled up with those around them."""
        first, end = np.searchsorted(frames, [self._first_frame, end_frame])
        n_pieces = max(round((end - first) / _PIECE_FRAMES + 0.2), 1)  # a rest of 0.3 of a piece gets one
        middles = first + (np.arange(n_pieces) + 0.5) * (end - first) / n_pieces
        starts = (middles - _PIECE_FRAMES / 2).clip(0, max(len(frames) - _PIECE_FRAMES, 0)).astype(int)
        return [frames[start : start + _PIECE_FRAMES] for start in starts]
