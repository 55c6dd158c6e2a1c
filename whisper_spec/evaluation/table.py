"""A report as a table of rounded figures. An older report may lack the keys read with `get`."""

from collections.abc import Callable
from functools import partial

from whisper_spec.evaluation.summary import Report, columns, counted
from whisper_spec.transcript.stats import STAGES

Table = list[list[str]]
Measure = tuple[str, Callable[[Report], str]]  # a row's label, and its cell for a run

_SINGLE_POSITIONS = 8  # later ones have few guesses each, and share a row


def table(report: Report) -> Table:
    """One row a measure, after a header, with one column a run. A row that would be empty is left out."""
    plain = report["plain"]
    shares = plain["shares"] or {}
    measures: list[Measure] = [
        ("Identical to plain", _identical),
        ("Same text, with punctuation", _same_text),
        *_accuracy_measures(plain["by_language"]),
        *_speaker_measures(report.get("speakers"), plain),
        ("Times real time", partial(_figure, "times_real_time", "{:.1f}x")),
        ("Speed over plain, end to end", partial(_figure, "speedup", "{:.2f}x")),
        ("  95% interval", partial(_interval, "speedup_interval")),
        ("Speed over plain, decoding", partial(_figure, "decoding_speedup", "{:.2f}x")),
        ("  95% interval", partial(_interval, "decoding_speedup_interval")),
        ("Drafted tokens accepted", partial(_figure, "acceptance", "{:.0%}")),
        *_acceptance_measures(),
        ("Rounds that ended in a miss", _n_misses),
        *[(f"  {kind}", partial(_miss_share, kind)) for kind in plain.get("misses", {}).get("shares", ())],
        ("Tokens a target pass", partial(_figure, "tokens_per_target_pass", "{:.1f}")),
        ("A file, median", partial(_figure, "median_seconds", "{:.2f} s")),
        ("A file, 95th percentile", partial(_figure, "p95_seconds", "{:.2f} s")),
        ("First segment, median", partial(_figure, "first_segment_seconds", "{:.2f} s")),
        ("Total time", partial(_figure, "seconds", "{:.1f} s")),
        *[(f"  {stage.label}", partial(_stage_share, stage.key)) for stage in STAGES if stage.key in shares],
        ("Loading, not counted above", partial(_figure, "load_seconds", "{:.1f} s")),
    ]
    names, runs = zip(*columns(report), strict=True)
    rows = [["", *names]]
    for label, cell_for in measures:
        cells = [cell_for(run) for run in runs]
        if any(cells):
            rows.append([label, *cells])
    return rows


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


def _accuracy_measures(by_language: Report) -> list[Measure]:
    if not by_language:
        return []
    units = {language: "WER" if scores["cer"] is None else "CER" for language, scores in by_language.items()}
    pooled_unit = "WER" if "WER" in units.values() else "CER"
    measures: list[Measure] = [(f"{pooled_unit} (95% interval)", _error_rate)]
    if len(by_language) > 1:
        for language, scores in by_language.items():
            label = f"  {language} {units[language]}, {counted(scores['scored_files'], 'file')}"
            measures.append((label, partial(_language_error_rate, language)))
    measures.append(("  substituted / deleted / inserted", _error_counts))
    measures.append(("  inserted in runs of 4 or more", partial(_figure, "inserted_in_runs", "{}")))
    measures.append(("  dropped in runs of 4 or more", partial(_figure, "dropped_in_runs", "{}")))
    return measures


def _speaker_measures(speakers: Report | None, plain: Report) -> list[Measure]:
    """In the plain run's column alone: a draft changes no word, and so no speaker."""
    if not speakers:
        return []
    cells = {
        "Diarization error": _figure("der", "{:.1%}", speakers),
        "Words under the right speaker": _figure("word_accuracy", "{:.1%}", speakers),
        "Number of speakers right": f"{speakers['right_counts']} of {counted(speakers['files'], 'file')}",
    }

    def if_plain(cell: str, run: Report) -> str:
        return cell if run is plain else ""

    return [(label, partial(if_plain, cell)) for label, cell in cells.items()]


def _acceptance_measures() -> list[Measure]:
    measures: list[Measure] = [
        ("  of those judged, text", partial(_kind_acceptance, "text")),
        ("  of those judged, timestamps", partial(_kind_acceptance, "timestamps")),
    ]
    for index in range(_SINGLE_POSITIONS):
        label = f"  of those judged, position {index + 1}"
        measures.append((label, partial(_position_acceptance, slice(index, index + 1))))
    measures.append(("  of those judged, later", partial(_position_acceptance, slice(_SINGLE_POSITIONS, None))))
    return measures


def _identical(run: Report) -> str:
    if run.get("identical") is None or run.get("name", run["draft"]) in (None, "plain"):
        return ""
    return f"{run['identical']} of {run['files']} files"


def _same_text(run: Report) -> str:
    return "" if run.get("same_text") is None else f"{run['same_text']} of {run['files']} files"


def _error_rate(scores: Report) -> str:
    if scores["wer"] is None:
        return ""
    cell = f"{scores['wer']:.2%}"
    if scores["wer_interval"]:
        low, high = scores["wer_interval"]
        cell += f" ({low:.1%} to {high:.1%})"
    return cell


def _language_error_rate(language: str, run: Report) -> str:
    scores = run["by_language"].get(language)
    return _error_rate(scores) if scores else ""


def _error_counts(run: Report) -> str:
    return f"{run['substitutions']}/{run['deletions']}/{run['insertions']}"


def _figure(key: str, form: str, run: Report) -> str:
    value = run.get(key)
    return "" if value is None else form.format(value)


def _interval(key: str, run: Report) -> str:
    if not run.get(key):
        return ""
    low, high = run[key]
    return f"{low:.2f}x to {high:.2f}x"


def _kind_acceptance(kind: str, run: Report) -> str:
    by_kind = run.get("acceptance_by_kind")
    return share_of(by_kind[kind]) if by_kind else ""


def _position_acceptance(span: slice, run: Report) -> str:
    positions = run.get("acceptance_by_position", [])[span]
    judged = sum(counts["judged"] for counts in positions)
    accepted = sum(counts["accepted"] for counts in positions)
    return share_of({"judged": judged, "accepted": accepted})


def _n_misses(run: Report) -> str:
    return str(run.get("misses", {}).get("count") or "")


def _miss_share(kind: str, run: Report) -> str:
    return f"{run['misses']['shares'][kind]:.0%}" if _n_misses(run) else ""


def _stage_share(stage: str, run: Report) -> str:
    return f"{run['shares'][stage]:.0%}" if run["shares"] else ""
