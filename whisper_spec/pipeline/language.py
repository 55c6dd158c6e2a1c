"""Detecting a window's language, and the places where it changes."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from torch import Tensor

from whisper_spec.audio.window import Window
from whisper_spec.whisper.vocabulary import Vocabulary

CONFIDENT = 0.5
_MIN_UTTERANCE_SECONDS = 2.0  # Whisper cannot tell the language of much less


def language_shares(probabilities: Tensor, vocabulary: Vocabulary, candidates: Sequence[str]) -> dict[str, float]:
    """Each candidate's share of their probability. probabilities: (vocab,), after the start token."""
    codes = list(candidates or vocabulary.languages)
    own = probabilities[[vocabulary.languages[code] for code in codes]].nan_to_num().tolist()
    total = max(sum(own), 1e-30)
    return {code: probability / total for code, probability in zip(codes, own, strict=True)}


def split_by_language(window: Window, detect: Callable[[Window], tuple[str, float]]) -> list[tuple[Window, str]]:
    """The window as stretches of one language each. An utterance in doubt goes with its nearest sure neighbour."""
    bounds = window.utterance_bounds(_MIN_UTTERANCE_SECONDS)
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
