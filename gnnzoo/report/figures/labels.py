"""The figure of how a target's labels are distributed."""

import math

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import BLUE, PALETTE, PART_COLOURS, new_figure, plain, style_axes
from gnnzoo.report.figures.classification import MOST_CLASSES, commonest
from gnnzoo.report.folders import RunLike, read_run
from gnnzoo.runs.results import TargetResults


def distribution(run: RunLike, target: str | None = None) -> Figure:
    """Draw a histogram of the labels, by part of the split or by type of pair.

    Where the folder holds no labels, the predictions are drawn.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first target.

    Returns:
        A new matplotlib figure.
    """
    run = read_run(run)
    result = run.for_target(target)
    name, types = result.target.name, result.kind.type_names
    if not result.labels and result.values.empty:
        raise GnnzooError(f"{run.folder} holds no values of {name!r}")
    figure = new_figure(f"{name}, {'labels' if result.labels else 'predictions'}")
    axes = figure.subplots()
    groups = {part: table["label"].to_numpy() for part, table in result.labels.items()}
    colours = [PART_COLOURS[part] for part in groups]
    if not result.labels:
        quantity = "Probability of True" if result.kind.is_categorical else "Prediction"
        predictions = {result.part: result.values["predicted"].to_numpy()}
        _draw_histogram(style_axes(axes, result.with_unit(quantity), "Count"), predictions, [BLUE])
    elif result.kind.is_categorical:
        _draw_classes(style_axes(axes, "Count"), result, groups)
    else:
        if types:
            labels = np.concatenate(list(groups.values()))
            codes = np.concatenate([table["type"] for table in result.labels.values()])
            groups = {types[k]: labels[codes == k] for k in commonest(codes, len(PALETTE))}
            colours = list(PALETTE)
        style_axes(axes, result.with_unit("Label"), "Count")
        _draw_histogram(axes, groups, colours, result.target.log, fill=not types)
    return figure


def _draw_histogram(
    axes: Axes,
    groups: dict[str, np.ndarray],
    colours: list[str],
    log: bool = False,
    fill: bool = True,
) -> None:
    span = canvas.limits(*groups.values(), log=log, margin=0.001)
    total = sum(map(len, groups.values()))
    edges = canvas.bin_edges(span, int(np.clip(1.5 * math.sqrt(total), 8, 70)), log)
    entries: list[tuple[Artist, str]] = []
    tallest = 0
    for (name, values), colour in zip(groups.items(), colours, strict=False):
        counts = np.histogram(values, edges)[0]
        is_filled = fill and not entries  # the first is the largest, and lies behind the others
        steps = axes.stairs(counts, edges, fill=is_filled, color=colour, linewidth=1.3)
        entries.append((steps, f"{name} ({len(values):,})"))
        tallest = max(tallest, counts.max())
    if log:
        axes.set_xscale("log")
        canvas.label_log_axis(axes.xaxis, *span)
    if tallest > max(200, total / 8):  # a long tail would be invisible beside the peak
        axes.set(yscale="log", ylim=(0.7, tallest * 1.5))
        canvas.label_log_axis(axes.yaxis, 0.7, tallest)
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    canvas.add_legend(axes.figure, entries, loc="outside lower center", ncols=3, columnspacing=1)


def _draw_classes(axes: Axes, result: TargetResults, parts: dict[str, np.ndarray]) -> None:
    classes = result.kind.class_names
    shown = commonest(np.concatenate(list(parts.values())).astype(int), MOST_CLASSES)
    entries, ends = [], np.zeros(len(shown))
    for part, labels in parts.items():
        counts = np.bincount(labels.astype(int), minlength=len(classes))[shown]
        bars = axes.barh(range(len(shown)), counts, 0.7, ends, color=PART_COLOURS[part])
        entries.append((bars[0], f"{part} ({len(labels):,})"))
        ends = ends + counts
    axes.set_yticks(range(len(shown)), [plain(classes[index], 20) for index in shown])
    axes.set_xlim(0, ends.max() * 1.04)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.invert_yaxis()
    if len(shown) < len(classes):
        axes.set_ylabel(f"The {len(shown)} commonest of {len(classes)} classes")
    canvas.add_legend(axes.figure, entries, loc="outside lower center", ncols=3, columnspacing=1)
