"""An evaluation's results as plain data: the JSON report, from which the table and the page are made."""

import math
import os
import platform
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from itertools import zip_longest
from statistics import fmean, stdev

import numpy as np
import torch
from scipy.special import stdtrit

from whisper_spec.backends.kernels.instruction_set import chosen_instruction_set
from whisper_spec.checkpoints.checkpoint import Checkpoint
from whisper_spec.evaluation.contestants import Contestant
from whisper_spec.evaluation.dataset import Item
from whisper_spec.evaluation.machine import peak_memory_bytes, processor, versions
from whisper_spec.evaluation.measure import MISS_KINDS, Evaluation, Miss, Outcome
from whisper_spec.evaluation.scoring import Scorer, scoring_languages
from whisper_spec.evaluation.summary import FORMAT_VERSION, Report
from whisper_spec.evaluation.systems import Run
from whisper_spec.evaluation.text_report import failures_report, speakers_report, text_report
from whisper_spec.transcript.stats import STAGES, Stats

_N_COMMONEST_MISSES = 10


def make_report(evaluation: Evaluation, items: Sequence[Item], settings: Report) -> Report:
    contestants = evaluation.contestants
    system = contestants.plain.system
    scorer = Scorer(settings["normalizer"])
    detected = {item: outcome.first.language for item, outcome in evaluation.outcomes[contestants.plain].items()}
    languages = scoring_languages(items, detected, evaluation.options)

    def run_report(contestant: Contestant) -> Report:
        return _measures(contestant, evaluation) | _scores(evaluation.outcomes[contestant], languages, scorer)

    # As they were resolved: no model, device, precision, back end or padding is `auto` here.
    settings = {
        **settings,
        "model": system.checkpoint.label,
        **_revision(system.checkpoint),
        "device": str(system.device),
        "repeats": evaluation.repeats,
        **asdict(evaluation.options),
        **system.settings(evaluation.options),
    }
    return {
        "format_version": FORMAT_VERSION,
        "hardware": {
            "processor": processor(),
            "cpus": os.cpu_count(),
            "system": f"{platform.system()} {platform.machine()}",
            "kernels": chosen_instruction_set() if settings["precision"] == "int8" else None,
            "gpu": torch.cuda.get_device_name(system.device) if system.device.type == "cuda" else None,
        },
        "versions": versions(),
        "settings": settings,
        "peak_memory_bytes": peak_memory_bytes(),
        "failures": failures_report(evaluation.failures, items),
        "warnings": evaluation.warnings,
        "plain": run_report(contestants.plain),
        "runs": [run_report(contestant) for contestant in contestants.runs],
        "ceiling": run_report(contestants.ceiling) if contestants.ceiling else None,
        "baseline": run_report(contestants.baseline) if contestants.baseline else None,
        "speakers": speakers_report(evaluation.speaker_scores),
    }


def _revision(checkpoint: Checkpoint) -> Report:
    return {"revision": checkpoint.name.revision, "commit": checkpoint.commit}


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _measures(contestant: Contestant, evaluation: Evaluation) -> Report:
    outcomes = list(evaluation.outcomes[contestant].values())
    plain = list(evaluation.outcomes[evaluation.contestants.plain].values())
    report: Report = {
        "name": contestant.name,
        "draft": None,
        "files": len(outcomes),
        "load_seconds": contestant.load_seconds,
    }

    def speedup(key: str, seconds_of: Callable[[Run], float]) -> Report:
        seconds, plain_seconds = _totals_by_repeat(outcomes, seconds_of), _totals_by_repeat(plain, seconds_of)
        interval = None if contestant is evaluation.contestants.plain else speedup_interval(plain_seconds, seconds)
        return {key: _ratio(sum(plain_seconds), sum(seconds)), f"{key}_interval": interval}

    report |= _times(outcomes)
    report |= speedup("speedup", lambda run: run.seconds)
    if contestant.baseline:
        return report
    report |= speedup("decoding_speedup", lambda run: run.stats.draft_seconds + run.stats.verify_seconds)
    report |= _what_ran(contestant, outcomes, evaluation.options.task)
    if contestant is evaluation.contestants.ceiling:
        return report
    report |= _exactness(contestant, outcomes, plain)
    report |= acceptance([outcome.first.stats for outcome in outcomes])
    report["misses"] = _misses(sum((outcome.check.misses for outcome in outcomes), Counter()))
    return report


def _times(outcomes: Sequence[Outcome]) -> Report:
    """A file's time is the mean over its repeats."""
    file_seconds = [outcome.seconds for outcome in outcomes]
    audio_seconds = sum(outcome.first.audio_seconds for outcome in outcomes)
    runs = [run for outcome in outcomes for run in outcome.repeats]
    first_segments = [run.first_segment_seconds for run in runs if run.first_segment_seconds is not None]
    total_seconds = sum(run.seconds for run in runs)
    shares = {stage.key: _ratio(sum(stage.seconds(run.stats) for run in runs), total_seconds) for stage in STAGES}
    return {
        "seconds": sum(file_seconds),
        "seconds_by_repeat": _totals_by_repeat(outcomes, lambda run: run.seconds),
        "median_seconds": _percentile(file_seconds, 50),
        "p95_seconds": _percentile(file_seconds, 95),
        "first_segment_seconds": _percentile(first_segments, 50),
        "times_real_time": _ratio(audio_seconds, sum(file_seconds)) or None,
        "shares": shares if any(shares.values()) else None,
    }


