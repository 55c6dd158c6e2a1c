"""The page's line plots: their data, their axes, and where a value falls in the picture."""

import math
from dataclasses import dataclass, field
from functools import cached_property

from whisper_spec.evaluation.summary import Report, columns, shortened
from whisper_spec.evaluation.table import share_of

# By a stage's key. The demo uses them too.
STAGE_COLOURS = {
    "reading": "#8a8f98",
    "encoder": "#2b7bd6",
    "draft_encoder": "#9b6bd6",
    "draft": "#2f9e6b",
    "verify": "#e08a1e",
}

# Across in percent and down in pixels, so that a plot narrows on a phone and its labels keep their size.
_LEFT, _RIGHT, _TOP, _BOTTOM = 3, 97, 10, 240
_MAX_X_TICKS = 12
_MAX_Y_STEPS = 6


@dataclass(frozen=True)
class Point:
    x: int
    y: float
    label: str
    interval: list[float] | None = None


@dataclass
class Series:
    name: str
    colour: int
    points: list[Point] = field(default_factory=list)
    level: float | None = None  # drawn dashed, right across


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x_label: str
    y_format: str
    series: list[Series]
    reference: float | None = None  # a value that is always in view, with a line

    @cached_property
    def _points(self) -> list[Point]:
        return [point for series in self.series for point in series.points]

    @cached_property
    def _x_values(self) -> list[int]:
        return sorted({point.x for point in self._points})

    @cached_property
    def x_ticks(self) -> list[int]:
        """The points' own values, less those that would overlap."""
        least_gap = (self._x_values[-1] - self._x_values[0]) / _MAX_X_TICKS
        ticks = self._x_values[:1]
        for value in self._x_values[1:]:
            if value - ticks[-1] >= least_gap:
                ticks.append(value)
        return ticks

    @cached_property
    def y_ticks(self) -> list[float]:
        """Round values from 0 up."""
        values = [point.y for point in self._points]
        values += [series.level or 0 for series in self.series]
        highest = max(*values, self.reference or 0)
        # An interval from two repeats can be vast. It is cut off, so that it does not flatten the lines.
        interval_ends = [min(point.interval[1], 1.5 * highest) for point in self._points if point.interval]
        highest = max([highest, *interval_ends]) or 1.0

        power = 10 ** math.floor(math.log10(highest / _MAX_Y_STEPS))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * _MAX_Y_STEPS >= highest)
        n_steps = math.ceil(highest / step)
        return [step * number for number in range(n_steps + 1)]

    def x(self, value: float) -> str:
        first, last = self._x_values[0], self._x_values[-1]
        share = (value - first) / (last - first) if last > first else 0.5
        return f"{_LEFT + share * (_RIGHT - _LEFT):.1f}%"

    def y(self, value: float) -> float:
        share = min(value / self.y_ticks[-1], 1)
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)


def plots(report: Report) -> list[Plot]:
    """Those that the report has data for."""
    runs = columns(report)
    drafted = [run for run in runs if run["draft"]]
    found = []
    if len({run["draft_length"] for run in drafted}) > 1:
        found.append(_sweep_plot(drafted, "speedup", "Speed over plain by draft length, end to end"))
        found.append(_sweep_plot(drafted, "decoding_speedup", "Speed over plain by draft length, decoding"))
    found.append(_position_plot(runs))
    return [plot for plot in found if any(series.points for series in plot.series)]


def _sweep_plot(runs: list[Report], key: str, title: str) -> Plot:
    by_draft: dict[str, Series] = {}
    for run in runs:
        draft = run["draft"]
        speedup = run[key]
        if speedup is None:
            continue
        series = by_draft.setdefault(draft, Series(f"draft {shortened(draft)}", colour=len(by_draft) + 1))
        if run["draft_length"] is None:
            series.level = speedup
        else:
            series.points.append(Point(run["draft_length"], speedup, f"{speedup:.2f}x", run[f"{key}_interval"]))

    caption = "The grey line is plain decoding."
    if any(series.level for series in by_draft.values()):
        caption += " A dashed line is the length that adapts."
    if any(run["speedup_interval"] for run in runs):
        caption += " A bar is the 95% interval over the repeats, cut off at the top of the plot."
    return Plot(title, caption, "tokens proposed in a round", "{:g}x", list(by_draft.values()), reference=1.0)


def _position_plot(runs: list[Report]) -> Plot:
    all_series = []
    for colour, run in enumerate(runs):
        judged = [counts for counts in run["acceptance_by_position"] if counts["judged"]]
        points = [Point(counts["position"], counts["acceptance"], share_of(counts)) for counts in judged]
        if points:
            all_series.append(Series(run["name"], colour, points))
    caption = "Of the guesses that were judged: those whose proposal had stood up to them. Late positions have few."
    return Plot("Acceptance by position", caption, "position in the proposal", "{:.0%}", all_series)
