"""The sections of one run's report."""

from collections.abc import Callable, Iterable
from functools import partial

from matplotlib.figure import Figure

from gnnzoo.matbench.task_folder import board_by_fold
from gnnzoo.report import figures, tables
from gnnzoo.report.blocks import Picture, Section, Tile
from gnnzoo.report.figures.canvas import MOST_POINTS, number
from gnnzoo.report.figures.curves import has_curve, validation_column
from gnnzoo.report.figures.periodic_table import FEW
from gnnzoo.runs.predictions import composition
from gnnzoo.runs.records import Metrics, Summary
from gnnzoo.runs.results import Outcome, Run

MOST_DRAWN_TARGETS = 12  # each takes about a second


def run_sections(run: Run) -> list[Section]:
    sections = [
        _target_section(run, outcome, is_drawn=index < MOST_DRAWN_TARGETS)
        for index, outcome in enumerate(run.outcomes.values())
    ]
    sections[0].warnings[:0] = run_warnings(run)
    if run.auxiliary:
        scores = [tables.auxiliary_table(run, *entry) for entry in run.auxiliary.items()]
        subtitle = "They guide training, and are no part of a prediction."
        sections.append(Section("Auxiliary targets", subtitle, tables=scores))
    details = [tables.facts_table(run), tables.settings_table(run)]
    return [*sections, Section("The run", pictures=_curves(run), closing_tables=details)]


def run_warnings(run: Run) -> list[str]:
    record, warnings = run.record, []
    if not run.official:
        warnings.append("The data are not Matbench's official file, so all scores are unofficial.")
    if record.pretrained:
        warnings.append(f"Fine-tuned from {record.pretrained}, and not trained from scratch.")
    if isinstance(record, Metrics) and (count := len(record.on_both_sides)):
        warnings.append(
            f"Structures on both sides of the split flatter the scores: metrics.json lists {count}."
        )
    return warnings


def training_warnings(outcomes: Iterable[Outcome]) -> list[str]:
    warning = (
        "No labelled row was held out. Scores on training rows say how well a model fits them, "
        "and nothing of new structures."
    )
    return [warning] * any(outcome.part == "train" for outcome in outcomes)


def main_pictures(run: Run, outcome: Outcome) -> list[Picture]:
    """Those that say most of how good the predictions are."""
    draw = partial(_picture, run, outcome)
    if not outcome.has_labels:
        caption = "The folder holds no labels, so errors cannot be drawn."
        return [] if outcome.values.empty else [draw("Predictions", caption, figures.distribution)]
    if outcome.target.classes:
        caption = "Shaded by the share of each label's row."
        pictures = [draw("Confusion matrix", caption, figures.confusion_matrix)]
        if outcome.values["label"].nunique() > 1:
            caption = "A class against the rest. The diagonal is chance."
            caption += " The folds are pooled, so the area is not their mean." * (outcome.folds > 1)
            pictures.append(draw("ROC curve", caption, figures.roc_curve))
        return pictures
    caption = "A perfect model lies on the diagonal."
    if len(outcome.values) > MOST_POINTS:
        caption += " Every value is counted, and a lone one stays visible."
    return [
        draw("Parity", caption, figures.parity),
        draw("Residuals", "Errors that lean to one side of zero are a bias.", figures.residuals),
    ]


def _target_section(run: Run, outcome: Outcome, is_drawn: bool) -> Section:
    section = Section(outcome.target.name, f"Judged on {outcome.rows_name}", run.marks)
    section.warnings = training_warnings([outcome])
    section.tiles = _tiles(run, outcome)
    section.tables = [tables.score_table(run, outcome)]
    if outcome.headline.types:
        section.tables.append(tables.type_table(run, outcome))
    if board := tables.leaderboard_table([run]):
        section.tables.append(board)
    if is_drawn:
        section.pictures = main_pictures(run, outcome)
    else:
        section.subtitle += ". The functions of gnnzoo.report.figures draw its figures."
    if outcome.has_labels:
        section.pictures += _further_pictures(run, outcome) if is_drawn else []
        section.closing_tables = [tables.worst_table(outcome)]
    return section


def _further_pictures(run: Run, outcome: Outcome) -> list[Picture]:
    draw, source = partial(_picture, run, outcome), ""
    if isinstance(run.record, Summary):
        source = f" From fold {run.record.folds[0].fold}."
    elif outcome.folds:
        source = " From the final model."
    grouping = "type of pair" if outcome.target.types else "part of the split"
    pictures = [draw("Distribution", f"The labels, by {grouping}.{source}", figures.distribution)]
    if run.plane is not None:
        caption = f"Structures that the network finds alike lie close together.{source}"
        pictures.append(draw("Map of embeddings", caption, figures.embedding_map))
    if "width" in outcome.values and len(outcome.values) >= 40:  # fewer would make one bar
        caption = "Equal groups, from the narrowest intervals to the widest."
        caption += " These rows calibrated them." * (outcome.part == "validation")
        pictures.append(draw("Interval coverage", caption, figures.coverage))
    formulas = outcome.values["formula"].unique()
    if len({element for formula in formulas for element in composition(formula)}) < 2:
        return pictures  # a periodic table of one element would say nothing
    among = "its atoms" if outcome.target.level == "atom" else "the structures that hold it"
    caption = f"For each element, over {among}. In brackets: fewer than {FEW} structures."
    return [*pictures, draw("Error by element", caption, figures.error_by_element)]


def _picture(
    run: Run, outcome: Outcome, title: str, caption: str, figure: Callable[[Run, str], Figure]
) -> Picture:
    return Picture.draw(title, caption, partial(figure, run, outcome.target.name))


def _curves(run: Run) -> list[Picture]:
    if not has_curve(run, "train_loss"):
        return []
    folds = " One line for each fold." * (len(run.histories) > 1)
    caption = f"The loss that training minimises.{folds}"
    pictures = [Picture.draw("Learning curves", caption, partial(figures.learning_curves, run))]
    for name in list(run.outcomes)[:MOST_DRAWN_TARGETS]:
        if has_curve(run, validation_column(run, name)):
            make = partial(figures.learning_curves, run, target=name)
            pictures.append(Picture.draw("Validation score", f"After each epoch.{folds}", make))
    return pictures


def _tiles(run: Run, outcome: Outcome) -> list[Tile]:
    scores, tiles = outcome.headline, []
    for key in ("log_mae", "mae", "rmse", "r2", "balanced_accuracy", "accuracy", "roc_auc"):
        if (value := getattr(scores, key)) is not None:
            baseline = getattr(scores.baseline, key, None)
            remark = "" if baseline is None else f"baseline {number(baseline)}"
            unit = outcome.unit if key in tables.WITH_UNIT else ""
            tiles.append(Tile(tables.SCORE_NAMES[key], number(value), unit, remark))
    if scores.coverage is not None:
        remark = "of 90% intervals" if outcome.part != "validation" else "on calibration rows"
        tiles.append(Tile("Coverage", f"{scores.coverage:.1%}", remark=remark))
    if best := best_on_board(run):
        tiles.append(Tile("Best on the board", number(best[1]), outcome.unit, best[0]))
    return tiles


def best_on_board(run: Run) -> tuple[str, float] | None:
    """The leading entry on the run's folds, and its mean score."""
    if not isinstance(run.record, Summary) or not (board := board_by_fold(run.record)):
        return None
    means = {entry: sum(scores) / len(scores) for entry, scores in board.items()}
    return (max if run.outcome().target.classes else min)(means.items(), key=lambda e: e[1])
