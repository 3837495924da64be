"""Figures for a target that is a class: the ROC curve and the confusion matrix."""

import numpy as np
from matplotlib.figure import Figure

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import GREY, INK, PALETTE, new_figure, plain, style_axes
from gnnzoo.report.folders import RunLike, read_labelled

MOST_CLASSES = 12
CURVE_POINTS = 1000


def roc_curve(run: RunLike, target: str | None = None) -> Figure:
    """Draw the ROC curve of each of the 8 commonest classes against the rest.

    Of two classes, only the second is drawn.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first that has classes.

    Returns:
        A new matplotlib figure.
    """
    from sklearn import metrics  # slow to import, and other figures need none of it

    run, result = read_labelled(run, target, classes=True)
    classes, labels = result.kind.class_names, result.values["label"].to_numpy().astype(int)
    present = commonest(labels, len(PALETTE))
    if len(present) < 2:
        raise GnnzooError(f"a ROC curve takes two classes, and the {result.rows_name} have one")
    figure = new_figure(result.title, run.caveats)
    axes = style_axes(figure.subplots(), "False positive rate", "True positive rate")
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1, linestyle="--")
    entries = []
    for index, colour in zip([1] if len(classes) == 2 else present, PALETTE, strict=False):
        probabilities = result.values[f"p{index}"]
        false, true, _ = metrics.roc_curve(labels == index, probabilities, drop_intermediate=False)
        kept = np.unique(np.linspace(0, len(true) - 1, CURVE_POINTS).round().astype(int))
        (line,) = axes.plot(false[kept], true[kept], color=colour, linewidth=1.8)
        name = canvas.shortened(classes[index], 24)
        entries.append((line, f"{name}: AUC {metrics.auc(false, true):.3f}"))
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    canvas.add_legend(axes, entries, loc="lower right")
    return figure


def confusion_matrix(run: RunLike, target: str | None = None) -> Figure:
    """Draw the count of each label and prediction, shaded by its share of the label's row.

    Past 12 classes, the rarest are drawn as one.

    Args:
        run: The folder of a run or of a Matbench task, or what `read_run` returned.
        target: The target's name. By default, the first that has classes.

    Returns:
        A new matplotlib figure.
    """
    from sklearn import metrics  # slow to import, and other figures need none of it

    run, result = read_labelled(run, target, classes=True)
    labels, predicted = (result.values[n].to_numpy().astype(int) for n in ("label", "predicted"))
    names = list(result.kind.class_names)
    if len(names) > MOST_CLASSES:
        kept = commonest(labels, MOST_CLASSES - 1)
        places = np.full(len(names), len(kept))
        places[kept] = range(len(kept))
        labels, predicted = places[labels], places[predicted]
        names = [*(names[index] for index in kept), f"{len(names) - len(kept)} others"]
    size = len(names)
    counts = metrics.confusion_matrix(labels, predicted, labels=range(size))
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    figure = new_figure(result.title, run.caveats)
    axes = style_axes(figure.subplots(), "Prediction", "Label")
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
    """Return the indices of the `most` commonest classes that occur, in ascending order."""
    counts = np.bincount(labels)
    return sorted(k for k in np.argsort(-counts, kind="stable")[:most].tolist() if counts[k])
