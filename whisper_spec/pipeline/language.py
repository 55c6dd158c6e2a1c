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
_TRACE = 0.01  # a few seconds of a language give it at least this share of their window
_TRACE_OF_THE_REST = 0.4  # and this much of what the likeliest leaves. An accent spreads that over many.
_CATCH_ALLS = ("cy", "la", "nn")  # what Whisper makes of British English, and of speech that it cannot place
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
    detection, usual, audio = window.detection, str(window.language), window.audio
    if window.depth or window.options.multilingual or audio.speech_seconds() < CLEAR_SECONDS:
        return
    is_mixed = window.purpose is Purpose.TRANSCRIPT and _has_second_language(window, usual)
    if is_mixed and len(audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)) > 2:
        _divide(window, _split_by_language(window, batch, usual))
    else:
        window.language = _sure_language(detection, window, usual) or usual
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


def _may_follow(language: str, window: Window, usual: str) -> bool:
    return language not in _CATCH_ALLS or language == usual or language in window.options.languages


def _has_second_language(window: Window, usual: str) -> bool:
    shares = window.detection.language_shares
    _, *others = sorted((shares[code] for code in shares if _may_follow(code, window, usual)), reverse=True)
    return bool(others) and others[0] >= max(_TRACE, _TRACE_OF_THE_REST * sum(others))


def _sure_language(detection: Detection, window: Window, usual: str | None) -> str | None:
    language = detection.likeliest_language
    share = detection.language_shares[language]
    if usual is None or language == usual:
        return language if share >= _CONFIDENT else None
    is_speech = (detection.no_speech_prob or 0.0) < _MAX_NO_SPEECH_PROB
    return language if share >= _CLEAR and is_speech and _may_follow(language, window, usual) else None


def _split_by_language(window: Window, batch: Batch, usual: str | None) -> list[Stretch]:
    """Stretches of one language each. An utterance in doubt goes with the likelier of its sure neighbours.
    `usual`: the recording's language, if it has one, with which a very short stretch stays."""
    audio = window.audio
    bounds = audio.utterance_bounds(_MIN_UTTERANCE_SECONDS)
    detections = [_detect(audio.part(start, end), window, batch) for start, end in pairwise(bounds)]
    sure = {index: code for index, own in enumerate(detections) if (code := _sure_language(own, window, usual))}
    surest = max(detections, key=lambda own: max(own.language_shares.values()))
    sure = sure or {0: usual or surest.likeliest_language}

    def stretches(languages: list[str]) -> Iterator[tuple[Excerpt, str, int]]:
        for language, group in groupby(range(len(languages)), languages.__getitem__):
            indices = list(group)
            yield audio.part(bounds[indices[0]], bounds[indices[-1] + 1]), language, len(indices)

    def neighbours_language(index: int) -> str:
        before = [sure[other] for other in sure if other <= index][-1:]
        after = [sure[other] for other in sure if other >= index][:1]
        return max(before + after, key=lambda code: detections[index].language_shares.get(code, 0.0))

    languages = []
    for part, language, n_utterances in stretches(list(map(neighbours_language, range(len(detections))))):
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
