"""Groups of pieces of speech, and how alike their voices are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from whisper_spec.audio.channels import NO_CHANNEL
from whisper_spec.diarization.tracks import Track

_HALF_NOISE_SECONDS = 1.2  # in a piece this long, half of the vector is the voice and half is chance
_OVERLAPPED_SECONDS = 0.25  # what a piece counts for in which someone else talks too
_MIN_VOICE_SHARE = 0.15  # of a sum's squared length, even if its pieces disagree
_OTHER_CHANNEL = 0.35  # taken off a likeness


@dataclass(frozen=True)
class Groups:
    """Each field has a row for each group."""

    sums: np.ndarray  # of its pieces' vectors, each times its seconds
    noise: np.ndarray  # the part of the sum's squared length that is expected to be chance
    seconds: np.ndarray
    channels: np.ndarray  # where most of it was heard

    @classmethod
    def of_pieces(cls, tracks: list[Track]) -> Self:
        owners = [track for track in tracks for _ in track.vectors]
        seconds = np.array([track.alone_seconds or _OVERLAPPED_SECONDS for track in owners])
        sums = seconds[:, None] * np.concatenate([track.vectors for track in tracks])
        noise = seconds**2 * _HALF_NOISE_SECONDS / (seconds + _HALF_NOISE_SECONDS)
        return cls(sums, noise, seconds, np.array([track.channel for track in owners]))

    def __len__(self) -> int:
        return len(self.seconds)

    def merged(self, labels: np.ndarray) -> Self:
        """Those with the same label become one."""
        members = labels == np.unique(labels)[:, None]
        channels = np.unique(self.channels)
        by_channel = (members * self.seconds) @ (self.channels[:, None] == channels)
        return type(self)(
            members @ self.sums, members @ self.noise, members @ self.seconds, channels[by_channel.argmax(1)]
        )

    @cached_property
    def voices(self) -> np.ndarray:
        """Chance lowers the cosine between brief groups. These are longer than 1 by as much as makes up for that."""
        power = (self.sums**2).sum(axis=1)
        return self.sums / np.sqrt(np.maximum(power - self.noise, _MIN_VOICE_SHARE * power))[:, None]

    def likeness(self, others: Self) -> np.ndarray:
        """About 1 for the same voice, however little there is of it, and 0.1 for unrelated ones: (these, others)."""
        own, other = self.channels[:, None], others.channels
        is_apart = (own != other) & (own != NO_CHANNEL) & (other != NO_CHANNEL)
        return self.voices @ others.voices.T - _OTHER_CHANNEL * is_apart
