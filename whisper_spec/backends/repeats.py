"""The two options against repetition, as CTranslate2 has them. Both look only at what a window has generated, so the
target's choice at a position is the same whether a draft proposed the tokens before it or not."""

from collections.abc import Sequence

import numpy as np

from whisper_spec.options import Suppression


def penalise_repeats(logits: np.ndarray, generated: Sequence[int], suppression: Suppression) -> None:
    """logits: (vocab,), those after `generated`. Changes them in place."""
    seen = np.unique(np.array(generated, np.int64))
    penalty = np.float32(suppression.repetition_penalty)
    logits[seen] = np.where(logits[seen] < 0, logits[seen] * penalty, logits[seen] / penalty)

    if size := suppression.no_repeat_ngram_size:
        opening = generated[len(generated) - size + 1 :]
        for last in range(size - 1, len(generated)):
            if generated[last - size + 1 : last] == opening:
                logits[generated[last]] = -np.inf
