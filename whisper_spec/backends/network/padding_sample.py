"""The padding after a window's sound, as a sample of its frames that goes through the encoder with the sound.

The big models gather what a whole clip has in common in a few frames of the padding, their registers, so no table can
stand for those. They draw much attention and are like no other frame, so each is sampled and counts about once. The
other frames fall into kinds. One of each kind is sampled, and counts once for each frame that is most like it.
"""

import heapq
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from whisper_spec.backends.interface import Array
from whisper_spec.backends.network.operations import Operations, Padding

N_SAMPLED = 96  # registers included; the kernels need a multiple of 16

Frames = NDArray[np.int64]


class Sample(NamedTuple):
    frames: Frames  # (N_SAMPLED,)
    stand_ins: Frames  # for each frame of the padding, which of those stands for it


class PaddingSample:
    """A window's states are those of the sample and then those of its own frames, unless it was encoded whole."""

    n_counted = N_SAMPLED

    def __init__(self, stored: Mapping[str, np.ndarray], operations: Operations) -> None:
        """`stored` is from `rank_frames`."""
        self._ranking = stored["ranking"]
        self._distances = stored["distances"]
        self._n_positions = len(self._ranking)
        self._operations = operations

    def saves_work(self, n_frames: int) -> bool:
        """If not, the window is encoded whole."""
        return n_frames + N_SAMPLED < self._n_positions

    def after(self, n_frames: int) -> Sample:
        """For a window with that many frames of its own."""
        frames = self._ranking[self._ranking >= n_frames][:N_SAMPLED]
        stand_ins = self._distances[frames, n_frames:].argmin(axis=0)
        stand_ins[frames - n_frames] = np.arange(N_SAMPLED)  # even where two are equal
        return Sample(frames, stand_ins)

    def n_leading(self, n_states: int) -> int:
        """How many of a window's states come before its first frame's."""
        return 0 if n_states == self._n_positions else N_SAMPLED

    def counts(self, n_states: int, n_heads: int) -> Padding:
        """For attention over a window's states, in any layer."""
        counts: np.ndarray = np.ones(N_SAMPLED)
        if self.n_leading(n_states):
            counts = np.bincount(self.after(n_states - N_SAMPLED).stand_ins)
        log_counts = np.tile(np.log(counts).astype(np.float32), (n_heads, 1))
        return Padding(None, self._operations.activations(log_counts))

    def expanded(self, states: Array) -> Array:
        """A window's states as if it had been encoded whole, each frame of padding a copy of its stand-in."""
        if not self.n_leading(len(states)):
            return states
        stand_ins = self.after(len(states) - N_SAMPLED).stand_ins
        return states[np.concatenate([np.arange(N_SAMPLED, len(states)), stand_ins])]


def rank_frames(attention: np.ndarray, distances: np.ndarray) -> dict[str, np.ndarray]:
    """Orders the frames so that the first few after any point stand well for all after it. Each next one is that which
    most shortens the distances from all frames to their stand-ins, weighted by the attention that they draw.
    attention: (frames,), distances: (frames, frames)."""
    ranking = [int(attention.argmax())]
    nearest = distances[ranking[0]]
    # A frame's gain only falls as others are chosen, so it is worked out again only when it comes to the top.
    candidates = [(-np.inf, frame) for frame in range(len(attention)) if frame != ranking[0]]
    while candidates:
        _, frame = heapq.heappop(candidates)
        gain = float(((nearest - distances[frame]).clip(0) * attention).sum())
        if candidates and -gain > candidates[0][0]:
            heapq.heappush(candidates, (-gain, frame))
        else:
            ranking.append(frame)
            nearest = np.minimum(nearest, distances[frame])
    return {"ranking": np.array(ranking, np.int64), "distances": distances.astype(np.float32)}
