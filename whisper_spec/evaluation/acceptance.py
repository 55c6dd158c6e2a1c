"""How a run's proposals fared, over all its recordings."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from whisper_spec.evaluation.speed import ratio
from whisper_spec.transcript.stats import Stats


def acceptance(all_stats: Sequence[Stats]) -> dict[str, Any]:
    def total(name: str) -> int:
        return sum(getattr(stats, name) for stats in all_stats)

    return {
        "acceptance": ratio(total("accepted"), total("drafted")),
        "tokens_per_target_pass": ratio(total("tokens"), total("target_passes")),
        "acceptance_by_position": _by_position(all_stats),
        "acceptance_by_kind": {
            "text": _counts(total("judged_text"), total("accepted_text")),
            "timestamps": _counts(total("judged_timestamps"), total("accepted_timestamps")),
        },
    }


def _counts(judged: int, accepted: int) -> dict[str, Any]:
    """Out of the judged guesses: one that follows a rejected guess was neither right nor wrong."""
    return {"judged": judged, "accepted": accepted, "acceptance": ratio(accepted, judged)}


def _by_position(all_stats: Sequence[Stats]) -> list[dict[str, Any]]:
    drafted = _add_up(stats.drafted_by_position for stats in all_stats)
    judged = _add_up(stats.judged_by_position for stats in all_stats)
    accepted = _add_up(stats.accepted_by_position for stats in all_stats)
    positions = []
    for index, n_drafted in enumerate(drafted):
        counts = _counts(judged[index], accepted[index])
        positions.append({"position": index + 1, "drafted": n_drafted, **counts})
    return positions


def _add_up(lists: Iterable[list[int]]) -> list[int]:
    return [sum(counts) for counts in zip_longest(*lists, fillvalue=0)]
