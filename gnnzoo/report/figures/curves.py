"""The figure of how training went, for one run or several."""

from itertools import cycle

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from gnnzoo.errors import GnnzooError
from gnnzoo.report.figures import canvas
from gnnzoo.report.figures.canvas import BLUE, INK, ORANGE, PALETTE, new_figure, style_axes
from gnnzoo.report.folders import RunLike, read_runs
from gnnzoo.runs.results import RunResults

DASHES = (3, 1.5)


def learning_curves(*runs: RunLike, target: str | None = None) -> Figure:
    """Draw the training and validation losses by epoch, with a line for each run and fold.

    Args:
        *runs: Folders of runs or of Matbench tasks, or what `read_run` returned.
        target: The name of a target, whose validation score is then drawn instead of the losses.

    Returns:
        A new matplotlib figure.
    """
    found = read_runs(runs)
    columns, quantity = {"train_loss": "training", "val_loss": "validation"}, "Loss"
    may_be_log = True
    if target is not None:
        result = found[0].for_target(target)
        columns = {validation_column(found[0], target): "validation"}
        metric, may_be_log = result.kind.history_metric, not result.kind.higher_is_better
        quantity = result.with_unit("MAE") if metric == "mae" else metric.capitalize()
    found = [run for run in found if any(has_curve(run, column) for column in columns)]
    if not found:
        raise GnnzooError(f"no history.csv of these runs has {' or '.join(columns)}")
    columns = {c: name for c, name in columns.items() if any(has_curve(r, c) for r in found)}
    if list(columns) == ["train_loss"]:
        quantity = "Training loss"

    is_alone = len(runs) == len(found) == 1
    title = "Loss by epoch" if target is None else f"{target}, validation rows"
    width, height = canvas.SIZE
    if not is_alone:
        height += 0.19 * len(found)  # for the legend
    figure = new_figure(title, found[0].caveats if is_alone else (), (width, height))
    axes = style_axes(figure.subplots(), "Epoch", quantity)
    colours = PALETTE if len(found) <= len(PALETTE) else colormaps["tab20"](range(20))
    entries = []
    for run, colour in zip(found, cycle(colours)):
        for column, name in columns.items():
            is_dashed = name == "training" and len(columns) > 1 and not is_alone
            shade = (BLUE if name == "training" else ORANGE) if is_alone else colour
            for history in (history for history in run.histories if column in history):
                (line,) = axes.plot(history["epoch"], history[column], color=shade)
                line.set_dashes(DASHES if is_dashed else ())
                line.set(linewidth=1.6 if len(run.histories) == 1 else 1.0, markersize=3)
                line.set_marker("o" if len(history) < 15 else "")
            if run is found[0] and target is None and (is_alone or len(columns) > 1):
                key = Line2D([], [], color=shade if is_alone else INK)
                key.set_dashes(DASHES if is_dashed else ())
                entries.append((key, name))
        if not is_alone:
            # There is no room for a parent's name.
            caveats = (caveat.partition(":")[0] for caveat in run.caveats)
            name = ", ".join([canvas.shortened(run.name, 34), *caveats])
            entries.append((Line2D([], [], color=colour), name))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    low, high = axes.dataLim.intervaly
    if 0 < 8 * low < high and may_be_log:
        axes.set_yscale("log")
        canvas.label_log_axis(axes.yaxis, low, high)
    if entries:
        canvas.add_legend(figure, entries, loc="outside lower center", ncols=2 if is_alone else 1)
    return figure


def validation_column(run: RunResults, target: str) -> str:
    """Return the column of `history.csv` that holds the target's validation score."""
    return run.for_target(target).kind.history_column()


def has_curve(run: RunResults, column: str) -> bool:
    """Return whether any of the run's histories has a number in `column`."""
    return any(column in history and history[column].notna().any() for history in run.histories)
