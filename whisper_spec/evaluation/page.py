"""A report as one self-contained page."""

from importlib.resources import files

import jinja2

from whisper_spec.evaluation import summary


def render_page(report: summary.Report) -> str:
    template = files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    columns = summary.columns(report)
    points = [file for _, run in columns for file in run["by_file"] if file["seconds"] is not None]
    # The drafted runs have plain's text, so its errors are theirs. Failed and differing files come first.
    differing = {(f["file"], f["row"]) for _, run in columns for f in run["by_file"] if f["difference"]}
    worst_first = sorted(
        report["plain"]["by_file"],
        key=lambda f: (f["text"] is not None, (f["file"], f["row"]) not in differing, -(f["wer"] or 0)),
    )
    return jinja2.Template(template, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        report=report,
        heading=summary.heading(report),
        table=summary.table(report),
        notes=summary.notes(report),
        columns=columns,
        files=worst_first,
        most_seconds=max(run["seconds"] for _, run in columns) or 1,
        longest_audio=max((file["audio_seconds"] for file in points), default=0) or 1,
        slowest=max((file["seconds"] for file in points), default=0) or 1,
    )
