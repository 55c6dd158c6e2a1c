"""Even blocks of samples, and several channels as one."""

from collections.abc import Iterable, Iterator

import numpy as np

from whisper_spec.audio.features import Samples


def even_blocks(blocks: Iterable[Samples], size: int) -> Iterator[Samples]:
    """Blocks of `size` samples, so that nothing later depends on how a container packs its audio.
    One is shorter at the end, and where the channel count changes. blocks: (channels, samples)."""
    held: list[Samples] = []
    count = 0
    for block in blocks:
        if count and len(block) != len(held[0]):
            yield np.concatenate(held, axis=1)
            count = 0
        held = [*held, block] if count else [block]
        count += block.shape[1]
        if count >= size:
            joined, whole = np.concatenate(held, axis=1), count - count % size
            yield from np.split(joined[:, :whole], whole // size, axis=1)
            held, count = [joined[:, whole:]], count - whole
    if count:
        yield np.concatenate(held, axis=1)


class Downmix:
    """The mean of the channels that carry sound, with any that would cancel the loudest turned over."""

    def __init__(self) -> None:
        self._covariance = np.zeros((0, 0))

    def __call__(self, block: Samples) -> Samples:
        """block: (channels, samples). Returns (samples,)."""
        if len(block) == 1:
            return block[0]
        recent = np.einsum("in,jn->ij", block, block, dtype=np.float64)
        self._covariance = recent + (0.5 * self._covariance if self._covariance.shape == recent.shape else 0)
        power = self._covariance.diagonal()
        loudest = power.argmax()
        opposed = self._covariance[loudest] < -0.3 * np.sqrt(power * power[loudest])
        sounding = max(int((power > 1e-4 * power[loudest]).sum()), 1)
        return np.einsum("i,in->n", np.where(opposed, -1, 1).astype(np.float32), block) / np.float32(sounding)
