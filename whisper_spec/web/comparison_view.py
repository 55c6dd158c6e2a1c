"""A comparison as HTML."""

from collections.abc import Callable, Sequence
from html import escape
from itertools import groupby
from typing import Any

from whisper_spec.evaluation.plots import STAGE_COLOURS
from whisper_spec.evaluation.table import share_of
from whisper_spec.times import player_clock
from whisper_spec.transcript.stats import STAGES, Stats
from whisper_spec.web.run import Character, Comparison, Run

_STALE = '<p class="ws-warning">The settings have changed since this run. Press Compare to try them.</p>'
_COLUMNS = ("Draft", "Length", "Speed-up", "Time", "Passes", "Accepted")


def table(runs: Sequence[Run], settings: dict[str, Any]) -> str:
    """A row for each run on this audio. `settings` are the page's now."""
    rows = [_row(run.comparison, run.settings, settings) for run in runs if run.comparison]
    header = "".join(f"<th>{name}</th>" for name in _COLUMNS)
    return f'<table class="ws-runs"><tr>{header}</tr>{"".join(rows)}</table>' if rows else ""


def _row(result: Comparison, own: dict[str, Any], now: dict[str, Any]) -> str:
    plain, drafted = _typical(result.plain), _typical(result.drafted)
    changed = [name for name in ("language", "task", "glossary") if own.get(name) != now.get(name)]
    mark = f'<small class="ws-stale">with another {" and ".join(changed)}</small>' if changed else ""
    speed, verdict = _speed(result, lambda stats: stats.seconds)
    cells = (
        escape(str(drafted.draft)) + mark,
        own["draft_length"] or "Adaptive",
        f'<span class="ws-{verdict}">{speed}</span>',
        f"{plain.seconds:.2f} → {drafted.seconds:.2f}&nbsp;s",
        f"{plain.target_passes} → {drafted.target_passes}",
        f"{drafted.accepted} of {drafted.drafted}",
    )
    shown = "".join(f'<td data-name="{name}">{cell}</td>' for name, cell in zip(_COLUMNS, cells, strict=True))
    return f"<tr>{shown}</tr>"


def _typical(repeats: Sequence[Stats]) -> Stats:
    return sorted(repeats, key=lambda stats: stats.seconds)[(len(repeats) - 1) // 2]


def comparison(result: Comparison, is_stale: bool = False) -> str:
    plain, drafted = _typical(result.plain), _typical(result.drafted)
    longest = max(plain.seconds, drafted.seconds)
    parts = (
        _STALE if is_stale else "",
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


def _speed(result: Comparison, seconds_of: Callable[[Stats], float]) -> tuple[str, str]:
    """The figure and its verdict. One side wins only if each of its runs beat all of the other's."""
    plain, drafted = ([seconds_of(stats) for stats in side] for side in (result.plain, result.drafted))
    ratio = seconds_of(_typical(result.plain)) / seconds_of(_typical(result.drafted))
    if round(ratio, 2) > 1 and max(drafted) < min(plain):
        return f"{ratio:.2f}× faster", "win"
    if round(1 / ratio, 2) > 1 and min(drafted) > max(plain):
        return f"{1 / ratio:.2f}× slower", "loss"
    return "about even", "even"


def _exactness(result: Comparison) -> str:
    if result.difference is None:
        return _figure("✓ identical", "tokens, plain and drafted")
    place = player_clock(result.difference["window_start"])
    return _figure("✗ different", f"tokens, first in the window at {place}", "loss")


def _figures(result: Comparison) -> str:
    plain, drafted = _typical(result.plain), _typical(result.drafted)
    speed, verdict = _speed(result, lambda stats: stats.seconds)
    decoding_speed, decoding_verdict = _speed(result, lambda stats: stats.draft_seconds + stats.verify_seconds)
    figures = (
        _exactness(result),
        _figure(speed, "end to end", verdict),
        _figure(decoding_speed, "in the decoders alone", decoding_verdict),
        _figure(f"{plain.target_passes} → {drafted.target_passes}", "passes of the target"),
    )
    shown = f'<div class="ws-figures">{"".join(figures)}</div>'
    if verdict == "loss":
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
    for origin, stretch in groupby(characters, lambda character: character[1]):
        text = "".join(character for character, _ in stretch)
        guess = f' data-guess="{escape(origin.wrong_guess)}"' if origin.wrong_guess else ""
        spans.append(f'<span class="ws-{origin.kind}"{guess}>{escape(text)}</span>')
    return (
        '<h3>Who produced each token</h3><p class="ws-legend">'
        '<span class="ws-drafted">accepted from the draft</span> '
        '<span class="ws-corrected" data-guess="wrong guess"> corrected by the target</span> '
        '<span class="ws-unasked">the draft was not asked</span>'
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
