"""The parts of a report that need only texts, whether a model has just written them or they were on disk."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.scoring import Score, Scorer, accuracy, bootstrap_interval, error_rate
from whisper_spec.evaluation.speaker_scoring import SpeakerScore, pooled
from whisper_spec.evaluation.summary import Report


def text_report(texts: Mapping[Item, str], languages: Mapping[Item, str | None], scorer: Scorer) -> Report:
    """An item with no text has failed. It is scored as if nothing was heard, so that it cannot improve the score."""
    files = []
    by_language: dict[str, list[Score]] = defaultdict(list)
    for item, language in languages.items():
        file = {**_named(item), "language": language, "reference": item.reference, "text": texts.get(item), "wer": None}
        if item.reference is not None:
            score = scorer(item.reference, texts.get(item, ""), language)
            by_language[language or "unknown"].append(score)
            file |= {"wer": error_rate([score]), **asdict(score)}
        files.append(file | {"audio_seconds": None, "seconds": None, "difference": None})

    return {
        **accuracy([score for scores in by_language.values() for score in scores]),
        "by_language": {language: accuracy(by_language[language]) for language in sorted(by_language)},
        "by_file": files,
    }


def wer_difference(run: Report, first: Report) -> Report:
    """Its interval resamples the files in pairs, and so can tell two runs apart whose own intervals overlap."""
    pairs = [pair for pair in zip(run["by_file"], first["by_file"], strict=True) if pair[0]["wer"] is not None]
    if len(pairs) < 2:
        return {}
    extra_errors = [_n_errors(own) - _n_errors(other) for own, other in pairs]
    interval = bootstrap_interval(extra_errors, [own["length"] for own, _ in pairs])
    return {"wer_difference": run["wer"] - first["wer"], "wer_difference_interval": interval}


def _n_errors(file: Report) -> int:
    return file["substitutions"] + file["deletions"] + file["insertions"]


def speakers_report(scores: Mapping[Item, SpeakerScore]) -> Report | None:
    files = [{**_named(item), **pooled([score]), **score._asdict()} for item, score in scores.items()]
    return {**pooled(list(scores.values())), "by_file": files} if scores else None


def failures_report(errors: Mapping[Item, str], items: Sequence[Item]) -> list[Report]:
    return [{**_named(item), "error": errors[item]} for item in items if item in errors]


def _named(item: Item) -> Report:
    return {"file": item.name, "row": item.row}
