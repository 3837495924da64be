"""The tables of a report."""

from collections.abc import Mapping, Sequence
from statistics import fmean

from gnnzoo.elements import SYMBOLS
from gnnzoo.matbench.task_folder import board_by_fold
from gnnzoo.matbench.tasks import get_task
from gnnzoo.report.blocks import Row, Table
from gnnzoo.report.figures.canvas import number
from gnnzoo.runs.baseline import baseline_name
from gnnzoo.runs.records import Metrics, Scores, Summary
from gnnzoo.runs.results import Outcome, Run, is_single
from gnnzoo.targets.target import COMPONENTS

WORST = 10
SCORE_NAMES = {
    "count": "Values",
    "log_mae": "Log MAE",
    "mae": "MAE",
    "rmse": "RMSE",
    "max_error": "Largest error",
    "r2": "R²",
    "coverage": "Coverage",
    "interval_width": "Interval width",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "roc_auc": "ROC-AUC",
    "f1": "F1",
}
WITH_UNIT = ("mae", "rmse", "max_error", "interval_width")
WITH_BASELINE = ("log_mae", "mae", "balanced_accuracy", "accuracy")


def score_columns(scores: Sequence[Scores]) -> tuple[list[str], list[list]]:
    """The header, and a row of cells for each of `scores`, of the scores that any of them has."""
    unit, columns = max(found.unit for found in scores), {}
    for key, name in SCORE_NAMES.items():
        suffix = f" ({unit})" if unit and key in WITH_UNIT else ""
        cells = [getattr(found, key) for found in scores]
        if key == "coverage":
            cells = [None if share is None else f"{share:.1%}" for share in cells]
        columns[name + suffix] = cells
        if key in WITH_BASELINE:
            lower = name if name.isupper() else name[0].lower() + name[1:]
            columns[f"Baseline {lower}{suffix}"] = [getattr(s.baseline, key, None) for s in scores]
    columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    return list(columns), [[cells[k] for cells in columns.values()] for k in range(len(scores))]


def score_table(run: Run, outcome: Outcome) -> Table:
    header, cells = score_columns(list(outcome.scores.values()))
    names = list(outcome.scores)
    if outcome.folds:
        names[0] += ", mean of folds" * (outcome.folds > 1)
    rows = [
        Row([name, *row], is_ours=part == outcome.part)
        for name, part, row in zip(names, outcome.scores, cells, strict=True)
    ]
    title = "Scores" if len(run.outcomes) == 1 else f"Scores of {outcome.target.name}"
    return Table(title, ["Rows", *header], rows, score_note(outcome), marks=run.marks)


def score_note(outcome: Outcome) -> str:
    notes = []
    if outcome.headline.baseline:
        notes.append(f"The baseline always answers {baseline_name(outcome.target)}.")
    if outcome.target.types:
        notes.append("Log MAE is the CHAMPS score: the mean over types of ln(MAE).")
    if outcome.target.shape:
        notes.append("Each component counts as a value.")
    if outcome.headline.coverage is not None:
        notes.append(
            "Coverage is the share of labels inside the 90% interval. Validation rows calibrated "
            "the intervals, so only test rows check them."
        )
    return " ".join(notes)


def type_table(run: Run, outcome: Outcome) -> Table:
    types, baseline = outcome.headline.types, outcome.headline.baseline or Scores()
    header, cells = score_columns(
        [found.model_copy(update={"baseline": baseline.types.get(n)}) for n, found in types.items()]
    )
    rows = [Row([name, *row]) for name, row in zip(types, cells, strict=True)]
    return Table(f"By type, on {outcome.rows_name}", ["Type", *header], rows, marks=run.marks)


def auxiliary_table(run: Run, name: str, scores: Mapping[str, Scores]) -> Table:
    header, cells = score_columns(list(scores.values()))
    rows = [Row([part, *row]) for part, row in zip(scores, cells, strict=True)]
    return Table(name, ["Rows", *header], rows, marks=run.marks)


