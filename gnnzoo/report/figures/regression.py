"""Figures for a target that is a number: parity, residuals and the coverage of intervals."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import (
    BLUE,
    INK,
    ORANGE,
    limits,
    new_figure,
    number,
    plain,
    style_axes,
)
from gnnzoo.report.folders import RunLike, read_labelled
from gnnzoo.runs.records import Scores
from gnnzoo.runs.results import RunResults, TargetResults
from gnnzoo.targets.kind import COVERAGE

MOST_TYPES = 16
GUIDE: dict[str, Any] = {"color": INK, "linewidth": 0.8, "linestyle": "--", "alpha": 0.7}


def parity(run: RunLike, target: str | None = None) -> Figure:
    """Draw predictions against labels: as points, or past 1,500 of them as counts in bins.

    Each type of pair gets a panel of its own, and so do a tensor's trace and its traceless part.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first that is a number.

    Returns:
        A new matplotlib figure.
    """
    run, result = read_labelled(run, target, classes=False)
    if panels := _panels(result):
        return _parity_in_panels(run, result, panels)
    figure = new_figure(result.title, run.caveats)
    axes = style_axes(figure.subplots(), result.with_unit("Label"), result.with_unit("Prediction"))
    if counts := _draw_parity(axes, result.values, result.headline, result.target.log):
        canvas.add_colour_bar(figure, counts, "Values in a bin", ax=axes)
    return figure


def residuals(run: RunLike, target: str | None = None) -> Figure:
    """Draw prediction minus label against the prediction, with a histogram beside it.

    For pairs, each type gets a box plot instead.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first that is a number.

    Returns:
        A new matplotlib figure.
    """
    run, result = read_labelled(run, target, classes=False)
    figure = new_figure(result.title, run.caveats)
    labels, predicted = (result.values[name].to_numpy() for name in ("label", "predicted"))
    name, is_log = result.with_unit("Prediction - label"), result.target.log
    if result.kind.type_names:
        _draw_boxes(style_axes(figure.subplots(), name), result)
        return figure
    errors = np.log10(np.maximum(predicted / labels, 1e-300)) if is_log else predicted - labels
    # A few outliers would flatten all the rest into a line; the parity plot shows them.
    reach = 1.08 * min(np.abs(errors).max(), 2 * np.quantile(np.abs(errors), 0.99)) or 1.0
    axes, side = figure.subplots(1, 2, width_ratios=(5, 1))
    style_axes(
        axes, result.with_unit("Prediction"), "log10(prediction / label)" if is_log else name
    )
    span = limits(predicted, log=is_log)
    if is_log:
        axes.set_xscale("log")
        canvas.label_log_axis(axes.xaxis, *span)
    axes.set(xlim=span, ylim=(-reach, reach))
    canvas.draw_cloud(axes, predicted, errors)
    bins = int(np.clip(2 * math.sqrt(len(errors)), 8, 60)) | 1
    counts, edges = np.histogram(errors, bins, (-reach, reach))
    side.stairs(counts, edges, orientation="horizontal", fill=True, color=BLUE, alpha=0.6)
    side.set(ylim=(-reach, reach))
    side.set_axis_off()
    for panel in (axes, side):
        panel.axhline(0, **GUIDE)
    beyond = len(errors) - counts.sum()
    note = f"mean {errors.mean():+.3g}" + (f"\n{beyond:,} beyond the axis" if beyond else "")
    canvas.add_note(axes, note)
    return figure


def coverage(run: RunLike, target: str | None = None) -> Figure:
    """Draw the share of labels inside their 90% interval, from narrow intervals to wide ones.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first that is a number.

    Returns:
        A new matplotlib figure.
    """
    run, result = read_labelled(run, target, classes=False)
    if "width" not in result.values:
        raise GnnzooError(f"{run.folder} holds no intervals of {result.target.name!r}")
    widths, covered = (result.values[name].to_numpy() for name in ("width", "covered"))
    groups = np.array_split(np.argsort(widths), int(np.clip(len(widths) // 20, 1, 5)))
    shares = [covered[rows].mean() for rows in groups]
    figure = new_figure(result.title, run.caveats)
    axes = style_axes(
        figure.subplots(), result.with_unit("Median width of the interval"), "Labels inside"
    )
    axes.bar(range(len(groups)), shares, 0.7, color=BLUE, alpha=0.35)
    for place, share in enumerate(shares):
        axes.text(place, 0.04, f"{share:.0%}", ha="center", color=INK)
    axes.set_xticks(range(len(groups)), [number(np.median(widths[rows]), 3) for rows in groups])
    axes.set(ylim=(0, 1.12), xlim=(-0.7, len(groups) - 0.3), yticks=np.linspace(0, 1, 6))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    promise = axes.axhline(COVERAGE, color=ORANGE, linestyle="--")
    canvas.add_legend(axes, [(promise, f"promised: {COVERAGE:.0%}")], loc="upper left")
    return figure


def _by_type(result: TargetResults) -> dict[str, pd.DataFrame]:
    """Return the labels and predictions of the commonest types of pair."""
    types, codes = result.kind.type_names, result.values["type"]
    commonest = sorted(codes.value_counts().index[:MOST_TYPES])
    return {types[k]: result.values.loc[codes == k, ["label", "predicted"]] for k in commonest}


def _draw_parity(
    axes: Axes, values: pd.DataFrame, scores: Scores, log: bool = False, bins: int = 90
) -> ScalarMappable | None:
    labels, predicted = values["label"].to_numpy(), values["predicted"].to_numpy()
    span = limits(labels, predicted, log=log)
    if log:
        axes.set(xscale="log", yscale="log")
        for axis in (axes.xaxis, axes.yaxis):
            canvas.label_log_axis(axis, *span)
    axes.set(xlim=span, ylim=span)
    counts = canvas.draw_cloud(axes, labels, predicted, bins)
    axes.plot(span, span, **GUIDE)
    shown = {"MAE": scores.mae, "R²": scores.r2}
    lines = [f"{name} = {number(value)}" for name, value in shown.items() if value is not None]
    canvas.add_note(axes, "\n".join([*lines, f"n = {len(values):,}"]))
    return counts


def _panels(result: TargetResults) -> dict[str, tuple[pd.DataFrame, Scores]]:
    """Return by title the values and scores of each part of a target that is drawn apart."""
    if result.kind.type_names:
        scores = result.headline.types
        return {name: (x, scores.get(name, Scores())) for name, x in _by_type(result).items()}
    return {
        name: (pd.DataFrame({"label": x, "predicted": y}), Scores(mae=np.abs(y - x).mean()))
        for name, (x, y) in result.kind.parity_panels(result.values).items()
    }


def _parity_in_panels(
    run: RunResults, result: TargetResults, panels: dict[str, tuple[pd.DataFrame, Scores]]
) -> Figure:
    columns = min(len(panels), 4)
    rows = math.ceil(len(panels) / columns)
    size = (max(2.3 * columns, canvas.SIZE[0]), max(2.2 * rows + 0.6, canvas.SIZE[1]))
    figure = new_figure(result.title, run.caveats, size)
    meshes = []
    for index, (name, (values, scores)) in enumerate(panels.items()):
        axes = style_axes(figure.add_subplot(rows, columns, index + 1), ticks=4)
        axes.set_title(plain(name, 22), fontsize=10, color=INK)
        if counts := _draw_parity(axes, values, scores, bins=50):
            meshes.append(counts)
    if meshes:
        shared = LogNorm(1, max(mesh.get_clim()[1] for mesh in meshes))
        for mesh in meshes:
            mesh.set_norm(shared)
        canvas.add_colour_bar(figure, meshes[0], "Values in a bin", ax=figure.axes)
    figure.supxlabel(plain(result.with_unit("Label")), fontsize=10, color=INK)
    figure.supylabel(plain(result.with_unit("Prediction")), fontsize=10, color=INK)
    return figure


def _draw_boxes(axes: Axes, result: TargetResults) -> None:
    """Draw the median, the middle half and the middle 90% of each type's residuals."""
    types = _by_type(result)
    shares, places = (0.05, 0.25, 0.5, 0.75, 0.95), range(len(types))
    errors = (values["predicted"] - values["label"] for values in types.values())
    lowest, low, median, high, highest = np.array([e.quantile(shares) for e in errors]).T
    whiskers = axes.hlines(places, lowest, highest, color=BLUE, linewidth=1)
    boxes = axes.hlines(places, low, high, color=BLUE, linewidth=8)
    axes.plot(median, places, "|", color="white", markersize=8)
    axes.axvline(0, **GUIDE)
    axes.set_yticks(places, [plain(name, 16) for name in types])
    axes.set_ylim(len(types) - 0.5, -0.5)
    entries = [(boxes, "middle half"), (whiskers, "middle 90%")]
    canvas.add_legend(axes.figure, entries, loc="outside lower center", ncols=2)
