"""A report as a table of rounded figures."""

from collections.abc import Iterator
from itertools import pairwise

from whisper_spec.evaluation.summary import Report, by_model, columns, counted, prefix
from whisper_spec.transcript.stats import STAGES

Table = list[list[str]]
Cells = Iterator[tuple[str, str]]  # each row's label, and one run's figure
_RowKey = tuple[str, int]  # a label, and how many rows above have it too

_SINGLE_POSITIONS = 8  # later ones have few guesses each, and share a row


def table(report: Report) -> Table:
    """One row a measure, after a header, with one column for each run of each model. An empty row is left out."""
    figures: list[dict[_RowKey, str]] = []
    for model in by_model(report):
        runs = [run | {"name": prefix(model, report) + run["name"]} for run in columns(model)]
        figures += [_by_row(_column(run, runs[0])) for run in runs]

    keys = list(figures[0])
    for own in figures:  # models may hear different languages, each of which has a row
        for above, key in pairwise(own):
            if key not in keys:
                keys.insert(keys.index(above) + 1, key)
    rows = [[key[0], *(own.get(key, "") for own in figures)] for key in keys]
    return [row for row in rows if any(row[1:])]


def _by_row(cells: Cells) -> dict[_RowKey, str]:
    figures: dict[_RowKey, str] = {}
    for label, figure in cells:
        figures[label, sum(label == earlier for earlier, _ in figures)] = figure
    return figures


def in_blocks(rows: Table, n_runs: int) -> list[Table]:
    """A wide table as several, each with the labels and at most `n_runs` columns of figures."""
    blocks = []
    for first in range(1, len(rows[0]), n_runs):
        block = [[row[0], *row[first : first + n_runs]] for row in rows]
        blocks.append([row for row in block if any(row[1:])])
    return blocks


def share_of(counts: Report) -> str:
    """Such as `85% of 120`. Empty if no guess was judged."""
    if not counts["judged"]:
        return ""
    return f"{counts['accepted'] / counts['judged']:.0%} of {counts['judged']}"


def _column(run: Report, plain: Report) -> Cells:
    yield "", run["name"]
    yield "Identical to plain", _figure(run["identical"], f"{{}} of {run['files']} files")
    yield "Same text, with punctuation", _figure(run["same_text"], f"{{}} of {run['files']} files")
    if run["by_language"]:
        yield from _accuracy(run)
    speakers = run["speakers"]
    yield "Diarization error", _figure(speakers and speakers["der"], "{:.1%}")
    yield "Words under the right speaker", _figure(speakers and speakers["word_accuracy"], "{:.1%}")
    n_right = f"{speakers['right_counts']} of {counted(speakers['files'], 'file')}" if speakers else ""
    yield "Number of speakers right", n_right

    yield "Times real time", _figure(run["times_real_time"], "{:.1f}x")
    for key, scope in (("speedup", "end to end"), ("decoding_speedup", "decoding")):
        yield f"Speed over plain, {scope}", _figure(run[key], "{:.2f}x")
        yield "  95% interval", _figure(run[f"{key}_interval"], "{0[0]:.2f}x to {0[1]:.2f}x")
    yield from _acceptance(run)
    yield "Rounds that ended in a miss", str(run["misses"]["count"] or "")
    for kind in plain["misses"]["shares"]:
        yield f"  {kind}", _figure(run["misses"]["shares"].get(kind), "{:.0%}")
    yield "Tokens a target pass", _figure(run["tokens_per_target_pass"], "{:.1f}")

    yield "A file, median", _figure(run["median_seconds"], "{:.2f} s")
    yield "A file, 95th percentile", _figure(run["p95_seconds"], "{:.2f} s")
    yield "First segment, median", _figure(run["first_segment_seconds"], "{:.2f} s")
    yield "Total time", _figure(run["seconds"], "{:.1f} s")
    shares = run["shares"] or {}
    for stage in STAGES:
        yield f"  {stage.label}", _figure(shares.get(stage.key), "{:.0%}")
    yield "Loading, not counted above", _figure(run["load_seconds"], "{:.1f} s")


def _accuracy(run: Report) -> Cells:
    by_language = run["by_language"]
    units = {language: "WER" if scores["cer"] is None else "CER" for language, scores in by_language.items()}
    pooled_unit = "WER" if "WER" in units.values() else "CER"
    yield f"{pooled_unit} (95% interval)", _error_rate(run)
    interval = _figure(run["wer_difference_interval"], " ({0[0]:+.1%} to {0[1]:+.1%})")
    yield "  minus the first column's", _figure(run["wer_difference"], "{:+.2%}") + interval
    if len(by_language) > 1:
        for language, scores in by_language.items():
            yield f"  {language} {units[language]}, {counted(scores['scored_files'], 'file')}", _error_rate(scores)
    yield "  substituted / deleted / inserted", f"{run['substitutions']}/{run['deletions']}/{run['insertions']}"
    yield "  inserted in runs of 4 or more", _figure(run["inserted_in_runs"], "{}")
    yield "  dropped in runs of 4 or more", _figure(run["dropped_in_runs"], "{}")


def _error_rate(scores: Report) -> str:
    return _figure(scores["wer"], "{:.2%}") + _figure(scores["wer_interval"], " ({0[0]:.1%} to {0[1]:.1%})")


def _acceptance(run: Report) -> Cells:
    yield "Drafted tokens accepted", _figure(run["acceptance"], "{:.0%}")
    for kind, counts in run["acceptance_by_kind"].items():
        yield f"  of those judged, {kind}", share_of(counts)
    positions = run["acceptance_by_position"]
    groups = {f"position {index + 1}": positions[index : index + 1] for index in range(_SINGLE_POSITIONS)}
    groups["later"] = positions[_SINGLE_POSITIONS:]
    for name, group in groups.items():
        totals = {key: sum(counts[key] for counts in group) for key in ("judged", "accepted")}
        yield f"  of those judged, {name}", share_of(totals)


def _figure(value: object, form: str) -> str:
    return "" if value is None else form.format(value)
