"""The sections of one run's report."""

from collections.abc import Iterable
from functools import partial

from gnnzoo.report import figures, tables
from gnnzoo.report.blocks import Picture, Section, Tile
from gnnzoo.report.figures.canvas import number
from gnnzoo.report.figures.curves import has_curve, validation_column
from gnnzoo.report.figures.selection import PageFigure, further_figures, main_figures
from gnnzoo.report.inputs import input_tables
from gnnzoo.runs.records import Metrics
from gnnzoo.runs.results import RunResults, TargetResults
from gnnzoo.runs.verdicts import run_verdicts
from gnnzoo.targets.kind import COVERAGE

MOST_DRAWN_TARGETS = 12  # each takes about a second
TILE_SCORES = (
    *("log_mae", "mae", "isotropic_mae", "traceless_error", "rmse", "r2"),
    *("balanced_accuracy", "accuracy", "roc_auc"),
)


def run_sections(run: RunResults) -> list[Section]:
    """Return a section for each target, one for any auxiliary targets, and one on the run."""
    sections = [
        _target_section(run, result, is_drawn=index < MOST_DRAWN_TARGETS)
        for index, result in enumerate(run.by_target.values())
    ]
    sections[0].warnings[:0] = run_warnings(run)
    if run.auxiliary:
        scores = [tables.auxiliary_table(run, *entry) for entry in run.auxiliary.items()]
        subtitle = "They guide training, and are no part of a prediction."
        sections.append(Section("Auxiliary targets", subtitle, tables=scores))
    details = [tables.facts_table(run), tables.settings_table(run)]
    return [*sections, Section("The run", pictures=_curves(run), closing_tables=details)]


def run_warnings(run: RunResults) -> list[str]:
    """Return the sentences that qualify all of a run's scores."""
    record = run.record
    warnings = run_verdicts(record) if isinstance(record, Metrics) else []
    if not run.is_official:
        warnings.append("The data are not Matbench's official file, so all scores are unofficial.")
    if run.is_stand_in:
        warnings.append("This stand-in has other rows and folds, so the board cannot be compared.")
    if record.pretrained:
        warnings.append(f"Fine-tuned from {record.pretrained}, and not trained from scratch.")
    if isinstance(record, Metrics) and (count := len(record.on_both_sides)):
        warnings.append(
            f"Structures on both sides of the split flatter the scores: metrics.json lists {count}."
        )
    return warnings


def training_warnings(results: Iterable[TargetResults]) -> list[str]:
    """Return a warning if any of the targets is judged on its training rows."""
    if all(result.part != "train" for result in results):
        return []
    return [
        "No labelled row was held out. Scores on training rows say how well a model fits them, "
        "and nothing of new structures."
    ]


def pictures(run: RunResults, result: TargetResults, chosen: Iterable[PageFigure]) -> list[Picture]:
    """Return the `chosen` figures of one target, drawn for the page."""
    return [
        Picture.draw(title, caption, partial(draw, run, result.target.name))
        for title, caption, draw in chosen
    ]


def _target_section(run: RunResults, result: TargetResults, is_drawn: bool) -> Section:
    section = Section(result.target.name, f"Judged on {result.rows_name}", run.caveats)
    section.warnings = training_warnings([result])
    section.tiles = _tiles(run, result)
    section.tables = [tables.score_table(run, result)]
    if result.headline.baselines:
        section.tables.insert(0, tables.baselines_table(run, result))
    if result.headline.types:
        section.tables.append(tables.type_table(run, result))
    section.tables += input_tables(run, result)
    if board := tables.leaderboard_table([run]):
        section.tables.append(board)
    if is_drawn:
        chosen = [*main_figures(result), *further_figures(run, result)]
        section.pictures = pictures(run, result, chosen)
    else:
        section.subtitle += ". The functions of gnnzoo.report.figures draw its figures."
    if result.has_labels:
        section.closing_tables = [tables.worst_table(result)]
    return section


def _curves(run: RunResults) -> list[Picture]:
    if not has_curve(run, "train_loss"):
        return []
    lines = " One line for each fold." if len(run.histories) > 1 else ""
    caption = f"The loss that training minimises.{lines}"
    drawn = [Picture.draw("Learning curves", caption, partial(figures.learning_curves, run))]
    for name in list(run.by_target)[:MOST_DRAWN_TARGETS]:
        if has_curve(run, validation_column(run, name)):
            make = partial(figures.learning_curves, run, target=name)
            drawn.append(Picture.draw("Validation score", f"After each epoch.{lines}", make))
    return drawn


def _tiles(run: RunResults, result: TargetResults) -> list[Tile]:
    scores, tiles = result.headline, []
    for key in TILE_SCORES:
        if (value := getattr(scores, key, None)) is not None:
            others = {"baseline": scores.baseline, **scores.baselines}
            found = {name: getattr(other, key, None) for name, other in others.items()}
            remark = ", ".join(f"{name} {number(x)}" for name, x in found.items() if x is not None)
            unit = result.unit if key in tables.WITH_UNIT else ""
            tiles.append(Tile(tables.SCORE_NAMES[key], number(value), unit, remark))
    if scores.coverage is not None:
        remark = (
            "on calibration rows" if result.part == "validation" else f"of {COVERAGE:.0%} intervals"
        )
        tiles.append(Tile("Coverage", f"{scores.coverage:.1%}", remark=remark))
    if best := tables.best_on_board(run):
        tiles.append(Tile("Best on the board", number(best.mean), result.unit, best.name))
    return tiles
