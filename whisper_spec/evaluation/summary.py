"""A report as the terminal and the page both show it. Only this module knows which keys a stored one may lack."""

import re
from typing import Any

Report = dict[str, Any]

FORMAT_VERSION = 1  # keys may be added; none is removed or changes its meaning
_N_MISSES_SHOWN = 5
_FULL_COMMIT = re.compile(r"(@[0-9a-f]{7})[0-9a-f]{33}\b")
# The ceiling, the baseline and a folder of transcripts lack some of a run's keys, and so do early reports of format 1.
_OPTIONAL_FIGURES = (
    *("identical", "same_text", "inserted_in_runs", "dropped_in_runs", "speakers", "draft_length"),
    *("speedup_interval", "decoding_speedup", "decoding_speedup_interval", "acceptance", "tokens_per_target_pass"),
    *("draft", "speedup", "times_real_time", "median_seconds", "p95_seconds", "first_segment_seconds", "seconds"),
    *("shares", "load_seconds", "wer_difference", "wer_difference_interval"),
)
_EMPTY_RUN = dict.fromkeys(_OPTIONAL_FIGURES) | {
    "acceptance_by_position": [],
    "acceptance_by_kind": {kind: {"judged": 0, "accepted": 0} for kind in ("text", "timestamps")},
    "misses": {"count": 0, "shares": {}, "commonest": []},
    "draft_checkpoints": [],
}


def by_model(report: Report) -> list[Report]:
    """A report for each model that was compared."""
    return [report, *report.get("other_models", ())]


def subject(report: Report) -> str:
    """The model that ran, or the folder of transcripts that was scored."""
    settings = report["settings"]
    return settings.get("transcripts") or shortened(settings["model"])


def prefix(model: Report, report: Report) -> str:
    """What goes before one model's columns and notes: its name, if the report has several."""
    return f"{subject(model)}: " if report.get("other_models") else ""


def columns(report: Report) -> list[Report]:
    """The runs that are shown, plain first. Each has every key, and the name of its column."""
    # The speakers are in plain's column alone: a draft changes no word, and so no speaker.
    plain_name = "transcripts" if report["settings"].get("transcripts") else "plain"
    runs = [report["plain"] | {"name": plain_name, "identical": None, "speakers": report.get("speakers")}]
    for run in report["runs"]:
        name = run.get("name") or (f"draft {run['draft']}" if run["draft"] else "plain")
        if name != "plain":  # `--draft none` is the plain run over again
            runs.append(run | {"name": shortened(name)})
    if report.get("ceiling"):
        runs.append(report["ceiling"])
    if report.get("baseline"):
        runs.append({"name": "transformers"} | report["baseline"])
    return [_EMPTY_RUN | run for run in runs]


def shortened(name: str) -> str:
    """With a commit cut to seven digits, as git shows one."""
    return _FULL_COMMIT.sub(r"\1", name)


def heading(report: Report) -> str:
    settings = report["settings"]
    if settings.get("transcripts"):
        return f"{subject(report)}, {counted(report['plain']['files'], 'transcript')}"
    hardware = report["hardware"]
    device = hardware["gpu"] or hardware["processor"]
    parts = [shortened(settings["model"]), f"{settings['precision']} on {device}"]
    if backend := settings.get("backend"):
        parts.append(f"{backend} back end")
    if padding := settings.get("padding"):
        parts.append(f"padding {padding}")
    if settings.get("prune") == "on":
        parts.append("pruned")
    parts.append(counted(settings["threads"], "thread"))
    parts.append(counted(report["plain"]["files"], "file"))
    if settings.get("repeats", 1) > 1:
        parts.append(f"{settings['repeats']} repeats")
    if memory_bytes := report["peak_memory_bytes"]:
        parts.append(f"peak memory {memory_bytes / 2**20:,.0f} MiB with every run's models loaded")
    return ", ".join(parts)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def failure_line(failure: Report) -> str:
    if failure["row"]:
        return f"row {failure['row']}: {failure['error']}"
    return str(failure["error"])


def notes(report: Report) -> list[str]:
    """What a reader must know before trusting the table."""
    lines = []
    n_files = len(report["plain"]["by_file"])
    if failures := report["failures"]:
        lines.append(f"{len(failures)} of {n_files} files failed. Any reference words count as deleted.")
        lines += [f"  {failure_line(failure)}" for failure in failures]
    lines += report.get("warnings", ())
    if n_unscored := n_files - report["plain"]["scored_files"]:
        lines.append(f"{n_unscored} of {n_files} files have no reference, and are not in the WER.")
        lines.append("  A reference is a column or key named text, sentence or transcript, or a text beside the audio.")
    for run in columns(report):
        if run["identical"] is not None:
            lines += _exactness_notes(run)
    return lines


def commonest_misses(report: Report) -> list[str]:
    """A line for each draft. Of a sweep, only the last length's, which is the adapting one if that ran."""
    lines = {}
    for run in columns(report):
        misses = run["misses"]["commonest"][:_N_MISSES_SHOWN]
        if shown := [f"{miss['guess']!r} for {miss['right']!r} ({miss['count']})" for miss in misses]:
            lines[run["draft"]] = f"The commonest misses of {run['name']}: {', '.join(shown)}."
    return list(lines.values())


def _exactness_notes(run: Report) -> list[str]:
    subject = run["name"][0].upper() + run["name"][1:]
    lines = []
    if run["draft"] and not run["checked_tokens"]:
        lines.append(f"{subject} proposed no token, so its run is plain decoding again.")
    for file in run["by_file"]:
        if file["difference"]:
            lines.append(f"{subject} differs on {file['file']}, {_place(file['difference'])}.")
    return lines


def _place(difference: Report) -> str:
    if difference["window_start"] is None:
        return f"at token {difference['token_index']}"
    place = f"in the window at {difference['window_start']:.1f} s"
    if difference["logit_gap"] is not None:
        place += f", at token {difference['token_index']}, with a logit gap of {difference['logit_gap']:.2g}"
    return place
