"""The sections of a page about several runs, or several Matbench tasks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from gnnzoo.report import figures, tables
from gnnzoo.report.blocks import Picture, Row, Section, Table
from gnnzoo.report.figures.curves import has_curve, validation_column
from gnnzoo.report.sections import (
    MOST_DRAWN_TARGETS,
    best_on_board,
    main_pictures,
    run_warnings,
    training_warnings,
)
from gnnzoo.runs.records import Summary
from gnnzoo.runs.results import Run


def comparison_sections(runs: Sequence[Run]) -> list[Section]:
    """Scores side by side and curves overlaid, for each target; then each run's main figures."""
    # Two tasks may share a target's name, but not its meaning.
    groups: dict[tuple[str, str, bool, str], list[Run]] = defaultdict(list)
    for run in runs:
        task = run.data if run.data.startswith("matbench_") else ""
        for name, outcome in run.outcomes.items():
            groups[name, outcome.unit, bool(outcome.target.classes), task].append(run)
    shared = [(key, group) for key, group in groups.items() if len(group) > 1]
    sections, seen = [], set()
    for (target, _, _, task), group in shared:
        section = _side_by_side(target, task, group)
        if (names := tuple(run.name for run in group)) not in seen:  # the same for each target
            seen.add(names)
            section.pictures[:0] = _losses(group)
            section.closing_tables.append(_differences(group))
        sections.append(section)
    if len(groups) > 1:
        sections.insert(0, Section("Overview", tables=[_overview(runs)]))
    compared = {run.name for _, group in shared for run in group}
    return sections + [_run_section(run, run.name in compared) for run in runs]


def _overview(runs: Sequence[Run]) -> Table:
    rows, has_board = [], any(best_on_board(run) for run in runs)
    for run in runs:
        for name, outcome in run.outcomes.items():
            scores = outcome.headline
            key = "balanced_accuracy" if outcome.target.classes else "mae"
            cells: list[Any] = [run.name, outcome.with_unit(tables.SCORE_NAMES[key])]
            cells += [getattr(scores, key), getattr(scores.baseline, key, None)]
            if has_board:
                entry, best = best_on_board(run) or (None, None)
                cells += [best, entry]
            rows.append(Row([*cells, name, run.record.model, outcome.rows_name], run.marks))
    header = ["Run", "Metric", "Score", "Baseline", *["Best on the board", "By"] * has_board]
    header += ["Target", "Model", "Rows"]
    note = "The baseline always answers the training median, or the commonest training class."
    return Table("", header, rows, note, text_columns=2)


def _side_by_side(target: str, task: str, runs: Sequence[Run]) -> Section:
    outcomes = [run.outcomes[target] for run in runs]
    header, cells = tables.score_columns([outcome.headline for outcome in outcomes])
    rows = [
        Row([run.name, *row, run.record.model, outcome.rows_name], run.marks)
        for run, outcome, row in zip(runs, outcomes, cells, strict=True)
    ]
    note = max(map(tables.score_note, outcomes), key=len)
    found = [Table("Scores", ["Run", *header, "Model", "Rows"], rows, note)]
    if any(outcome.headline.types for outcome in outcomes):
        found.append(_types(target, runs))
    by_folds: dict[tuple[int, ...], list[Run]] = defaultdict(list)
    for run in runs:
        if isinstance(run.record, Summary):
            by_folds[tuple(fold.fold for fold in run.record.folds)].append(run)
    found += filter(None, (tables.leaderboard_table(g, by_name=True) for g in by_folds.values()))
    section = Section(target, task, warnings=training_warnings(outcomes), tables=found)
    ids = {frozenset(outcome.values["id"].unique()) for outcome in outcomes}
    # Two tables may have the same ids, such as their rows' numbers, for other labels.
    totals = {f"{o.values['label'].abs().sum():.6g}" for o in outcomes if o.has_labels}
    if len(ids) > 1 or len(totals) > 1:
        section.warnings.append(
            "These runs were scored on different rows or labels, which may explain a difference."
        )
    if any(has_curve(run, validation_column(run, target)) for run in runs):
        make = partial(figures.learning_curves, *runs, target=target)
        section.pictures.append(Picture.draw("Validation score", "After each epoch.", make))
    return section


def _losses(runs: Sequence[Run]) -> list[Picture]:
    if not any(has_curve(run, "train_loss") for run in runs):
        return []
    caption = "Losses compare only among runs with the same loss and targets." * (len(runs) > 1)
    return [Picture.draw("Learning curves", caption, partial(figures.learning_curves, *runs))]


def _types(target: str, runs: Sequence[Run]) -> Table:
    scores = [run.outcomes[target].headline.types for run in runs]
    types = sorted({name for found in scores for name in found})
    rows = [
        Row([run.name, *(found[name].mae if name in found else None for name in types)], run.marks)
        for run, found in zip(runs, scores, strict=True)
    ]
    return Table(runs[0].outcomes[target].with_unit("MAE") + " by type", ["Run", *types], rows)


def _differences(runs: Sequence[Run]) -> Table:
    """A setting is left blank where a run's model, or its release, has none of that name."""
    rows = [
        Row(["parameters", *(run.record.parameters for run in runs)]),
        Row(["seconds for one model", *(run.seconds for run in runs)]),
    ]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        cells = [tables.setting_text(run.settings.get(key, "")) for run in runs]
        if len(set(cells) - {""}) > 1:
            rows.append(Row([key, *cells]))
    return Table("Cost, and settings that differ", ["", *(run.name for run in runs)], rows)


def _run_section(run: Run, is_compared: bool) -> Section:
    section = Section(run.name, f"{run.record.model} on {run.data}", run.marks, run_warnings(run))
    if not is_compared:
        section.warnings += training_warnings(run.outcomes.values())
        section.tables += [tables.score_table(run, outcome) for outcome in run.outcomes.values()]
        section.tables += filter(None, [tables.leaderboard_table([run])])
    for outcome in list(run.outcomes.values())[:MOST_DRAWN_TARGETS]:
        section.pictures += main_pictures(run, outcome)
    if not is_compared:
        section.pictures += _losses([run])
    return section
