"""A window's language, where it needs no vote: given, or followed from utterance to utterance."""

from collections.abc import Callable
from itertools import groupby, pairwise

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.pipeline.batch import Batch
from whisper_spec.window import Window

_CONFIDENT = 0.5
_MIN_UTTERANCE_SECONDS = 2.0  # Whisper cannot tell the language of much less


def assign_language(window: Window, batch: Batch) -> None:
    """Leaves it None for the recording's vote. A window in several languages is `decoded` into children."""
    candidates = batch.models.family.candidate_languages(window.options)
    if len(candidates) == 1:
        window.language = candidates[0]
        return
    if not window.options.multilingual or window.is_partial:
        return

    def detect(part: Excerpt) -> dict[str, float]:
        utterance = Window(part, window.request, window.stats)
        batch.encode([utterance])
        batch.evict({utterance})
        return utterance.language_shares

    stretches = _split_by_language(window.audio, detect)
    if len(stretches) == 1:
        ((_, window.language),) = stretches
        return
    for audio, language in stretches:
        window.add_child(audio, language)
    window.decoded = True


def _split_by_language(audio: Excerpt, detect: Callable[[Excerpt], dict[str, float]]) -> list[tuple[Excerpt, str]]:
    """Stretches of one language each. An utterance in doubt goes with its nearest sure neighbour."""
    bounds = audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)
    shares = [detect(audio.part(start, end)) for start, end in pairwise(bounds)]
    likeliest = [max(own, key=own.__getitem__) for own in shares]
    confidences = [max(own.values()) for own in shares]
    sure = [index for index, confidence in enumerate(confidences) if confidence >= _CONFIDENT]
    sure = sure or [confidences.index(max(confidences))]

    def language_at(index: int) -> str:
        return likeliest[min(sure, key=lambda neighbour: abs(neighbour - index))]

    stretches = []
    for language, group in groupby(range(len(shares)), language_at):
        indices = list(group)
        stretches.append((audio.part(bounds[indices[0]], bounds[indices[-1] + 1]), language))
    return stretches
