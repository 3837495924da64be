"""The docs' tables of Matbench scores: of the default models, and of the others."""

from collections.abc import Sequence
from statistics import fmean

from benchmarks.model_tables import RESULTS
from gnnzoo.matbench.leaderboard import board_entries, is_stand_in, leaderboard
from gnnzoo.matbench.tasks import CV_FOLDS, TASKS, Task
from gnnzoo.models.registry import DEFAULT_ARCHITECTURE, TREES
from gnnzoo.predictor.card_text import markdown_table
from gnnzoo.runs.records import SUMMARY_FILE, Summary

BOARD_NAMES = {
    "alignn": "ALIGNN",
    "cgcnn": "CGCNN",
    "cogn": "coGN",
    "crabnet": "CrabNet",
    "dimenetpp": "DimeNet++",
    "forest": "random forest",
    "megnet": "MEGNet",
    "schnet": "SchNet",
}
ALL_FOLDS = range(CV_FOLDS)
NOT_COMPARABLE = "not comparable"


def default_table() -> str:
    """Return a row for each of the thirteen tasks, whether or not it has a result."""
    by_task = {summary.task: summary for summary in _summaries() if _is_default(summary)}
    rows = [
        _cells(by_task[name])
        if name in by_task
        else {"Task": _title(task), "Score": "not run", "Best on the board": _best(task, ALL_FOLDS)}
        for name, task in TASKS.items()
    ]
    header = ["Task", "Model", "Folds", "Score", "Members", "One member", "Best on the board"]
    return _table([*header, "Minutes a fold"], rows)


def zoo_table() -> str:
    """Return a row for each other result, beside the board's entry of the same model."""
    rows = [_cells(summary) for summary in _summaries() if not _is_default(summary)]
    header = ["Task", "Model", "Folds", "Score", "Members", "One member", "Its entry on the board"]
    return _table([*header, "Minutes a fold"], rows)


def _table(header: list[str], rows: list[dict[str, str]]) -> str:
    filled = [name for name in header if any(name in row for row in rows)]
    return markdown_table(filled, ([row.get(name, "") for name in filled] for row in rows))


def _summaries() -> list[Summary]:
    """Return the published summaries by task, and within a task from best to worst."""

    def order(summary: Summary) -> tuple[int, float]:
        sign = -1 if TASKS[summary.task].target.kind.higher_is_better else 1
        return list(TASKS).index(summary.task), sign * summary.score

    return sorted((Summary.read(x.parent) for x in RESULTS.glob(f"*/*/{SUMMARY_FILE}")), key=order)


def _is_default(summary: Summary) -> bool:
    default = DEFAULT_ARCHITECTURE if TASKS[summary.task].has_structures else TREES
    return summary.model == default and not summary.pretrained


def _cells(summary: Summary) -> dict[str, str]:
    task, cv_folds = TASKS[summary.task], summary.cv_folds
    own = leaderboard(task.name, cv_folds).get(BOARD_NAMES.get(summary.model, ""))
    cells = {
        "Task": _title(task),
        "Model": f"`{summary.model}`",
        "Folds": "all 5" if len(cv_folds) == CV_FOLDS else "only " + ", ".join(map(str, cv_folds)),
        "Score": _score(task, summary),
        "Its entry on the board": _number(task, own) if own else "none",
        "Best on the board": _best(task, cv_folds),
        "Minutes a fold": f"{summary.seconds / 60:.1f}",
    }
    if summary.pretrained:
        cells["Model"] += f", from `{summary.pretrained}`"
    if summary.one_member_score is not None:
        cells["Members"] = str(summary.members)
        cells["One member"] = _number(task, summary.one_member_score)
    if is_stand_in(summary):
        cells["Its entry on the board"] = cells["Best on the board"] = NOT_COMPARABLE
    return cells


def _title(task: Task) -> str:
    unit = "balanced accuracy" if task.target.kind.is_categorical else task.target.unit
    return f"{task.name} ({unit})" if unit else task.name


def _score(task: Task, summary: Summary) -> str:
    text = _number(task, summary.score)
    if areas := [entry.scores.roc_auc for entry in summary.folds if entry.scores.roc_auc]:
        text += f", ROC-AUC {_number(task, fmean(areas))}"
    if summary.mean is not None and summary.spread is not None:
        mean, spread = _number(task, summary.mean), _number(task, summary.spread)
        text += f"; {mean} ± {spread} over {len(summary.seeds)} seeds"
    if is_stand_in(summary):
        return f"{text} (stand-in with other folds)"
    return text if summary.official_data else f"{text} (unofficial)"


def _best(task: Task, cv_folds: Sequence[int]) -> str:
    """Return the best entry that has no remark, followed by any with a remark that beat it."""
    doubted = []
    for entry in board_entries(task.name, cv_folds):
        if not entry.remark:
            break
        doubted.append(f"{_number(task, entry.mean)} ({entry.name}, {entry.remark})")
    return "; ".join([f"{_number(task, entry.mean)} ({entry.name})", *doubted])


def _number(task: Task, score: float) -> str:
    """Return a score with the same number of decimals for all scores of a task."""
    if task.target.kind.is_categorical:
        return f"{score:.3f}"
    return f"{score:.2f}" if board_entries(task.name, ALL_FOLDS)[0].mean > 1 else f"{score:.4f}"


TABLES = {"default": default_table, "zoo": zoo_table}
