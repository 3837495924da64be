"""The tables of a report."""

from collections.abc import Mapping, Sequence

from gnnzoo.matbench.leaderboard import BoardEntry, published_entries, ranked
from gnnzoo.matbench.tasks import get_task
from gnnzoo.report.blocks import PageRow, PageTable
from gnnzoo.report.figures.canvas import number
from gnnzoo.runs.records import PARENT, QUICK_TREES, Metrics, Scores, Summary
from gnnzoo.runs.results import RunResults, TargetResults
from gnnzoo.targets.kind import COVERAGE

WORST_ROWS = 10
SCORE_NAMES = {
    "count": "Values",
    "log_mae": "Log MAE",
    "mae": "MAE",
    "isotropic_mae": "Isotropic MAE",
    "traceless_error": "Traceless error",
    "traceless_ratio": "Traceless ratio",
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
WITH_UNIT = ("mae", "isotropic_mae", "traceless_error", "rmse", "max_error", "interval_width")
WITH_BASELINE = ("log_mae", "mae", "isotropic_mae", "balanced_accuracy", "accuracy")


def score_columns(scores: Sequence[Scores]) -> tuple[list[str], list[list]]:
    """Return a header of the scores that any of `scores` has, and a row of cells for each."""
    unit, columns = max(found.unit for found in scores), {}
    # A kind of target may have scores of its own.
    own = {k: k.replace("_", " ").capitalize() for s in scores for k in s.model_extra or ()}
    own = {key: name for key, name in own.items() if key not in SCORE_NAMES}
    for key, name in (SCORE_NAMES | own).items():
        suffix = f" ({unit})" if unit and key in WITH_UNIT else ""
        cells = [getattr(found, key, None) for found in scores]
        if key == "coverage":
            cells = [None if share is None else f"{share:.1%}" for share in cells]
        columns[name + suffix] = cells
        if key in WITH_BASELINE:
            lower = name if name.isupper() else name[0].lower() + name[1:]
            columns[f"Baseline {lower}{suffix}"] = [getattr(s.baseline, key, None) for s in scores]
    columns = {name: cells for name, cells in columns.items() if any(c is not None for c in cells)}
    return list(columns), [[cells[k] for cells in columns.values()] for k in range(len(scores))]


def score_table(run: RunResults, result: TargetResults) -> PageTable:
    """Return a target's scores by part of the split, or by fold."""
    header, cells = score_columns(list(result.scores.values()))
    names = list(result.scores)
    if result.cv_folds > 1:
        names[0] += ", mean of folds"
    rows = [
        PageRow([name, *row], is_ours=part == result.part)
        for name, part, row in zip(names, result.scores, cells, strict=True)
    ]
    title = "Scores" if len(run.by_target) == 1 else f"Scores of {result.target.name}"
    return PageTable(title, ["Rows", *header], rows, score_note(result), badges=run.caveats)


def baselines_table(run: RunResults, result: TargetResults) -> PageTable:
    """Return the scores of the run's model beside those of quick trees and of its parent."""
    ours, baselines = result.headline, result.headline.baselines
    of_own = dict.fromkeys(("baseline", "coverage", "interval_width"))
    header, cells = score_columns([ours.model_copy(update=of_own), *baselines.values()])
    names = {QUICK_TREES: "Quick trees", PARENT: f"The parent, {run.record.pretrained}, as it was"}
    rows = [PageRow([f"{run.record.model} (this run)", *cells[0]], is_ours=True)]
    rows += [PageRow([names.get(n, n), *row]) for n, row in zip(baselines, cells[1:], strict=True)]
    note = "Quick trees are a few extra trees on descriptors, grown on the same training rows."
    title = f"Beside other models, on {result.rows_name}"
    return PageTable(title, ["Model", *header], rows, note if QUICK_TREES in baselines else "")


def score_note(result: TargetResults) -> str:
    """Return the sentences that explain a table of the target's scores."""
    notes = []
    if result.headline.baseline:
        notes.append(f"The baseline always answers {result.kind.baseline_name}.")
    if result.kind.type_names:
        notes.append("Log MAE is the CHAMPS score: the mean over types of ln(MAE).")
    if result.kind.components:
        notes.append("Each component counts as a value.")
    if result.kind.score_note:
        notes.append(result.kind.score_note)
    if result.headline.coverage is not None:
        notes.append(
            f"Coverage is the share of labels inside the {COVERAGE:.0%} interval. Validation rows "
            "calibrated the intervals, so only test rows check them."
        )
    return " ".join(notes)


def type_table(run: RunResults, result: TargetResults) -> PageTable:
    """Return the scores of each type of pair."""
    types, baseline = result.headline.types, result.headline.baseline or Scores()
    header, cells = score_columns(
        [found.model_copy(update={"baseline": baseline.types.get(n)}) for n, found in types.items()]
    )
    rows = [PageRow([name, *row]) for name, row in zip(types, cells, strict=True)]
    return PageTable(f"By type, on {result.rows_name}", ["Type", *header], rows, badges=run.caveats)


def auxiliary_table(run: RunResults, name: str, scores: Mapping[str, Scores]) -> PageTable:
    """Return an auxiliary target's scores by part of the split."""
    header, cells = score_columns(list(scores.values()))
    rows = [PageRow([part, *row]) for part, row in zip(scores, cells, strict=True)]
    return PageTable(name, ["Rows", *header], rows, badges=run.caveats)


def leaderboard_table(runs: Sequence[RunResults], by_name: bool = False) -> PageTable | None:
    """Return runs of one task and the same folds among the published entries, if they compare.

    `by_name` lists each run under its folder's name, and not under its model's.
    """
    comparable = [
        (run, run.record)
        for run in runs
        if isinstance(run.record, Summary) and published_entries(run.record)
    ]
    if not comparable:
        return None
    first = comparable[0][1]
    task, cv_folds = get_task(first.task), first.cv_folds
    caveats = {}  # by entry
    for run, summary in comparable:
        name = run.name if by_name else f"{summary.model} (this run)"
        caveats[BoardEntry(name, summary.cv_fold_scores)] = run.caveats
    columns = [f"Fold {cv_fold}" for cv_fold in cv_folds] if len(cv_folds) > 1 else []
    rows = [
        PageRow(
            [entry.name, entry.mean, *entry.scores[: len(columns)]],
            caveats.get(entry, ()),
            is_ours=entry in caveats,
        )
        for entry in ranked(task.name, [*published_entries(first), *caveats])
    ]
    metric = SCORE_NAMES[task.metric] + (f" ({task.target.unit})" if task.target.unit else "")
    note = "Published scores of Matbench v0.1, on the same folds."
    if any(not run.is_official for run, _ in comparable):
        note += " A score on unofficial data claims no place on the board."
    title = "Leaderboard" if columns else f"Leaderboard, on fold {cv_folds[0]}"
    return PageTable(title, ["Entry", metric, *columns], rows, note)


def best_on_board(run: RunResults) -> BoardEntry | None:
    """Return the leading published entry on the run's folds, if the run compares with any."""
    entries = published_entries(run.record) if isinstance(run.record, Summary) else []
    return next(iter(entries), None)


def worst_table(result: TargetResults) -> PageTable:
    """Return the structures with the largest errors, or with the least probable labels."""
    kind, rows = result.kind, []
    for value in result.worst(WORST_ROWS).to_dict("records"):
        cells = [value[column] for column in ("id", "formula", *result.inputs.values())]
        if not kind.is_single:
            cells.append(kind.describe(value))
        label, predicted = value["label"], value["predicted"]
        if kind.is_categorical:
            cells += [kind.class_names[int(label)], kind.class_names[int(predicted)]]
            cells += [value[f"p{int(label)}"], value[f"p{int(predicted)}"]]
        else:
            # Enough digits to show the difference, which is small beside a total energy.
            digits = max(5, len(f"{abs(label / (predicted - label)):.0f}") + 2)
            cells += [number(label, digits), number(predicted, digits), predicted - label]
            if "width" in value:
                cells += [value["width"], "yes" if value["covered"] else "no"]
        rows.append(PageRow(cells))
    texts = ["Id", "Formula", *result.inputs, *([] if kind.is_single else ["Where"])]
    if kind.is_categorical:
        texts += ["Label", "Prediction"]
        numbers = ["p(label)", "p(prediction)"]
    else:
        numbers = [result.with_unit(name) for name in ("Label", "Prediction", "Error")]
        if "width" in result.values:
            numbers += [result.with_unit("Interval width"), "Inside"]
    note = "" if kind.is_single else "Each structure's worst value only."
    title = f"Worst predictions, on {result.rows_name}"
    return PageTable(title, texts + numbers, rows, note, text_columns=len(texts))


def facts_table(run: RunResults) -> PageTable:
    """Return the run's model, data, cost and machine."""
    record = run.record
    machine = (record.hardware.get(key) for key in ("cpu", "gpu", "system"))
    facts = {"Model": record.model, "Pretrained": record.pretrained, "Data": run.data_name}
    if isinstance(record, Metrics):
        noun = "Rows" if run.for_target().inputs else "Structures"
        facts["Further inputs"] = ", ".join(run.for_target().inputs)
        facts[noun] = ", ".join(f"{count:,} {part}" for part, count in record.rows.items())
    facts |= {
        "Parameters": f"{record.parameters:,}" if record.parameters else None,
        "Seconds a fold" if isinstance(record, Summary) else "Seconds": number(run.record.seconds),
        "Threads": str(record.threads or ""),
        "Hardware": ", ".join(str(part) for part in machine if part),
        "Versions": ", ".join(f"{name} {version}" for name, version in record.versions.items()),
    }
    return PageTable("", [], [PageRow(fact) for fact in facts.items() if fact[1]], text_columns=2)


def settings_table(run: RunResults) -> PageTable:
    """Return every setting of the run, in a table that starts collapsed."""
    rows = [PageRow([key, setting_text(value)]) for key, value in run.settings.items()]
    return PageTable("Every setting", [], rows, text_columns=2, is_collapsed=True)


def setting_text(value: object) -> str:
    """Return a setting's value as a config file spells it."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)
