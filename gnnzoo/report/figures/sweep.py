"""A sweep's scores against the settings that it varied."""

import json
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gnnzoo.report.figures.canvas import (
    INK,
    PALETTE,
    add_legend,
    label_log_axis,
    new_figure,
    plain,
    style_axes,
)

MOST_TICKS = 10
PANELS_ACROSS = 3


@dataclass(frozen=True)
class SweptPoint:
    """One combination of swept values, and how its runs did."""

    values: dict[str, Any]  # by swept key
    scores: list[float]  # of its seeds that finished in every fold
    failed: int = 0  # runs
    pruned: bool = False
    parameters: int = 0

    @property
    def mean(self) -> float:
        """The mean of its scores; NaN without any."""
        return fmean(self.scores) if self.scores else math.nan

    @property
    def spread(self) -> float:
        """The standard deviation over its runs; NaN with fewer than two."""
        return stdev(self.scores) if len(self.scores) > 1 else math.nan


def as_word(value: Any) -> str:
    """Return a setting's value as the short text that labels and tables show."""
    if isinstance(value, float):
        return f"{value:g}"
    return value if isinstance(value, str) else json.dumps(value)


def in_order(value: Any) -> tuple[bool, float, str]:
    """Return a sort key that puts numbers in order of size, and words after them."""
    return (False, value, "") if _is_number(value) else (True, 0, as_word(value))


def sweep_figure(
    points: Sequence[SweptPoint], best: SweptPoint, label: str, title: str = ""
) -> Figure:
    """Return a figure of the score, which `label` names, against the swept values.

    One swept key gives a line, and a grid of two keys a line for each value of the second. More
    keys, or scattered points, get a panel for each key, which shows every point.
    """
    swept = {key: _swept_values(points, key) for key in best.values}
    keys = [key for key in swept if len(swept[key]) > 1] or list(swept)[:1]
    across, *others = sorted(keys, key=lambda k: (not _are_numbers(swept[k]), -len(swept[k])))
    if len(others) == 1 and len(swept[others[0]]) > len(PALETTE):
        across, others = others[0], [across]
    lines = len(swept[others[0]]) if others else 1
    is_grid = len(points) > 0.6 * lines * len(swept[across])
    has_bars = any(len(point.scores) > 1 for point in points)
    notes = ["mean and standard deviation over runs"] if has_bars else []
    if len(others) <= 1 and lines <= len(PALETTE) and is_grid:
        figure = new_figure(title, notes, (5.6, 4))
        panels, columns = [figure.subplots()], 1
        _draw_lines(panels[0], points, best, across, others[0] if others else None)
    else:
        columns = 2 if len(keys) == 4 else min(len(keys), PANELS_ACROSS)
        rows = math.ceil(len(keys) / columns)
        figure = new_figure(title, notes, (1 + 3 * columns, 1 + 2.8 * rows))
        panels = []
        for index, key in enumerate(keys):
            shared = panels[0] if panels else None
            panels.append(figure.add_subplot(rows, columns, index + 1, sharey=shared))
            panels[-1].tick_params(labelleft=index % columns == 0)
            _draw_scatter(panels[-1], points, best, key)

    means = [point.mean for point in points if point.scores]
    if min(means) > 0 and max(means) > 10 * min(means):  # one bad point would flatten the rest
        panels[0].set_yscale("log")
        label_log_axis(panels[0].yaxis, min(means), max(means))
    wrapped = "\n".join(plain(line, 60) for line in textwrap.wrap(label, 36, max_lines=3))
    for panel in panels[::columns]:
        panel.set_ylabel(wrapped, color=INK)
    handles = {
        name: handle
        for panel in panels
        for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)
    }
    entries = [(handles[name], name) for name in sorted(handles, key=lambda n: "=" not in n)]
    add_legend(figure, entries, loc="outside lower center", ncols=3)
    return figure


