"""The demo's HTML. Everything that comes from a user or a model is escaped here."""

from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from itertools import groupby
from urllib.parse import quote

from whisper_spec.transcript.segments import Segment
from whisper_spec.transcript.stats import STAGES, Stats

STYLE = """
.ws-segments button { display: flex; gap: .8em; width: 100%; padding: .25em .4em; text-align: start; }
.ws-segments button span { font-weight: normal; }
.ws-segments button:hover, .ws-segments button:focus-visible { background: #8883; }
.ws-segments time { opacity: .65; font-variant-numeric: tabular-nums; }
.ws-status, .ws-tokens { overflow-wrap: anywhere; }
.ws-progress, #ws-player { width: 100%; }
.ws-figures { display: flex; flex-wrap: wrap; gap: .6em 2.2em; margin-bottom: 1em; }
.ws-figures b { display: block; font-size: 1.6em; }
.ws-bar { display: flex; height: 1.4em; margin-bottom: .5em; background: #8882; }
.ws-key { display: inline-block; width: .8em; height: .8em; margin-inline-end: .3em; }
.ws-legend > span { margin-inline-end: 1em; white-space: nowrap; }
.ws-tokens { line-height: 1.9; font-size: 1.1em; margin-top: .4em; }
.ws-drafted { background: #2f9e6b44; }
.ws-corrected { background: #e08a1e77; text-decoration: underline; }
"""
HEAD = """<script>
document.addEventListener("click", (event) => {
  const segment = event.target.closest(".ws-segments button"), player = document.getElementById("ws-player");
  if (segment && player) { player.currentTime = Number(segment.dataset.start); player.play(); }
});
</script>"""

_STAGE_COLOURS = dict(zip(STAGES, ("#8a8f98", "#2b7bd6", "#2f9e6b", "#e08a1e"), strict=True))


@dataclass(frozen=True)
class Comparison:
    plain: Stats
    drafted: Stats
    identical: bool
    text: Sequence[tuple[str, bool]]  # each stretch, and whether it came from the draft


def _clock(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes}:{whole_seconds:02}"


def player(path: str) -> str:
    return f'<audio id="ws-player" controls preload="metadata" src="gradio_api/file={quote(path)}"></audio>'


def status(*lines: str) -> str:
    paragraphs = "".join(f"<p>{escape(line)}</p>" for line in lines)
    return f'<div class="ws-status">{paragraphs}</div>'


def progress(label: str, position_seconds: float, total_seconds: float | None) -> str:
    amount = f' value="{position_seconds:.1f}" max="{total_seconds:.1f}"' if total_seconds else ""
    return status(f"{label}: {_clock(position_seconds)}") + f'<progress class="ws-progress"{amount}></progress>'


def segment_list(segments: Sequence[Segment]) -> str:
    rows = (
        f'<button data-start="{segment.start}"><time>{_clock(segment.start)}</time>'
        f'<span dir="auto">{escape(segment.text)}</span></button>'
        for segment in segments
    )
    return f'<div class="ws-segments">{"".join(rows)}</div>'


def _time_bar(label: str, stats: Stats, longest: float) -> str:
    parts = "".join(
        f'<i style="width:{stage.seconds(stats) / stats.seconds:.2%};background:{colour}"></i>'
        for stage, colour in _STAGE_COLOURS.items()
    )
    bar = f'<div class="ws-bar" style="width:{stats.seconds / longest:.2%}">{parts}</div>'
    return f"<div>{label}: {stats.seconds:.2f} s</div>{bar}"


def _figures(result: Comparison) -> str:
    plain, drafted = result.plain, result.drafted
    decoding_seconds = drafted.draft_seconds + drafted.verify_seconds
    figures = {
        "tokens, plain and drafted": "✓ identical" if result.identical else "✗ different",
        "speed end to end": f"{plain.seconds / drafted.seconds:.2f}×",
        "speed of decoding": f"{plain.verify_seconds / decoding_seconds:.2f}×",
        "passes of the target": f"{plain.target_passes} → {drafted.target_passes}",
    }
    cells = "".join(f"<div><b>{value}</b>{name}</div>" for name, value in figures.items())
    return f'<div class="ws-figures">{cells}</div>'


def _stage_legend() -> str:
    keys = "".join(
        f'<span><i class="ws-key" style="background:{colour}"></i>{stage.label}</span> '
        for stage, colour in _STAGE_COLOURS.items()
    )
    return f'<p class="ws-legend">{keys}</p>'


def _coloured_text(stretches: Sequence[tuple[str, bool]]) -> str:
    spans = []
    for accepted, run in groupby(stretches, lambda stretch: stretch[1]):
        text = "".join(text for text, _ in run)
        css_class = "ws-drafted" if accepted else "ws-corrected"
        spans.append(f'<span class="{css_class}">{escape(text)}</span>')
    return (
        '<h3>Who produced each token</h3><p class="ws-legend">'
        '<span class="ws-drafted">accepted from the draft</span> '
        '<span class="ws-corrected">corrected or added by the target</span>'
        f'</p><p class="ws-tokens" dir="auto">{"".join(spans)}</p>'
    )


def comparison(result: Comparison) -> str:
    longest = max(result.plain.seconds, result.drafted.seconds)
    parts = (
        _figures(result),
        _time_bar("Plain", result.plain, longest),
        _time_bar("Drafted", result.drafted, longest),
        _stage_legend(),
        _coloured_text(result.text),
    )
    return "".join(parts)
