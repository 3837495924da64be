"""The sections of a page about several runs, or several Matbench tasks."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from gnnzoo.matbench.seeds import SIGNIFICANCE, compare_seeds
from gnnzoo.report import figures, tables
from gnnzoo.report.blocks import PageRow, PageTable, Picture, Section
from gnnzoo.report.figures.curves import has_curve, validation_column
from gnnzoo.report.figures.selection import main_figures
from gnnzoo.report.sections import (
    MOST_DRAWN_TARGETS,
    pictures,
    run_warnings,
    training_warnings,
)
from gnnzoo.runs.records import Summary
from gnnzoo.runs.results import RunResults


def comparison_sections(runs: Sequence[RunResults]) -> list[Section]:
    """Return a section for each target that runs share, and then one for each run."""
    # Two tasks may share a target's name, but not its meaning.
    groups: dict[tuple[str, str, bool, str], list[RunResults]] = defaultdict(list)
    for run in runs:
        task = run.data_name if run.data_name.startswith("matbench_") else ""
        for name, result in run.by_target.items():
            groups[name, result.unit, result.kind.is_categorical, task].append(run)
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


def _overview(runs: Sequence[RunResults]) -> PageTable:
    rows, has_board = [], any(tables.best_on_board(run) for run in runs)
    for run in runs:
        for name, result in run.by_target.items():
            scores = result.headline
            key = "balanced_accuracy" if result.kind.is_categorical else "mae"
            cells: list[Any] = [run.name, result.with_unit(tables.SCORE_NAMES[key])]
            cells += [getattr(scores, key), getattr(scores.baseline, key, None)]
            if has_board:
                best = tables.best_on_board(run)
                cells += [best.mean, best.name] if best else [None, None]
            rows.append(PageRow([*cells, name, run.record.model, result.rows_name], run.caveats))
    header = ["Run", "Metric", "Score", "Baseline"]
    if has_board:
        header += ["Best on the board", "By"]
    header += ["Target", "Model", "Rows"]
    note = "The baseline always answers the training median, or the commonest training class."
    return PageTable("", header, rows, note, text_columns=2)


def _side_by_side(target: str, task: str, runs: Sequence[RunResults]) -> Section:
    results = [run.by_target[target] for run in runs]
    header, cells = tables.score_columns([result.headline for result in results])
    rows = [
        PageRow([run.name, *row, run.record.model, result.rows_name], run.caveats)
        for run, result, row in zip(runs, results, cells, strict=True)
    ]
    note = max(map(tables.score_note, results), key=len)
    found = [PageTable("Scores", ["Run", *header, "Model", "Rows"], rows, note)]
    if any(result.headline.types for result in results):
        found.append(_types(target, runs))
    found += _seed_tables(runs)
    by_cv_folds: dict[tuple[int, ...], list[RunResults]] = defaultdict(list)
    for run in runs:
        if isinstance(run.record, Summary):
            by_cv_folds[tuple(run.record.cv_folds)].append(run)
    for group in by_cv_folds.values():
        if board := tables.leaderboard_table(group, by_name=True):
            found.append(board)
    section = Section(target, task, warnings=training_warnings(results), tables=found)
    ids = {frozenset(result.values["id"].unique()) for result in results}
    # Two tables may have the same ids, such as their rows' numbers, for other labels.
    totals = {f"{r.values['label'].abs().sum():.6g}" for r in results if r.has_labels}
    if len(ids) > 1 or len(totals) > 1:
        section.warnings.append(
            "These runs were scored on different rows or labels, which may explain a difference."
        )
    if single := [r.name for r in runs if isinstance(r.record, Summary) and not r.record.seeds]:
        section.warnings.append(
            f"Only one seed was run for {', '.join(single)}, so a small difference may be chance. "
            "gnnzoo bench --seeds measures the spread."
        )
    if any(has_curve(run, validation_column(run, target)) for run in runs):
        make = partial(figures.learning_curves, *runs, target=target)
        section.pictures.append(Picture.draw("Validation score", "After each epoch.", make))
    return section


def _seed_tables(runs: Sequence[RunResults]) -> list[PageTable]:
    """Return the mean and spread of each run that has several seeds, and how any two differ."""
    summaries = {run.name: run.record for run in runs if isinstance(run.record, Summary)}
    rows = [
        PageRow([run.name, len(summary.seeds), summary.mean, summary.spread], run.caveats)
        for run in runs
        if (summary := summaries.get(run.name)) and summary.seeds
    ]
    if not rows:
        return []
    result = next(run for run in runs if run.name in summaries).for_target()
    metric = result.with_unit(tables.SCORE_NAMES[result.kind.metric])
    note = "The spread is the standard deviation over seeds. The other tables show the first seed."
    found = [PageTable(f"{metric}, over seeds", ["Run", "Seeds", "Mean", "Spread"], rows, note)]
    pairs = [
        PageRow([x.leader, x.other, x.verdict, x.difference, x.spread, f"{x.p_value:.2g}"])
        for x in compare_seeds(summaries)
    ]
    if pairs:
        header = ["Leader", "Against", "The difference is", "Difference", "Spread", "p"]
        note = (
            "The spread is that of the difference between one seed of each. A lead counts as sure "
            f"if Welch's t-test gives p < {SIGNIFICANCE}. That holds for these rows only."
        )
        found.append(PageTable("Differences", header, pairs, note, text_columns=3))
    return found


def _losses(runs: Sequence[RunResults]) -> list[Picture]:
    if not any(has_curve(run, "train_loss") for run in runs):
        return []
    caption = ""
    if len(runs) > 1:
        caption = "Losses compare only among runs with the same loss and targets."
    return [Picture.draw("Learning curves", caption, partial(figures.learning_curves, *runs))]


def _types(target: str, runs: Sequence[RunResults]) -> PageTable:
    scores = [run.by_target[target].headline.types for run in runs]
    types = sorted({name for found in scores for name in found})
    rows = [
        PageRow(
            [run.name, *(found[name].mae if name in found else None for name in types)], run.caveats
        )
        for run, found in zip(runs, scores, strict=True)
    ]
    return PageTable(runs[0].by_target[target].with_unit("MAE") + " by type", ["Run", *types], rows)


def _differences(runs: Sequence[RunResults]) -> PageTable:
    """Return cost and differing settings; blank where a run has no setting of that name."""
    rows = [
        PageRow(["parameters", *(run.record.parameters for run in runs)]),
        PageRow(["seconds for one model", *(run.record.seconds for run in runs)]),
    ]
    for key in dict.fromkeys(key for run in runs for key in run.settings):
        cells = [tables.setting_text(run.settings.get(key, "")) for run in runs]
        if len(set(cells) - {""}) > 1:
            rows.append(PageRow([key, *cells]))
    return PageTable("Cost, and settings that differ", ["", *(run.name for run in runs)], rows)


def _run_section(run: RunResults, is_compared: bool) -> Section:
    section = Section(
        run.name, f"{run.record.model} on {run.data_name}", run.caveats, run_warnings(run)
    )
    if not is_compared:
        section.warnings += training_warnings(run.by_target.values())
        section.tables += [tables.score_table(run, result) for result in run.by_target.values()]
        section.tables += filter(None, [tables.leaderboard_table([run])])
    for result in list(run.by_target.values())[:MOST_DRAWN_TARGETS]:
        section.pictures += pictures(run, result, main_figures(result))
    if not is_compared:
        section.pictures += _losses([run])
    return section
