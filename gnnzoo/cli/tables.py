"""Results as tables in the terminal."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]], bold: int = -1) -> None:
    """Print a table, with numbers to four digits. `bold` is the index of a row to set in bold."""
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False)
    for index, row in enumerate(rows):
        cells = [f"{c:.4g}" if isinstance(c, float) else "" if c is None else str(c) for c in row]
        table.add_row(*cells, style="bold" if index == bold else None)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 200  # a log file has no edge to wrap at
    console.print(table)


def print_task_summary(document: Mapping[str, Any]) -> None:
    """Print a task's scores among the published ones. `document` is its `summary.json`."""
    from gnnzoo.matbench.leaderboard import BoardEntry, is_stand_in, published_entries, ranked
    from gnnzoo.runs.records import Summary

    summary = Summary.model_validate(document)
    remarks = ["this run"]
    if summary.pretrained:
        remarks.append(f"from {summary.pretrained}")
    if not summary.official_data:
        remarks.append("UNOFFICIAL stand-in" if is_stand_in(summary) else "UNOFFICIAL data")
    ours = BoardEntry(f"{summary.model} ({', '.join(remarks)})", summary.cv_fold_scores)
    entries = [ours]
    if alone := summary.one_member_scores:
        entries.append(BoardEntry(f"{summary.model} (one of its {summary.members} members)", alone))
    entries = ranked(summary.task, [*entries, *published_entries(summary)])

    metric = f"MAE {summary.unit}".strip() if summary.metric == "mae" else "balanced accuracy"
    print(f"\n{summary.task}: {metric} on {summary.scored_on} rows, {summary.seconds:.0f} s a fold")
    print_table(
        ["entry", "mean", *(f"fold {cv_fold}" for cv_fold in summary.cv_folds)],
        ([entry.name, entry.mean, *entry.scores] for entry in entries),
        bold=entries.index(ours),
    )
    areas = [entry.scores.roc_auc for entry in summary.folds if entry.scores.roc_auc is not None]
    if len(areas) == len(summary.folds):
        print(f"True ROC-AUC: {fmean(areas):.4f}, from the probabilities.")
    if summary.seeds:
        each = ", ".join(f"{entry.score:.4g}" for entry in summary.seeds)
        print(
            f"Over {len(summary.seeds)} seeds ({each}): mean {summary.mean:.4g}, "
            f"spread {summary.spread:.2g} (standard deviation). The table shows the first."
        )
    if is_stand_in(summary):
        print("A stand-in has other rows and folds than the task, so the board is not shown.")


def print_scores(parts: Mapping[str, Mapping[str, Mapping[str, Any]]]) -> None:
    """Print scores that are given by part of the split and then by target.

    Each type of pair gets a line of its own, and so do the rows that a model has learned ("seen")
    and each baseline.
    """
    lines = []
    for part, by_target in parts.items():
        for target, scores in by_target.items():
            groups = {part: scores}
            if "seen" in scores:
                groups = {"unseen": scores, "seen": scores["seen"]}
            groups |= {f"{part} ({k})": x for k, x in scores.get("baselines", {}).items()}
            for group, overall in groups.items():
                by_name = {target: overall, **(overall.get("types") or {})}
                lines += [{"target": name, "rows": group, **own} for name, own in by_name.items()]
    nested = ("folds", "types", "seen", "baselines")
    header = list(dict.fromkeys(key for line in lines for key in line if key not in nested))
    print_table(header, ([line.get(key) for key in header] for line in lines))
