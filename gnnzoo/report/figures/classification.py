"""Figures for a target that is a class: the ROC curve and the confusion matrix."""

import numpy as np
from matplotlib.figure import Figure

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import GREY, INK, PALETTE, dress, new_figure, plain
from gnnzoo.report.folders import RunLike, labelled

MOST_CLASSES = 12
CURVE_POINTS = 1000


def roc_curve(run: RunLike, target: str | None = None) -> Figure:
    """Each of the commonest classes against the rest; with two classes, the second."""
    run, outcome = labelled(run, target, classes=True)
    classes, labels = outcome.target.classes, outcome.values["label"].to_numpy().astype(int)
    present = commonest(labels, len(PALETTE))
    if len(present) < 2:
        raise GnnzooError(f"a ROC curve takes two classes, and the {outcome.rows_name} have one")
    figure = new_figure(outcome.title, run.marks)
    axes = dress(figure.subplots(), "False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    entries = []
    for index, colour in zip([1] if len(classes) == 2 else present, PALETTE, strict=False):
        false, true = _rates(labels == index, outcome.values[f"p{index}"].to_numpy())
        kept = np.unique(np.linspace(0, len(true) - 1, CURVE_POINTS).round().astype(int))
        (line,) = axes.plot(false[kept], true[kept], color=colour, linewidth=1.8)
        name = canvas.shortened(classes[index], 24)
        entries.append((line, f"{name}: AUC {np.trapezoid(true, false):.3f}"))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.add_legend(axes, entries, loc="lower right")
    return figure


def confusion_matrix(run: RunLike, target: str | None = None) -> Figure:
    """Counts, shaded by their share of the row. Past 12 classes, the rarest are drawn as one."""
    run, outcome = labelled(run, target, classes=True)
    labels, predicted = (outcome.values[n].to_numpy().astype(int) for n in ("label", "predicted"))
    names = list(outcome.target.classes)
    if len(names) > MOST_CLASSES:
        kept = commonest(labels, MOST_CLASSES - 1)
        places = np.full(len(names), len(kept))
        places[kept] = range(len(kept))
        labels, predicted = places[labels], places[predicted]
        names = [*(names[index] for index in kept), f"{len(names) - len(kept)} others"]
    size = len(names)
    counts = np.bincount(labels * size + predicted, minlength=size**2).reshape(size, size)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    figure = new_figure(outcome.title, run.marks)
    axes = dress(figure.subplots(), "Prediction", "Label")
    axes.pcolormesh(shares, cmap="Blues", vmin=-0.05, vmax=1.1, edgecolors="white")
    for (row, column), count in np.ndenumerate(counts):
        if count or size <= 6:
            colour = "white" if shares[row, column] > 0.55 else INK
            text = axes.text(column + 0.5, row + 0.5, f"{count:,}", ha="center", va="center")
            text.set(color=colour, fontsize=10 if size <= 6 else 6.5, in_layout=False)
    ticks, texts = np.arange(size) + 0.5, [plain(name, 16) for name in names]
    axes.set_xticks(ticks, texts)
    if size * max(map(len, texts)) > 32:
        for label in axes.get_xticklabels():
            label.set(rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(ticks, texts)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return figure


def commonest(labels: np.ndarray, most: int) -> list[int]:
    """The indices of up to `most` classes that occur, in their own order."""
    counts = np.bincount(labels)
    return sorted(k for k in np.argsort(-counts, kind="stable")[:most].tolist() if counts[k])


def _rates(is_positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positives at each threshold. scikit-learn's takes seconds to import."""
    levels, ranks = np.unique(-scores, return_inverse=True)
    false, true = (
        np.append(0, np.bincount(ranks[rows], minlength=len(levels)).cumsum()) / rows.sum()
        for rows in (~is_positive, is_positive)
    )
    return false, true
