"""A report in words and rounded figures, for the terminal and the page alike."""

from collections.abc import Callable
from typing import Any

Report = dict[str, Any]


def columns(report: Report) -> list[tuple[str, Report]]:
    drafted = [(f"draft {run['draft']}", run) for run in report["runs"] if run["draft"]]
    return [
        ("plain", report["plain"]),
        *drafted,
        *([("transformers", report["baseline"])] if report["baseline"] else []),
    ]


def _rate(scores: Report) -> str:
    if scores["wer"] is None:
        return ""
    interval = scores["wer_interval"]
    return f"{scores['wer']:.2%}" + (f" ({interval[0]:.1%} to {interval[1]:.1%})" if interval else "")


def _figure(key: str, form: str) -> Callable[[Report], str]:
    return lambda run: "" if run.get(key) is None else form.format(run[key])


def _language_row(language: str, scores: Report) -> tuple[str, Callable[[Report], str]]:
    label = f"  {language} {'WER' if scores['cer'] is None else 'CER'}, {scores['scored_files']} files"
    return label, lambda run: _rate(run["by_language"].get(language, {"wer": None}))


def _share_row(stage: str) -> tuple[str, Callable[[Report], str]]:
    return f"  share of {stage}", lambda run: f"{run['shares'][stage]:.0%}" if run["shares"] else ""


def table(report: Report) -> list[list[str]]:
    """One row a measure, after a header, with one column a run."""
    plain = report["plain"]
    languages = plain["by_language"]
    only_characters = bool(languages) and all(scores["cer"] is not None for scores in languages.values())
    measures: list[tuple[str, Callable[[Report], str]]] = [
        ("Identical to plain", lambda r: f"{r['identical']} of {r['files']} files" if r["draft"] else ""),
        (f"{'CER' if only_characters else 'WER'} (95% interval)", _rate),
        *(_language_row(*entry) for entry in languages.items() if len(languages) > 1),
        (
            "  substituted/deleted/inserted",
            lambda r: "{substitutions}/{deletions}/{insertions}".format(**r) if languages else "",
        ),
        ("Times real time", _figure("times_real_time", "{:.1f}x")),
        ("Speed over plain, end to end", _figure("speedup", "{:.2f}x")),
        ("Speed over plain, decoding", _figure("decoding_speedup", "{:.2f}x")),
        ("Drafted tokens accepted", _figure("acceptance", "{:.0%}")),
        ("Tokens a target pass", _figure("tokens_per_target_pass", "{:.1f}")),
        ("A file, median", _figure("median_seconds", "{:.2f} s")),
        ("A file, 95th percentile", _figure("p95_seconds", "{:.2f} s")),
        ("First segment, median", _figure("first_segment_seconds", "{:.2f} s")),
        ("Total time", _figure("seconds", "{:.1f} s")),
        *map(_share_row, plain["shares"] or ()),
        ("Loading, not counted above", _figure("load_seconds", "{:.1f} s")),
    ]
    runs = columns(report)
    rows = [[label, *(show(run) for _, run in runs)] for label, show in measures]
    return [["", *(name for name, _ in runs)], *(row for row in rows if any(row[1:]))]


def heading(report: Report) -> str:
    settings, hardware, memory = report["settings"], report["hardware"], report["peak_memory_bytes"]
    return (
        f"{settings['model']}, {settings['precision']} on {hardware['gpu'] or hardware['processor']}, "
        f"{settings['threads']} threads, {report['plain']['files']} files"
        + (f", peak memory {memory / 2**20:,.0f} MiB with every run's models loaded" if memory else "")
    )


def failure_line(failure: Report) -> str:
    return (f"row {failure['row']}: " if failure["row"] else "") + str(failure["error"])


def notes(report: Report) -> list[str]:
    """What a reader must know before trusting the table."""
    plain, lines = report["plain"], []
    if failures := report["failures"]:
        lines.append(f"{len(failures)} of {len(plain['by_file'])} files failed. Any reference words count as deleted.")
        lines += [f"  {failure_line(failure)}" for failure in failures]
    if unscored := len(plain["by_file"]) - plain["scored_files"]:
        lines.append(f"{unscored} of {len(plain['by_file'])} files have no reference, and are not in the WER.")
        lines.append("  A reference is a column or key named text, sentence or transcript, or a .txt beside the audio.")
    for run in (run for run in report["runs"] if run["draft"]):
        if not run["checked_tokens"]:
            lines.append(f"Draft {run['draft']} proposed no token, so its run is plain decoding again.")
        for file in (file for file in run["by_file"] if file["difference"]):
            at = file["difference"]
            where = (
                ""
                if at["logit_gap"] is None
                else f", at token {at['token_index']}, with a logit gap of {at['logit_gap']:.2g}"
            )
            lines.append(
                f"Draft {run['draft']} differs on {file['file']}, in the window at {at['window_start']:.1f} s{where}."
            )
    return lines