def _percentile(values: Sequence[float], percent: int) -> float | None:
    return float(np.percentile(values, percent)) if values else None


def _totals_by_repeat(outcomes: Sequence[Outcome], seconds_of: Callable[[Run], float]) -> list[float]:
    by_repeat = zip(*(outcome.repeats for outcome in outcomes), strict=True)
    return [sum(map(seconds_of, runs)) for runs in by_repeat]


def speedup_interval(plain_seconds: Sequence[float], seconds: Sequence[float]) -> list[float] | None:
    """The 95% interval of sum(plain_seconds) / sum(seconds), given each repeat's totals. None for one repeat.

    Student's t on the logarithms of the paired ratios: a bootstrap over so few repeats would be far too narrow.
    """
    n_repeats = len(seconds)
    if n_repeats < 2 or min(*plain_seconds, *seconds) <= 0:
        return None
    log_ratios = [math.log(plain / own) for plain, own in zip(plain_seconds, seconds, strict=True)]
    standard_error = stdev(log_ratios) / math.sqrt(n_repeats)
    factor = math.exp(stdtrit(n_repeats - 1, 0.975) * standard_error)
    speedup = fmean(plain_seconds) / fmean(seconds)
    return [speedup / factor, speedup * factor]


def _what_ran(contestant: Contestant, outcomes: Sequence[Outcome], task: str) -> Report:
    name = contestant.name
    draft = contestant.draft
    runs = [outcome.first for outcome in outcomes]
    used = sorted({run.stats.draft for run in runs if run.stats.draft})
    if draft == "auto" and used:  # only now is it known what that stood for
        draft = ", ".join(used)
        name = name.replace("auto", draft, 1)

    languages = sorted({language for run in runs for language in run.window_languages})
    checkpoints = contestant.system.draft_checkpoints(languages, task)
    return {
        "name": name,
        "draft": draft,
        "draft_length": contestant.changes.get("draft_length"),
        "draft_checkpoints": [{"name": checkpoint.label, **_revision(checkpoint)} for checkpoint in checkpoints],
        "changes": dict(contestant.changes),
    }


def _exactness(contestant: Contestant, outcomes: Sequence[Outcome], plain: Sequence[Outcome]) -> Report:
    n_identical = sum(outcome.check.difference is None for outcome in outcomes)
    n_same_text = sum(own.first.text == other.first.text for own, other in zip(outcomes, plain, strict=True))
    return {
        "identical": n_identical if contestant.is_lossless else None,
        "same_text": None if contestant.is_lossless else n_same_text,
        "checked_tokens": sum(outcome.check.n_drafted for outcome in outcomes),
    }


def acceptance(all_stats: Sequence[Stats]) -> Report:
    def total(name: str) -> int:
        return sum(getattr(stats, name) for stats in all_stats)

    def by_position(name: str) -> Iterable[int]:
        return map(sum, zip_longest(*(getattr(stats, f"{name}_by_position") for stats in all_stats), fillvalue=0))

    def counts(judged: int, accepted: int) -> Report:
        return {"judged": judged, "accepted": accepted, "acceptance": _ratio(accepted, judged)}

    positions = zip(by_position("drafted"), by_position("judged"), by_position("accepted"), strict=True)
    return {
        "acceptance": _ratio(total("accepted"), total("drafted")),
        "tokens_per_target_pass": _ratio(total("tokens"), total("target_passes")),
        "acceptance_by_position": [
            {"position": position, "drafted": drafted, **counts(judged, accepted)}
            for position, (drafted, judged, accepted) in enumerate(positions, 1)
        ],
        "acceptance_by_kind": {
            "text": counts(total("judged_text"), total("accepted_text")),
            "timestamps": counts(total("judged_timestamps"), total("accepted_timestamps")),
        },
    }


def _misses(misses: Counter[Miss]) -> Report:
    by_kind: Counter[str] = Counter()
    for miss, count in misses.items():
        by_kind[miss.kind] += count
    commonest = misses.most_common(_N_COMMONEST_MISSES)
    return {
        "count": misses.total(),
        "shares": {kind: _ratio(by_kind[kind], misses.total()) for kind in MISS_KINDS},
        "commonest": [{**miss._asdict(), "kind": miss.kind, "count": count} for miss, count in commonest],
    }


def _scores(outcomes: Mapping[Item, Outcome], languages: Mapping[Item, str | None], scorer: Scorer) -> Report:
    report = text_report({item: outcome.first.text for item, outcome in outcomes.items()}, languages, scorer)
    for item, file in zip(languages, report["by_file"], strict=True):
        if outcome := outcomes.get(item):
            file["audio_seconds"] = outcome.first.audio_seconds
            file["seconds"] = outcome.seconds
            file["difference"] = outcome.check.difference
    return report
