"""A window's language where it needs no vote, and a recording's language without its text."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby, pairwise

from whisper_spec.audio.excerpt import Excerpt
from whisper_spec.backends.hardware import computing
from whisper_spec.errors import AudioError
from whisper_spec.pipeline.batch import Batch
from whisper_spec.pipeline.language_vote import CLEAR_SECONDS, vote_weight
from whisper_spec.pipeline.recording import Recording
from whisper_spec.window import Detection, Purpose, Window

_CONFIDENT = 0.5
_CLEAR = 0.85  # the share that it takes to leave the recording's language
_TRACE = 0.02  # a few seconds of a language give it at least this share of their window
_MAX_NO_SPEECH_PROB = 0.5
_MIN_UTTERANCE_SECONDS = 2.0  # Whisper cannot tell the language of much less

Stretch = tuple[Excerpt, str]


def assign_language(window: Window, batch: Batch) -> None:
    """Leaves it None for the recording's vote. A window in several languages is `decoded` into children."""
    candidates = batch.models.family.candidate_languages(window.options)
    if len(candidates) == 1:
        window.language = candidates[0]
    elif window.options.multilingual and window.purpose is not Purpose.PARTIAL:
        _divide(window, _split_by_language(window, batch, None))


def follow_language(window: Window, batch: Batch) -> None:
    """For an encoded window that has the recording's language: leaves that where the speech clearly does."""
    shares, usual = window.detection.language_shares, str(window.language)
    if window.depth or window.options.multilingual or window.audio.speech_seconds() < CLEAR_SECONDS:
        return
    traces = [language for language, share in shares.items() if share >= _TRACE]
    if traces == [usual] or not traces:
        return
    may_split = window.purpose is Purpose.TRANSCRIPT and len(window.audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)) > 2
    if len(traces) > 1 and may_split:
        _divide(window, _split_by_language(window, batch, usual))
    else:
        window.language = _sure_language(window.detection, usual) or usual
    if window.decoded:
        batch.evict({window})
        window.encoding = None


def _divide(window: Window, stretches: list[Stretch]) -> None:
    if len(stretches) == 1:
        ((_, window.language),) = stretches
        return
    window.finish(window.split([audio for audio, _ in stretches]))
    for child, (_, language) in zip(window.result.children, stretches, strict=True):
        child.language = language


def _sure_language(detection: Detection, usual: str | None) -> str | None:
    language = detection.likeliest_language
    share = detection.language_shares[language]
    if usual in (None, language):
        return language if share >= _CONFIDENT else None
    return language if share >= _CLEAR and (detection.no_speech_prob or 0.0) < _MAX_NO_SPEECH_PROB else None


def _split_by_language(window: Window, batch: Batch, usual: str | None) -> list[Stretch]:
    """Stretches of one language each. An utterance in doubt goes with its nearest sure neighbour.
    `usual`: the recording's language, if it has one, with which a very short stretch stays."""
    audio = window.audio
    bounds = audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)
    detections = [_detect(audio.part(start, end), window, batch) for start, end in pairwise(bounds)]
    sure = {index: code for index, own in enumerate(detections) if (code := _sure_language(own, usual))}
    surest = max(detections, key=lambda own: max(own.language_shares.values()))
    sure = sure or {0: usual or surest.likeliest_language}

    def stretches(languages: list[str]) -> Iterator[tuple[Excerpt, str, int]]:
        for language, group in groupby(range(len(languages)), languages.__getitem__):
            indices = list(group)
            yield audio.part(bounds[indices[0]], bounds[indices[-1] + 1]), language, len(indices)

    nearest = [sure[min(sure, key=lambda other: abs(other - index))] for index in range(len(detections))]
    languages = []
    for part, language, n_utterances in stretches(nearest):
        languages += [usual if usual and part.speech_seconds() < _MIN_UTTERANCE_SECONDS else language] * n_utterances
    return [(part, language) for part, language, _ in stretches(languages)]


def _detect(part: Excerpt, window: Window, batch: Batch) -> Detection:
    utterance = Window(part, window.request, window.stats)
    batch.encode([utterance])
    batch.evict({utterance})
    return utterance.detection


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
