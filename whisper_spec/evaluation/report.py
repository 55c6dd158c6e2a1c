"""An evaluation's results as plain data: the JSON report, from which the table and the page are made."""

import os
import platform
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import torch

from whisper_spec.backends.kernels.binding import chosen_instruction_set
from whisper_spec.checkpoints.files import read_json
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.machine import peak_memory_bytes, processor, versions
from whisper_spec.evaluation.measure import Contestant, Evaluation, Outcome
from whisper_spec.evaluation.scoring import Score, Scorer, accuracy, error_rate
from whisper_spec.languages import WRITTEN_WITHOUT_SPACES, is_unspaced
from whisper_spec.transcript.stats import STAGES

FORMAT_VERSION = 1
Report = dict[str, Any]

_DECODING = ["draft_seconds", "verify_seconds"]


def _ratio(a: float, b: float) -> float | None:
    return a / b if b else None


def _total(contestant: Contestant, names: Sequence[str]) -> float:
    return sum(getattr(o.stats, name) for o in contestant.outcomes.values() if o.stats for name in names)


def _seconds(contestant: Contestant) -> float:
    return sum(outcome.seconds for outcome in contestant.outcomes.values())


def _latency(contestant: Contestant) -> Report:
    outcomes = contestant.outcomes.values()
    seconds = [outcome.seconds for outcome in outcomes]
    firsts = [o.first_segment_seconds for o in outcomes if o.first_segment_seconds is not None]
    shares = {stage.key: _ratio(_total(contestant, stage.fields), sum(seconds)) for stage in STAGES}
    return {
        "load_seconds": contestant.load_seconds,
        "seconds": sum(seconds),
        "median_seconds": float(np.median(seconds)) if seconds else None,
        "p95_seconds": float(np.percentile(seconds, 95)) if seconds else None,
        "first_segment_seconds": float(np.median(firsts)) if firsts else None,
        "times_real_time": _ratio(sum(outcome.audio_seconds for outcome in outcomes), sum(seconds)),
        "shares": shares if any(shares.values()) else None,
    }


def _speculation(contestant: Contestant, plain: Contestant) -> Report:
    outcomes = contestant.outcomes.values()
    return {
        "identical": sum(outcome.difference is None for outcome in outcomes),
        "checked_tokens": sum(outcome.checked_tokens for outcome in outcomes),
        "acceptance": _ratio(_total(contestant, ["accepted"]), _total(contestant, ["drafted"])),
        "tokens_per_target_pass": _ratio(_total(contestant, ["tokens"]), _total(contestant, ["target_passes"])),
        "decoding_speedup": _ratio(_total(plain, _DECODING), _total(contestant, _DECODING)),
    }


def _file_report(item: Item, language: str | None, outcome: Outcome | None, score: Score | None) -> Report:
    report: Report = {"file": item.name, "row": item.row, "language": language, "reference": item.reference}
    for name in ("text", "audio_seconds", "seconds", "difference"):
        report[name] = getattr(outcome, name, None)
    counts = asdict(score) if score else {}
    return report | {"wer": error_rate([score] if score else [])} | counts


def _scoring_languages(evaluation: Evaluation, items: Sequence[Item]) -> dict[Item, str | None]:
    """As given, or else the one most often detected among references of the same kind of script. So a file is
    scored in the same units whether it was heard rightly, taken for another language, or not read at all."""
    options, heard = evaluation.options, evaluation.plain.outcomes
    if options.task == "translate":
        return dict.fromkeys(items, "en")
    given = options.languages[0] if len(options.languages) == 1 else None
    unspaced = {item: is_unspaced(item.reference or "") for item in items}
    detected: dict[bool, Counter[str]] = {False: Counter(), True: Counter()}
    for item, outcome in heard.items():
        if outcome.language and (outcome.language in WRITTEN_WITHOUT_SPACES) == unspaced[item]:
            detected[unspaced[item]][outcome.language] += 1

    def likeliest(item: Item) -> str | None:
        own, counts = heard[item].language if item in heard else None, detected[unspaced[item]]
        if own and counts[own] >= max(counts.total() / 10, 1):  # one of the set's languages, not a stray guess
            return own
        return counts.most_common(1)[0][0] if counts else "zh" if unspaced[item] else None

    return {item: item.language or given or likeliest(item) for item in items}


def _run_report(contestant: Contestant, evaluation: Evaluation, items: Sequence[Item], scorer: Scorer) -> Report:
    files, by_language, languages = [], defaultdict(list), _scoring_languages(evaluation, items)
    for item in items:
        outcome, language = contestant.outcomes.get(item), languages[item]
        # A file that failed is scored as if nothing was heard, so that it cannot improve the score.
        score = None if item.reference is None else scorer(item.reference, outcome.text if outcome else "", language)
        if score:
            by_language[language or "unknown"].append(score)
        files.append(_file_report(item, language, outcome, score))
    used = sorted({o.stats.draft for o in contestant.outcomes.values() if o.stats and o.stats.draft})
    return {
        "draft": ", ".join(used) if contestant.draft == "auto" and used else contestant.draft,
        "files": len(contestant.outcomes),
        **accuracy([score for scores in by_language.values() for score in scores]),
        **_latency(contestant),
        "speedup": _ratio(_seconds(evaluation.plain), _seconds(contestant)),
        **({} if contestant is evaluation.baseline else _speculation(contestant, evaluation.plain)),
        "by_language": {language: accuracy(scores) for language, scores in sorted(by_language.items())},
        "by_file": files,
    }


def make_report(evaluation: Evaluation, items: Sequence[Item], normalizer: str, settings: Report) -> Report:
    models, backend = evaluation.models, evaluation.models.backend
    spellings = models.checkpoint.folder / "normalizer.json"
    scorer = Scorer(normalizer, read_json(spellings) if spellings.is_file() else None)
    resolved = {
        "model": models.target.label,
        "device": str(backend.device),
        "precision": backend.precision,
        "threads": models.threads,
    }
    return {
        "format_version": FORMAT_VERSION,
        "hardware": {
            "processor": processor(),
            "cpus": os.cpu_count(),
            "system": f"{platform.system()} {platform.machine()}",
            "kernels": chosen_instruction_set() if backend.precision == "int8" else None,
            "gpu": torch.cuda.get_device_name(backend.device) if backend.device.type == "cuda" else None,
        },
        "versions": versions(),
        "settings": settings | resolved | {"normalizer": normalizer} | asdict(evaluation.options),
        "peak_memory_bytes": peak_memory_bytes(),
        "failures": [
            {"file": i.name, "row": i.row, "error": evaluation.failures[i]} for i in items if i in evaluation.failures
        ],
        "plain": _run_report(evaluation.plain, evaluation, items, scorer),
        "runs": [_run_report(run, evaluation, items, scorer) for run in evaluation.runs],
        "baseline": evaluation.baseline and _run_report(evaluation.baseline, evaluation, items, scorer),
    }
