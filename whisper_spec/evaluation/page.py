"""A report as one self-contained page."""

from importlib.resources import files

import jinja2

from whisper_spec.evaluation import summary
from whisper_spec.evaluation.plots import STAGE_COLOURS, plots
from whisper_spec.evaluation.summary import Report
from whisper_spec.evaluation.table import share_of, table
from whisper_spec.transcript.stats import STAGES


def render_page(report: Report) -> str:
    source = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return template.render(
        models=[_details(model, summary.prefix(model, report)) for model in summary.by_model(report)],
        table=table(report),
        share_of=share_of,
        in_words=_in_words,
        stages=STAGES,
        stage_colours=STAGE_COLOURS,
    )


def _details(report: Report, prefix: str) -> Report:
    """What the page shows of one model."""
    runs = summary.columns(report)
    checkpoints = {checkpoint["name"]: checkpoint for run in runs for checkpoint in run["draft_checkpoints"]}
    timed_files = [file for run in runs for file in run["by_file"] if file["seconds"] is not None]
    return {
        "report": report,
        "subject": summary.subject(report),
        "heading": summary.heading(report),
        "notes": [prefix + note for note in summary.notes(report)],
        "plots": plots(report),
        "runs": runs,
        "files": _worst_first(report["plain"]["by_file"], runs),
        "draft_checkpoints": checkpoints.values(),
        "most_seconds": _axis_end(runs, "seconds"),
        "longest_audio": _axis_end(timed_files, "audio_seconds"),
        "slowest": _axis_end(timed_files, "seconds"),
    }


def _in_words(setting: object) -> str:
    """None stands in a list for the draft length that adapts."""
    if isinstance(setting, list | tuple):
        return ", ".join("auto" if each is None else _in_words(each) for each in setting)
    if isinstance(setting, bool):
        return "on" if setting else "off"
    return str(setting)


def _worst_first(plain_files: list[Report], runs: list[Report]) -> list[Report]:
    """The drafted runs have plain's text, so its errors are theirs. Failed and differing files come first."""
    differing = set()
    for run in runs:
        differing |= {(file["file"], file["row"]) for file in run["by_file"] if file["difference"]}

    def badness(file: Report) -> tuple[bool, bool, float]:
        failed = file["text"] is None
        differs = (file["file"], file["row"]) in differing
        return failed, differs, file["wer"] or 0

    return sorted(plain_files, key=badness, reverse=True)


def _axis_end(entries: list[Report], key: str) -> float:
    """Never 0, since the template divides by it."""
    largest = max((entry[key] or 0 for entry in entries), default=0)
    return float(largest or 1)
