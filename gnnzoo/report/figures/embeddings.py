"""The figure of where a network places each structure."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import GREY, MOST_POINTS, PALETTE, new_figure, style_axes
from gnnzoo.report.figures.classification import commonest
from gnnzoo.report.folders import RunLike, read_labelled
from gnnzoo.runs.results import TargetResults

MOST_STRUCTURES = 30_000
RINGED = 10


def embedding_map(run: RunLike, target: str | None = None) -> Figure:
    """Draw the structures on the first two principal components of their embeddings.

    Each is coloured by its label, or by its mean error if it has several values, such as forces.
    The ten worst predictions are ringed.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first target.

    Returns:
        A new matplotlib figure.
    """
    run, result = read_labelled(run, target)
    if run.embedding_map is None:
        raise GnnzooError(f"{run.folder} has no embedding_map.csv")
    points = run.embedding_map.assign(
        value=run.embedding_map["structure"].map(result.by_structure)
    ).dropna()
    if points.empty:
        raise GnnzooError(f"embedding_map.csv of {run.folder} has none of the run's ids")
    worst = points[points["id"].isin(result.worst(RINGED)["id"].tolist())]
    # In a random order, or whatever the table lists last would cover the rest.
    points = points.sample(min(len(points), MOST_STRUCTURES), random_state=0)

    by_label = result.kind.is_single
    notes = [] if by_label else ["errors of all rows, training rows included", *run.caveats]
    figure = new_figure(f"{result.target.name}, embeddings", notes)
    axes = style_axes(figure.subplots(), "First principal component", "Second principal component")
    style: dict[str, Any] = {
        "s": float(np.clip(12_000 / len(points), 2, 24)),
        "linewidths": 0,
        "rasterized": len(points) > MOST_POINTS / 5,
    }
    entries = []
    if by_label and result.kind.is_categorical:
        entries = _draw_classes(axes, result, points, style)
    else:
        low, high = points["value"].quantile([0.02, 0.98])
        is_log = by_label and result.target.log
        norm = (LogNorm if is_log else Normalize)(*canvas.limits(np.array([low, high]), log=is_log))
        dots = axes.scatter(points["x"], points["y"], c=points["value"], norm=norm, **style)
        error_name = "Share misclassified" if result.kind.is_categorical else "MAE"
        name = "Label" if by_label else error_name
        canvas.add_colour_bar(figure, dots, result.with_unit(name), ax=axes, extend="both")
    if len(worst):
        rings = axes.scatter(worst["x"], worst["y"], 70, "none", edgecolors="#e03131")
        entries.append((rings, "worst predictions"))
    if entries:
        canvas.add_legend(figure, entries, loc="outside lower center", ncols=3, columnspacing=1)
    return figure


def _draw_classes(
    axes: Axes, result: TargetResults, points: pd.DataFrame, style: dict[str, Any]
) -> list[tuple[Artist, str]]:
    labels = points["value"].to_numpy().astype(int)
    shown = commonest(labels, len(PALETTE))
    colours = np.full(len(result.kind.class_names), GREY)
    colours[shown] = PALETTE[: len(shown)]
    axes.scatter(points["x"], points["y"], c=colours[labels].tolist(), **style)
    return [
        (axes.scatter([], [], 24, colours[k]), canvas.shortened(result.kind.class_names[k], 14))
        for k in shown
    ]
