"""A window's language where it needs no vote, and a recording's language without its text."""

from collections import defaultdict
from collections.abc import Callable
from itertools import groupby, pairwise

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.hardware import computing
from whisper_spec.errors import AudioError
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language_vote import vote_weight
from whisper_spec.pipeline.recording import Recording
from whisper_spec.window import Purpose, Window

_CONFIDENT = 0.5
_MIN_UTTERANCE_SECONDS = 2.0  # Whisper cannot tell the language of much less


def assign_language(window: Window, batch: Batch) -> None:
    """Leaves it None for the recording's vote. A window in several languages is `decoded` into children."""
    candidates = batch.models.family.candidate_languages(window.options)
    if len(candidates) == 1:
        window.language = candidates[0]
        return
    if not window.options.multilingual or window.purpose is Purpose.PARTIAL:
        return

    def detect(part: Excerpt) -> dict[str, float]:
        utterance = Window(part, window.request, window.stats)
        batch.encode([utterance])
        batch.evict({utterance})
        return utterance.detection.language_shares

    stretches = _split_by_language(window.audio, detect)
    if len(stretches) == 1:
        ((_, window.language),) = stretches
        return
    window.finish(window.split([audio for audio, _ in stretches]))
    for child, (_, language) in zip(window.result.children, stretches, strict=True):
        child.language = language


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


def language_probabilities(recording: Recording, batch: Batch) -> dict[str, float]:
    """By the vote that a transcription holds, likeliest first. It reads no further than that needs."""
    seconds: dict[str, float] = defaultdict(float)
    try:
        while not recording.vote.released and (window := recording.next_window()) and window.language is None:
            with computing(batch.models.threads):
                batch.encode([window])
            batch.evict({window})
            recording.vote.cast(window)
            weight = vote_weight(window)
            for language, share in window.detection.language_shares.items():
                seconds[language] += weight * share
    finally:
        recording.source.close()
    if recording.error:
        raise recording.error
    total = sum(seconds.values())
    if not total:
        raise AudioError(f"{recording.name}: there is no speech to tell a language by.")
    return {language: seconds[language] / total for language in sorted(seconds, key=lambda code: -seconds[code])}
