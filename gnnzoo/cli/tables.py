"""Results as tables in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], bold: int = -1) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
    for index, row in enumerate(rows):
        cells = [f"{c:.4g}" if isinstance(c, float) else "" if c is None else str(c) for c in row]
        table.add_row(*cells, style="bold" if index == bold else None)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge to wrap at
    console.print(table)


def print_task_summary(summary: Mapping[str, Any]) -> None:
    from gnnzoo.matbench.leaderboard import leaderboard
    from gnnzoo.matbench.tasks import TASKS

    folds = [fold["fold"] for fold in summary["folds"]]
    classifies = summary["metric"] != "mae"
    metric = "balanced accuracy" if classifies else f"MAE {summary['unit']}".strip()
    marks = ["this run", summary["pretrained"] and f"from {summary['pretrained']}"]
    marks.append("" if summary["official_data"] else "UNOFFICIAL data")
    name = f"{summary['model']} ({', '.join(filter(None, marks))})"
    ours = [name, summary["score"], *(fold["score"] for fold in summary["folds"])]
    rows = [ours]
    if "one_member_score" in summary:
        scores = [part["one_member_score"] for part in (summary, *summary["folds"])]
        rows.append([f"{summary['model']} (one of its {summary['members']} members)", *scores])
    # Other rows, or another split of them, would make the comparison meaningless.
    if summary["scored_on"] == "test" and summary["rows"] == TASKS[summary["task"]].rows:
        by_fold = [leaderboard(summary["task"], [fold]) for fold in folds]
        for entry, mean in leaderboard(summary["task"], folds).items():
            rows.append([entry, mean, *(board[entry] for board in by_fold)])
    rows.sort(key=lambda row: row[1], reverse=classifies)

    seconds = fmean(fold["seconds"] for fold in summary["folds"])
    print(f"\n{summary['task']}: {metric} on {summary['scored_on']} rows, {seconds:.0f} s a fold")
    print_table(["entry", "mean", *(f"fold {fold}" for fold in folds)], rows, rows.index(ours))
    areas = [fold["scores"].get("roc_auc") for fold in summary["folds"]]
    if None not in areas:
        print(f'True ROC-AUC: {fmean(areas):.4f}. The board\'s "ROC-AUC" is balanced accuracy.')


def print_scores(parts: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    """Scores by part of the split, then by target. Rows that a model has learned stand apart."""
    rows = []
    for part, by_target in parts.items():
        for target, scores in by_target.items():
            apart = (
                {"unseen": scores, "seen": scores["seen"]} if "seen" in scores else {part: scores}
            )
            rows += [
                {"target": name, "rows": kind, **found}
                for kind, of_kind in apart.items()
                for name, found in {target: of_kind, **(of_kind.get("types") or {})}.items()
            ]
    header = list(
        dict.fromkeys(k for row in rows for k in row if k not in ("folds", "types", "seen"))
    )
    print_table(header, ([row.get(key) for key in header] for row in rows))