def leaderboard_table(runs: Sequence[Run], by_name: bool = False) -> Table | None:
    """Runs of one task and the same folds, among the published entries."""
    ours = [
        (r, r.record) for r in runs if isinstance(r.record, Summary) and board_by_fold(r.record)
    ]
    if not ours:
        return None
    first = ours[0][1]
    task, folds = get_task(first.task), [fold.fold for fold in first.folds]
    by_fold = [f"Fold {fold}" for fold in folds if len(folds) > 1]
    board = board_by_fold(first)
    rows = [Row([name, fmean(found), *found[: len(by_fold)]]) for name, found in board.items()]
    for run, summary in ours:
        name = run.name if by_name else f"{summary.model} (this run)"
        cells = [name, summary.score, *(fold.score for fold in summary.folds[: len(by_fold)])]
        rows.append(Row(cells, run.marks, is_ours=True))
    rows.sort(key=lambda row: row.cells[1], reverse=task.metric != "mae")
    metric = SCORE_NAMES[task.metric] + (f" ({task.target.unit})" if task.target.unit else "")
    note = "Published scores of Matbench v0.1, on the same folds."
    if task.target.classes:
        note += ' What the board calls "ROC-AUC" is balanced accuracy.'
    if any(not run.official for run, _ in ours):
        note += " A score on unofficial data claims no place on the board."
    title = "Leaderboard" if by_fold else f"Leaderboard, on fold {folds[0]}"
    return Table(title, ["Entry", metric, *by_fold], rows, note)


def worst_table(outcome: Outcome) -> Table:
    target, rows = outcome.target, []
    for value in outcome.worst(WORST).to_dict("records"):
        cells = [value["id"], value["formula"]]
        if place := _place(outcome, value):
            cells.append(place)
        label, predicted = value["label"], value["predicted"]
        if target.classes:
            cells += [target.classes[int(label)], target.classes[int(predicted)]]
            cells += [value[f"p{int(label)}"], value[f"p{int(predicted)}"]]
        else:
            # Enough digits to show the difference, which is small beside a total energy.
            digits = max(5, len(f"{abs(label / (predicted - label)):.0f}") + 2)
            cells += [number(label, digits), number(predicted, digits), predicted - label]
            if "width" in value:
                cells += [value["width"], "yes" if value["covered"] else "no"]
        rows.append(Row(cells))
    header = ["Id", "Formula", *["Where"] * (not is_single(target))]
    if target.classes:
        header += ["Label", "Prediction"]
        numbers = ["p(label)", "p(prediction)"]
    else:
        numbers = [outcome.with_unit(name) for name in ("Label", "Prediction", "Error")]
        numbers += [outcome.with_unit("Interval width"), "Inside"] * ("width" in outcome.values)
    note = "Each structure's worst value only." if "Where" in header else ""
    title = f"Worst predictions, on {outcome.rows_name}"
    return Table(title, header + numbers, rows, note, text_columns=len(header))


def facts_table(run: Run) -> Table:
    record = run.record
    machine = (record.hardware.get(key) for key in ("cpu", "gpu", "system"))
    facts = {"Model": record.model, "Pretrained": record.pretrained, "Data": run.data}
    if isinstance(record, Metrics):
        facts["Structures"] = ", ".join(f"{count:,} {part}" for part, count in record.rows.items())
    facts |= {
        "Parameters": f"{record.parameters:,}" if record.parameters else None,
        "Seconds a fold" if isinstance(record, Summary) else "Seconds": number(run.seconds),
        "Threads": str(record.threads or ""),
        "Hardware": ", ".join(str(part) for part in machine if part),
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    return Table("", [], [Row(fact) for fact in facts.items() if fact[1]], text_columns=2)


def settings_table(run: Run) -> Table:
    rows = [Row([key, setting_text(value)]) for key, value in run.settings.items()]
    return Table("Every setting", [], rows, text_columns=2, is_folded=True)


def setting_text(value: object) -> str:
    """As `--set` takes it."""
    return (
        "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _place(outcome: Outcome, value: Mapping) -> str:
    target, parts = outcome.target, []
    if target.types:
        parts.append(f"{target.types[value['type']]}, atoms {value['atom']} and {value['partner']}")
    if target.level == "atom":
        parts.append(f"atom {value['atom']} ({SYMBOLS[value['element']]})")
    if target.shape:
        parts.append(COMPONENTS[target.role or ""][value["component"]])
    return ", ".join(parts)
