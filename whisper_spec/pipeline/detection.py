"""A recording's language, without its text."""

from collections import defaultdict

from whisper_spec.backends.hardware import computing
from whisper_spec.errors import AudioError
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language_vote import vote_weight
from whisper_spec.pipeline.recording import Recording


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
            for language, share in window.language_shares.items():
                seconds[language] += weight * share
    finally:
        recording.source.close()
    if recording.error:
        raise recording.error
    total = sum(seconds.values())
    if not total:
        raise AudioError(f"{recording.name}: there is no speech to tell a language by.")
    return {language: seconds[language] / total for language in sorted(seconds, key=lambda code: -seconds[code])}
