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
from gnnzoo.report.figures.canvas import GREY, MOST_POINTS, PALETTE, dress, new_figure
from gnnzoo.report.figures.classification import commonest
from gnnzoo.report.folders import RunLike, labelled
from gnnzoo.runs.results import Outcome, is_single

MOST_STRUCTURES = 30_000
RINGED = 10


def embedding_map(run: RunLike, target: str | None = None) -> Figure:
    """Structures on the first two principal components, coloured by label; the worst are ringed.

    A structure with many values, such as forces, is coloured by its mean error.
    """
    run, outcome = labelled(run, target)
    if run.plane is None:
        raise GnnzooError(f"{run.folder} has no embedding_map.csv")
    points = run.plane.assign(value=run.plane["structure"].map(outcome.by_structure)).dropna()
    if points.empty:
        raise GnnzooError(f"embedding_map.csv of {run.folder} has none of the run's ids")
    worst = points[points["id"].isin(outcome.worst(RINGED)["id"].tolist())]
    # In a random order, or whatever the table lists last would cover the rest.
    points = points.sample(min(len(points), MOST_STRUCTURES), random_state=0)

    by_label = is_single(outcome.target)
    marks = [] if by_label else ["errors of all rows, training rows included", *run.marks]
    figure = new_figure(f"{outcome.target.name}, embeddings", marks)
    axes = dress(figure.subplots(), "First principal component", "Second principal component")
    style: dict[str, Any] = {
        "s": float(np.clip(12_000 / len(points), 2, 24)),
        "linewidths": 0,
        "rasterized": len(points) > MOST_POINTS / 5,
    }
    entries = []
    if by_label and outcome.target.classes:
        entries = _draw_classes(axes, outcome, points, style)
    else:
        low, high = points["value"].quantile([0.02, 0.98])
        is_log = by_label and outcome.target.log
        norm = (LogNorm if is_log else Normalize)(*canvas.limits(np.array([low, high]), log=is_log))
        dots = axes.scatter(points["x"], points["y"], c=points["value"], norm=norm, **style)
        name = "Label" if by_label else "Share misclassified" if outcome.target.classes else "MAE"
        canvas.add_colour_bar(figure, dots, outcome.with_unit(name), ax=axes, extend="both")
    if len(worst):
        rings = axes.scatter(worst["x"], worst["y"], 70, "none", edgecolors="#e03131")
        entries.append((rings, "worst predictions"))
    if entries:
        canvas.add_legend(figure, entries, loc="outside lower center", ncols=3, columnspacing=1)
    return figure


def _draw_classes(
    axes: Axes, outcome: Outcome, points: pd.DataFrame, style: dict[str, Any]
) -> list[tuple[Artist, str]]:
    labels = points["value"].to_numpy().astype(int)
    shown = commonest(labels, len(PALETTE))
    colours = np.full(len(outcome.target.classes), GREY)
    colours[shown] = PALETTE[: len(shown)]
    axes.scatter(points["x"], points["y"], c=colours[labels].tolist(), **style)
    return [
        (axes.scatter([], [], 24, colours[k]), canvas.shortened(outcome.target.classes[k], 14))
        for k in shown
    ]
