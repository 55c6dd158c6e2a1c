"""A comparison as HTML."""

from collections.abc import Sequence
from html import escape
from itertools import groupby

from whisper_spec.evaluation.plots import STAGE_COLOURS
from whisper_spec.evaluation.table import share_of
from whisper_spec.transcript.stats import STAGES, Stats
from whisper_spec.web.comparison import Character, Comparison
from whisper_spec.web.jobs import minutes


def comparison(result: Comparison) -> str:
    plain, drafted = result.plain, result.drafted
    longest = max(plain.seconds, drafted.seconds)
    parts = (
        _figures(result),
        _time_bar(f"Plain {plain.model}", plain, longest),
        _time_bar(f"Drafted by {drafted.draft}", drafted, longest),
        _stage_legend(),
        _coloured_text(result.text),
        _acceptance_by_position(drafted),
    )
    return "".join(parts)


def _figure(value: str, name: str, verdict: str = "even") -> str:
    return f'<div><b class="ws-{verdict}">{value}</b>{name}</div>'


def _speed(name: str, plain_seconds: float, drafted_seconds: float) -> str:
    ratio = max(plain_seconds, drafted_seconds) / min(plain_seconds, drafted_seconds)
    if round(ratio, 2) == 1:
        return _figure("no faster", name)
    if drafted_seconds < plain_seconds:
        return _figure(f"{ratio:.2f}× faster", name, "win")
    return _figure(f"{ratio:.2f}× slower", name, "loss")


def _exactness(result: Comparison) -> str:
    if result.difference is None:
        return _figure("✓ identical", "tokens, plain and drafted")
    place = minutes(result.difference["window_start"])
    return _figure("✗ different", f"tokens, first in the window at {place}", "loss")


def _figures(result: Comparison) -> str:
    plain, drafted = result.plain, result.drafted
    figures = (
        _exactness(result),
        _speed("end to end", plain.seconds, drafted.seconds),
        _speed("in decoding", plain.verify_seconds, drafted.draft_seconds + drafted.verify_seconds),
        _figure(f"{plain.target_passes} → {drafted.target_passes}", "passes of the target"),
    )
    shown = f'<div class="ws-figures">{"".join(figures)}</div>'
    if drafted.seconds > plain.seconds:
        shown += '<p class="ws-warning">The draft lost: it cost more time than it saved.</p>'
    return shown


def _time_bar(label: str, stats: Stats, longest: float) -> str:
    parts = "".join(
        f'<i style="width:{stage.seconds(stats) / stats.seconds:.2%};background:{STAGE_COLOURS[stage.key]}"></i>'
        for stage in STAGES
    )
    bar = f'<div class="ws-bar" style="width:{stats.seconds / longest:.2%}">{parts}</div>'
    return f"<div>{escape(label)}: {stats.seconds:.2f} s</div>{bar}"


def _stage_legend() -> str:
    keys = "".join(
        f'<span><i class="ws-key" style="background:{STAGE_COLOURS[stage.key]}"></i>{stage.label}</span> '
        for stage in STAGES
    )
    return f'<p class="ws-legend">{keys}</p>'


def _coloured_text(characters: Sequence[Character]) -> str:
    spans = []
    for is_drafted, stretch in groupby(characters, lambda character: character[1]):
        text = "".join(character for character, _ in stretch)
        css_class = "ws-drafted" if is_drafted else "ws-corrected"
        spans.append(f'<span class="{css_class}">{escape(text)}</span>')
    return (
        '<h3>Who produced each token</h3><p class="ws-legend">'
        '<span class="ws-drafted">accepted from the draft</span> '
        '<span class="ws-corrected">corrected or added by the target</span>'
        f'</p><p class="ws-tokens" dir="auto">{"".join(spans)}</p>'
    )


def _acceptance_by_position(stats: Stats) -> str:
    rows = []
    counts = zip(stats.judged_by_position, stats.accepted_by_position, strict=True)
    for position, (judged, accepted) in enumerate(counts, 1):
        if judged:
            fill = f'<i style="width:{accepted / judged:.0%};background:{STAGE_COLOURS["draft"]}"></i>'
            share = share_of({"judged": judged, "accepted": accepted})
            rows.append(f'<span>{position}</span><div class="ws-bar">{fill}</div><span>{share}</span>')
    return (
        '<h3>Acceptance by position</h3><p class="ws-hint">Among proposals that were right up to there.</p>'
        f'<div class="ws-positions">{"".join(rows)}</div>'
    )
