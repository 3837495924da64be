"""Figures for a target that is a curve: examples, and the error along its axis."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import BLUE, INK, ORANGE, new_figure, number, plain, style_axes
from gnnzoo.report.folders import RunLike, read_labelled, read_run
from gnnzoo.runs.results import RunResults, TargetResults
from gnnzoo.targets.kind import COVERAGE

EXAMPLES = 2  # of each rank


def example_curves(run: RunLike, target: str | None = None) -> Figure:
    """Draw the true and the predicted curve of the best, the median and the worst rows, by MAE.

    Args:
        run: The folder of a run, or what `read_run` returned.
        target: The target's name. By default, the first that is a curve.

    Returns:
        A new matplotlib figure.
    """
    run, result = _read_curves(run, target)
    values = result.values
    errors = pd.Series(result.errors).groupby(values["structure"].to_numpy()).mean()
    errors = errors.sort_values(kind="stable")
    count = int(np.clip(len(errors) // 3, 1, EXAMPLES))
    middle = (len(errors) - count) // 2
    ranks = {
        "Best": errors.iloc[:count],
        "Median": errors.iloc[middle : middle + count],
        "Worst": errors.iloc[::-1].iloc[:count],
    }
    figure = new_figure(result.title, run.caveats, (9.2, 1.0 + 2.2 * count))
    grid = figure.subplots(count, len(ranks), sharex=True, squeeze=False)
    for panels, (rank, chosen) in zip(grid.T, ranks.items(), strict=True):
        for axes, (structure, error) in zip(panels, chosen.items(), strict=True):
            points = values[values["structure"] == structure].sort_values("component")
            entries = _draw_curves(style_axes(axes, ticks=5), points, result.target.log)
            name = f"{plain(points['id'].iloc[0], 18)}, {plain(points['formula'].iloc[0], 18)}"
            axes.set_title(f"{rank}: MAE {number(error, 2)}\n{name}", fontsize=9, color=INK)
        panels[-1].set_xlabel("Point", color=INK)
    figure.supylabel(plain(result.with_unit(result.target.name)), fontsize=10, color=INK)
    canvas.add_legend(figure, entries, loc="outside lower center", ncols=3)
    return figure


def error_along_curve(run: RunLike, target: str | None = None) -> Figure:
    """Draw the MAE at each point of a curve, and the share of labels inside their interval there.

    Args:
        run: The folder of a run, or what `read_run` returned.
        target: The target's name. By default, the first that is a curve.

    Returns:
        A new matplotlib figure.
    """
    run, result = _read_curves(run, target)
    by_point = result.values.assign(error=result.errors).groupby("component")
    figure = new_figure(result.title, run.caveats)
    has_intervals = "covered" in result.values
    panels = figure.subplots(2 if has_intervals else 1, sharex=True, squeeze=False)[:, 0]
    style_axes(panels[0], "", result.with_unit("MAE")).plot(by_point["error"].mean(), color=BLUE)
    panels[0].set_ylim(bottom=0)
    if has_intervals:
        axes, shares = style_axes(panels[1], "", "Labels inside", 5), by_point["covered"].mean()
        axes.plot(shares, color=BLUE)
        axes.set_ylim(min(0.7, shares.min() - 0.02), 1.02)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        promise = axes.axhline(COVERAGE, color=ORANGE, linestyle="--")
        canvas.add_legend(axes, [(promise, f"promised: {COVERAGE:.0%}")], loc="lower right")
    panels[-1].set_xlabel("Point", color=INK)
    return figure


def _read_curves(run: RunLike, target: str | None) -> tuple[RunResults, TargetResults]:
    """Return a run, and the results of `target` or else of its first curve."""
    run = read_run(run)
    curves = [name for name, result in run.by_target.items() if result.kind.is_sequence]
    run, result = read_labelled(run, target or next(iter(curves), None))
    if not result.kind.is_sequence:
        raise GnnzooError(f"this figure is for curves, which {result.target.name!r} is not")
    return run, result


def _draw_curves(axes: Axes, points: pd.DataFrame, log: bool) -> list[tuple[Artist, str]]:
    """Draw one structure's curves and any interval, and return the legend's entries."""
    places = points["component"].to_numpy()
    entries: list[tuple[Artist, str]] = [
        (axes.plot(places, points["label"], color=INK, linewidth=1.1)[0], "true"),
        (axes.plot(places, points["predicted"], color=BLUE, linewidth=1.5)[0], "predicted"),
    ]
    if "low" in points:
        band = axes.fill_between(places, points["low"], points["high"], color=BLUE, alpha=0.18)
        band.set_linewidth(0)
        entries.append((band, f"{COVERAGE:.0%} interval"))
    if log:
        axes.set_yscale("log")
        canvas.label_log_axis(axes.yaxis, *axes.get_ylim())
    return entries
