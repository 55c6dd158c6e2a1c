"""Detecting a window's language, and the places where it changes."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from torch import Tensor

from whisper_spec.audio.speech import runs
from whisper_spec.audio.window import Window, to_frames
from whisper_spec.whisper.vocabulary import Vocabulary

CONFIDENT = 0.5
_MIN_PAUSE = to_frames(0.2)
_MIN_UTTERANCE = to_frames(2.0)  # Whisper cannot tell the language of much less


def likeliest_language(probabilities: Tensor, vocabulary: Vocabulary, candidates: Sequence[str]) -> tuple[str, float]:
    """The language, and its share among the candidates. probabilities: (vocab,), after the start token."""
    codes = list(candidates or vocabulary.languages)
    shares = probabilities[[vocabulary.languages[code] for code in codes]].tolist()
    return codes[shares.index(max(shares))], max(shares) / max(sum(shares), 1e-30)


def _utterance_bounds(window: Window) -> list[int]:
    """Frames at which the language could change: the longest pauses that leave enough speech between them."""
    bounds = [0, window.n_frames]
    if window.speech is not None:
        for start, end in sorted(runs(~window.speech), key=lambda pause: pause[0] - pause[1]):
            cut = (start + end) // 2
            spoken = (window.speech[min(cut, bound) : max(cut, bound)].sum() for bound in bounds)
            if end - start >= _MIN_PAUSE and min(spoken) >= _MIN_UTTERANCE * (
                0.5 if end - start > 4 * _MIN_PAUSE else 1
            ):
                bounds.append(cut)
    return sorted(bounds)


def split_by_language(window: Window, detect: Callable[[Window], tuple[str, float]]) -> list[tuple[Window, str]]:
    """The window as stretches of one language each. An utterance in doubt goes with its nearest sure neighbour."""
    bounds = _utterance_bounds(window)
    found = [detect(window.part(start, end)) for start, end in pairwise(bounds)]
    sure = [i for i, (_, share) in enumerate(found) if share >= CONFIDENT] or [
        max(range(len(found)), key=lambda i: found[i][1])
    ]
    languages = [found[min(sure, key=lambda j: abs(j - i))][0] for i in range(len(found))]
    stretches, first = [], 0
    for language, group in groupby(languages):
        last = first + len(list(group))
        stretches.append((window.part(bounds[first], bounds[last]), language))
        first = last
    return stretches