def _draw_lines(
    panel: Axes, points: Sequence[SweptPoint], best: SweptPoint, key: str, second: str | None
) -> None:
    values = _swept_values(points, key)
    place = _scale(panel, key, values)
    is_search = len(values) > 2 * MOST_TICKS or any(point.pruned for point in points)
    is_line = _are_numbers(values) and not is_search
    groups = _swept_values(points, second) if second else [None]
    for index, group in enumerate(groups):
        members = [p for p in points if not second or p.values[second] == group]
        members.sort(key=lambda point: in_order(point.values[key]))
        shift = (index - (len(groups) - 1) / 2) * 0.012  # so that bars do not hide one another
        xs = [place(p.values[key], shift if _are_numbers(values) else 3 * shift) for p in members]
        style = {
            "color": PALETTE[index],
            "linestyle": "-" if is_line else "",
            "label": f"{second}={as_word(group)}" if second else None,
        }
        _draw_points(panel, xs, members, best, style)


def _draw_scatter(panel: Axes, points: Sequence[SweptPoint], best: SweptPoint, key: str) -> None:
    place, xs = _scale(panel, key, _swept_values(points, key)), []
    for point in points:
        peers = [other for other in points if other.values[key] == point.values[key]]
        shift = (peers.index(point) - (len(peers) - 1) / 2) * min(0.015, 0.1 / len(peers))
        xs.append(place(point.values[key], shift))
    _draw_points(panel, xs, points, best, {"color": PALETTE[0], "linestyle": "", "alpha": 0.75})


def _draw_points(
    panel: Axes,
    xs: Sequence[float],
    points: Sequence[SweptPoint],
    best: SweptPoint,
    style: dict[str, Any],
) -> None:
    means, spreads = [point.mean for point in points], [point.spread for point in points]
    panel.errorbar(xs, means, np.nan_to_num(spreads), marker="o", markersize=4.5, **style)
    for x, point in zip(xs, points, strict=True):
        if point is best:
            panel.plot(x, point.mean, "o", label="best", mfc="none", mec=INK, ms=12, zorder=4)
        elif not point.scores:  # it has no height, so it goes on the upper edge
            panel.plot(
                x,
                1,
                "^" if point.pruned else "x",
                color="0.6" if point.pruned else "black",
                label="pruned" if point.pruned else "failed",
                transform=panel.get_xaxis_transform(),
                clip_on=False,
            )


def _scale(panel: Axes, key: str, values: list[Any]) -> Callable[[Any, float], float]:
    """Set up the x axis. Returns a value's place, moved by a share of the axis."""
    style_axes(panel, key).grid(axis="y", color="0.92")
    panel.set_axisbelow(True)
    if not _are_numbers(values):
        words = [plain(as_word(value), 24) for value in values]
        is_tight = sum(map(len, words)) > 30
        alignment = "right" if is_tight else "center"
        panel.set_xticks(range(len(values)), words, rotation=30 if is_tight else 0, ha=alignment)
        panel.set_xlim(-0.5, len(values) - 0.5)
        return lambda value, shift: values.index(value) + shift * len(values)
    low, high, is_log = values[0], values[-1], _is_log_spaced(values)
    if is_log:
        panel.set_xscale("log")
        label_log_axis(panel.xaxis, low, high)
    elif all(isinstance(value, int) for value in values):
        panel.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    along = np.log(values) if is_log else np.array(values)
    if (np.diff(along) >= np.ptp(along) / MOST_TICKS).all():
        panel.set_xticks(values, [as_word(value) for value in values])
    if is_log:
        return lambda value, shift: value * (high / low) ** shift
    return lambda value, shift: value + shift * (high - low)


def _is_log_spaced(values: list[float]) -> bool:
    """Return whether the values lie more evenly on a logarithmic axis than on a linear one."""
    if len(values) < 3 or values[0] <= 0 or values[-1] < 4 * values[0]:
        return False
    even = np.linspace(0, 1, len(values))
    linear, log = (
        np.abs((x - x[0]) / np.ptp(x) - even).sum() for x in (np.array(values), np.log(values))
    )
    return bool(log < linear)


def _swept_values(points: Sequence[SweptPoint], key: str) -> list[Any]:
    found = {in_order(point.values[key]): point.values[key] for point in points}
    return [found[place] for place in sorted(found)]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _are_numbers(values: Sequence[Any]) -> bool:
    return all(map(_is_number, values))
