"""An evaluation's results as plain data: the JSON report, from which the table and the page are made."""

import os
import platform
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import torch

from whisper_spec.backends.kernels.instruction_set import chosen_instruction_set
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.evaluation.acceptance import acceptance
from whisper_spec.evaluation.contestants import Contestant
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.machine import peak_memory_bytes, processor, versions
from whisper_spec.evaluation.measure import Entrant, Evaluation, Outcome
from whisper_spec.evaluation.rounds import miss_report
from whisper_spec.evaluation.scoring import Score, Scorer, accuracy, error_rate, scoring_languages
from whisper_spec.evaluation.speaker_scoring import SpeakerScore, pooled
from whisper_spec.evaluation.speed import decoding_speedup, end_to_end_speedup, latency, mean_seconds
from whisper_spec.evaluation.system import System

FORMAT_VERSION = 1  # keys may be added; none is removed or changes its meaning
Report = dict[str, Any]


def make_report(evaluation: Evaluation, items: Sequence[Item], normalizer: str, settings: Report) -> Report:
    contestants = evaluation.contestants
    scorer = Scorer(normalizer, contestants.plain.system.checkpoint.spellings)
    plain_outcomes = evaluation.outcomes[contestants.plain]
    detected = {item: outcome.first.language for item, outcome in plain_outcomes.items()}
    languages = scoring_languages(items, detected, evaluation.options)

    settings = settings | _settings(evaluation, normalizer)

    def run_report(contestant: Entrant) -> Report:
        return _run_report(contestant, evaluation, languages, scorer)

    return {
        "format_version": FORMAT_VERSION,
        "hardware": _hardware(contestants.plain.system, settings["precision"]),
        "versions": versions(),
        "settings": settings,
        "peak_memory_bytes": peak_memory_bytes(),
        "failures": _failures(items, evaluation.failures),
        "warnings": evaluation.warnings,
        "plain": run_report(contestants.plain),
        "runs": [run_report(contestant) for contestant in contestants.runs],
        "ceiling": run_report(contestants.ceiling) if contestants.ceiling else None,
        "baseline": run_report(contestants.baseline) if contestants.baseline else None,
        "speakers": _speakers(evaluation.speaker_scores) if evaluation.speaker_scores else None,
    }


def _speakers(scores: Mapping[Item, SpeakerScore]) -> Report:
    files = [
        {"file": item.name, "row": item.row, **pooled([score]), **score._asdict()} for item, score in scores.items()
    ]
    return {**pooled(list(scores.values())), "by_file": files}


def _hardware(system: System, precision: str) -> Report:
    return {
        "processor": processor(),
        "cpus": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "kernels": chosen_instruction_set() if precision == "int8" else None,
        "gpu": torch.cuda.get_device_name(system.device) if system.device.type == "cuda" else None,
    }


def _settings(evaluation: Evaluation, normalizer: str) -> Report:
    """As they were resolved: no model, device, precision, back end or padding is `auto` here."""
    system = evaluation.contestants.plain.system
    return {
        "model": system.checkpoint.label,
        **_revision(system.checkpoint),
        "device": str(system.device),
        "repeats": evaluation.repeats,
        "normalizer": normalizer,
        **asdict(evaluation.options),
        **system.settings(evaluation.options),
    }


def _revision(checkpoint: Checkpoint) -> Report:
    return {"revision": checkpoint.name.revision, "commit": checkpoint.commit}


def _failures(items: Sequence[Item], errors: Mapping[Item, str]) -> list[Report]:
    failed = [item for item in items if item in errors]
    return [{"file": item.name, "row": item.row, "error": errors[item]} for item in failed]


def _run_report(
    contestant: Entrant, evaluation: Evaluation, languages: Mapping[Item, str | None], scorer: Scorer
) -> Report:
    by_item = evaluation.outcomes[contestant]
    outcomes = list(by_item.values())
    plain = list(evaluation.outcomes[evaluation.contestants.plain].values())
    report: Report = {
        "name": contestant.name,
        "draft": None,
        "files": len(outcomes),
        "load_seconds": contestant.load_seconds,
    }
    trials = [outcome.trials for outcome in outcomes]
    plain_trials = [outcome.trials for outcome in plain]
    report |= latency(trials)
    report |= end_to_end_speedup(trials, plain_trials)
    if isinstance(contestant, Contestant):
        report |= decoding_speedup(trials, plain_trials)
        report |= _what_ran(contestant, outcomes, evaluation.options.task)
    if isinstance(contestant, Contestant) and contestant is not evaluation.contestants.ceiling:
        report |= _exactness(contestant, outcomes, plain)
        report |= acceptance([outcome.first.stats for outcome in outcomes if outcome.first.stats])
        report["misses"] = miss_report(sum((outcome.misses for outcome in outcomes), Counter()))
    report |= _scores(by_item, languages, scorer)
    return report


def _what_ran(contestant: Contestant, outcomes: Sequence[Outcome], task: str) -> Report:
    name = contestant.name
    draft = contestant.draft
    trials = [outcome.first for outcome in outcomes]
    used = sorted({trial.stats.draft for trial in trials if trial.stats and trial.stats.draft})
    if draft == "auto" and used:  # only now is it known what that stood for
        draft = ", ".join(used)
        name = name.replace("auto", draft, 1)

    languages = sorted({language for trial in trials for language in trial.window_languages})
    checkpoints = contestant.system.draft_checkpoints(languages, task)
    return {
        "name": name,
        "draft": draft,
        "draft_length": contestant.changes.get("draft_length"),
        "draft_checkpoints": [{"name": checkpoint.label, **_revision(checkpoint)} for checkpoint in checkpoints],
        "changes": dict(contestant.changes),
    }


def _exactness(contestant: Contestant, outcomes: Sequence[Outcome], plain: Sequence[Outcome]) -> Report:
    n_identical = sum(outcome.difference is None for outcome in outcomes)
    n_same_text = sum(own.first.text == other.first.text for own, other in zip(outcomes, plain, strict=True))
    return {
        "identical": n_identical if contestant.is_lossless else None,
        "same_text": None if contestant.is_lossless else n_same_text,
        "checked_tokens": sum(outcome.checked_tokens for outcome in outcomes),
    }


def _scores(outcomes: Mapping[Item, Outcome], languages: Mapping[Item, str | None], scorer: Scorer) -> Report:
    files = []
    by_language: dict[str, list[Score]] = defaultdict(list)
    for item, language in languages.items():
        outcome = outcomes.get(item)
        score = None
        if item.reference is not None:
            # A file that failed is scored as if nothing was heard, so that it cannot improve the score.
            text = outcome.first.text if outcome else ""
            score = scorer(item.reference, text, language)
            by_language[language or "unknown"].append(score)
        files.append(_file_report(item, language, outcome, score))

    all_scores = [score for scores in by_language.values() for score in scores]
    return {
        **accuracy(all_scores),
        "by_language": {language: accuracy(by_language[language]) for language in sorted(by_language)},
        "by_file": files,
    }


def _file_report(item: Item, language: str | None, outcome: Outcome | None, score: Score | None) -> Report:
    report: Report = {
        "file": item.name,
        "row": item.row,
        "language": language,
        "reference": item.reference,
        "text": outcome.first.text if outcome else None,
        "audio_seconds": outcome.first.audio_seconds if outcome else None,
        "seconds": mean_seconds(outcome.trials) if outcome else None,
        "difference": outcome.difference if outcome else None,
        "wer": error_rate([score]) if score else None,
    }
    if score:
        report |= asdict(score)
    return report
