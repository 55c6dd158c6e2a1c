"""A run's times, and its speed-up over plain decoding. A time is the mean over the repeats."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean, stdev
from typing import Any

import numpy as np

from whisper_spec.evaluation.system import Trial
from whisper_spec.transcript.stats import STAGES

# Student's t at 97.5%, by degrees of freedom. Between two entries, the wider one is taken.
_T_VALUES = {1: 12.706, 2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 9: 2.262, 14: 2.145, 29: 2.045}

Repeats = Sequence[Trial]  # of one item through one contestant


def mean_seconds(repeats: Repeats) -> float:
    return fmean(trial.seconds for trial in repeats)


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def latency(by_item: Sequence[Repeats]) -> dict[str, Any]:
    file_seconds = [mean_seconds(repeats) for repeats in by_item]
    audio_seconds = sum(repeats[0].audio_seconds for repeats in by_item)
    trials = [trial for repeats in by_item for trial in repeats]
    first_segments = [trial.first_segment_seconds for trial in trials if trial.first_segment_seconds is not None]
    return {
        "seconds": sum(file_seconds),
        "seconds_by_repeat": _totals_by_repeat(by_item, _whole_seconds),
        "median_seconds": _percentile(file_seconds, 50),
        "p95_seconds": _percentile(file_seconds, 95),
        "first_segment_seconds": _percentile(first_segments, 50),
        "times_real_time": ratio(audio_seconds, sum(file_seconds)) or None,
        "shares": _stage_shares(trials),
    }


def end_to_end_speedup(by_item: Sequence[Repeats], plain: Sequence[Repeats]) -> dict[str, Any]:
    speedup, interval = _speedup(by_item, plain, _whole_seconds)
    return {"speedup": speedup, "speedup_interval": interval}


def decoding_speedup(by_item: Sequence[Repeats], plain: Sequence[Repeats]) -> dict[str, Any]:
    speedup, interval = _speedup(by_item, plain, _decoding_seconds)
    return {"decoding_speedup": speedup, "decoding_speedup_interval": interval}


def speedup_interval(plain_seconds: Sequence[float], seconds: Sequence[float]) -> list[float] | None:
    """The 95% interval of sum(plain_seconds) / sum(seconds), given each repeat's totals. None for one repeat.

    Student's t on the logarithms of the paired ratios: a bootstrap over so few repeats would be far too narrow.
    """
    n_repeats = len(seconds)
    if n_repeats < 2 or min(*plain_seconds, *seconds) <= 0:
        return None
    log_ratios = [math.log(plain / own) for plain, own in zip(plain_seconds, seconds, strict=True)]
    standard_error = stdev(log_ratios) / math.sqrt(n_repeats)
    degrees = max(listed for listed in _T_VALUES if listed < n_repeats)
    factor = math.exp(_T_VALUES[degrees] * standard_error)
    speedup = fmean(plain_seconds) / fmean(seconds)
    return [speedup / factor, speedup * factor]


def _speedup(
    by_item: Sequence[Repeats], plain: Sequence[Repeats], seconds_of: Callable[[Trial], float]
) -> tuple[float | None, list[float] | None]:
    plain_seconds = _totals_by_repeat(plain, seconds_of)
    seconds = _totals_by_repeat(by_item, seconds_of)
    speedup = ratio(sum(plain_seconds), sum(seconds))
    is_plain = all(own is other for own, other in zip(by_item, plain, strict=True))
    interval = None if is_plain else speedup_interval(plain_seconds, seconds)
    return speedup, interval


def _totals_by_repeat(by_item: Sequence[Repeats], seconds_of: Callable[[Trial], float]) -> list[float]:
    by_repeat = zip(*by_item, strict=True)
    return [sum(map(seconds_of, trials)) for trials in by_repeat]


def _whole_seconds(trial: Trial) -> float:
    return trial.seconds


def _decoding_seconds(trial: Trial) -> float:
    return trial.stats.draft_seconds + trial.stats.verify_seconds if trial.stats else 0.0


def _percentile(values: Sequence[float], percent: int) -> float | None:
    return float(np.percentile(values, percent)) if values else None


def _stage_shares(trials: Sequence[Trial]) -> dict[str, float | None] | None:
    total_seconds = sum(trial.seconds for trial in trials)
    all_stats = [trial.stats for trial in trials if trial.stats]
    shares = {}
    for stage in STAGES:
        stage_seconds = sum(map(stage.seconds, all_stats))
        shares[stage.key] = ratio(stage_seconds, total_seconds)
    return shares if any(shares.values()) else None
