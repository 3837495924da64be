"""What a sweep found, over all runs that its folder holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing, write_text
from gnnzoo.report.figures.sweep import SweptPoint, as_word, in_order, sweep_figure
from gnnzoo.tables.writing import save_csv
from gnnzoo.train.config_files import format_assignments, to_yaml
from gnnzoo.workflows.sweep.problem import Problem
from gnnzoo.workflows.sweep.runs import Outcome, counted_scores, read_outcomes, run_name

TABLE_FILE, PLOT_FILE, BEST_FILE = "sweep.csv", "sweep.png", "best.yaml"


@dataclass(frozen=True)
class SweepResult:
    """What a sweep found.

    Attributes:
        folder: The sweep's folder, which holds `sweep.csv`, `sweep.png` and `best.yaml`.
        criterion: What the scores are, such as "MAE of gap (eV)". They are of validation rows.
        runs: The rows of `sweep.csv`: a dict for each run.
        points: For each point, its `values`, its runs' `scores`, and their `mean` and `spread`.
        best: The point with the best mean. A tie goes to the one with fewer parameters.
        title: The names of the data and the architecture.
    """

    folder: Path
    criterion: str
    runs: list[dict[str, Any]]
    points: list[SweptPoint]
    best: SweptPoint
    title: str

    def figure(self) -> Figure:
        """Return the plot of the scores against the swept settings, as in `sweep.png`."""
        return sweep_figure(self.points, self.best, f"validation {self.criterion}", self.title)


def write_table(problem: Problem, keys: Sequence[str], out: Path) -> list[dict[str, Any]]:
    """Write `sweep.csv`, unless no run has ended, and return its rows."""
    outcomes = _sorted_outcomes(keys, out)
    by_target = list(dict.fromkeys(name for outcome in outcomes for name in outcome.by_target))
    cv_fold = ["fold"] if problem.is_task else []
    measures = ["status", "score", *by_target, "parameters", "seconds"]
    columns = [*keys, *cv_fold, "seed", *measures, "folder", "note"]
    rows, cells = [], []
    for outcome in outcomes:
        folder = run_name(outcome.point, outcome.repeat)
        found = vars(outcome) | outcome.point | outcome.by_target | {"folder": folder}
        rows.append({column: found.get(column) for column in columns})
        words = {k: as_word(v) for k, v in outcome.point.items() if not isinstance(v, float)}
        cells.append({k: v for k, v in found.items() if v is not None} | words)
    if rows:
        save_csv(out / TABLE_FILE, columns, cells)
    return rows


def summarise(problem: Problem, keys: Sequence[str], out: Path) -> SweepResult:
    """Write the table, the best settings and the plot, and return what they show."""
    rows, outcomes = write_table(problem, keys, out), _sorted_outcomes(keys, out)
    by_point: dict[str, list[Outcome]] = {}
    for outcome in outcomes:
        name = format_assignments({key: outcome.point[key] for key in keys})
        by_point.setdefault(name, []).append(outcome)
    points = [_swept_point(keys, runs, len(problem.splits)) for runs in by_point.values()]
    if not (scored := [point for point in points if point.scores]):
        note = next((outcome.note for outcome in outcomes if outcome.note), "")
        raise GnnzooError(f"no point has a score; {out / TABLE_FILE} says why: {note}")
    sign = -1 if problem.criterion.maximise else 1
    best = min(scored, key=lambda point: (sign * point.mean, point.parameters))

    config = problem.config(best.values).with_large_set_settings(problem.data.structure_count)
    # A task's validation share, if it were kept, would make `bench` train on fewer rows.
    document = config.model_dump(mode="json", exclude={"split"} if problem.is_task else None)
    write_text(out / BEST_FILE, to_yaml(document))
    title = problem.data.name
    if not problem.data.provenance.get("official_data", True):
        title += " (unofficial)"
    if "model.name" not in keys:
        title += f", {config.architecture}"
    result = SweepResult(out, problem.criterion.label, rows, points, best, title)
    with replacing(out / PLOT_FILE) as temporary:
        result.figure().savefig(temporary, format="png", dpi=150)
    return result


def _sorted_outcomes(keys: Sequence[str], out: Path) -> list[Outcome]:
    def place(outcome: Outcome) -> tuple:
        return [in_order(outcome.point[key]) for key in keys], outcome.fold or 0, outcome.seed

    return sorted(read_outcomes(out), key=place)


def _swept_point(keys: Sequence[str], runs: Sequence[Outcome], cv_fold_count: int) -> SweptPoint:
    return SweptPoint(
        values={key: runs[0].point[key] for key in keys},
        scores=counted_scores(runs, cv_fold_count),
        failed=sum(run.status == "failed" for run in runs),
        pruned=any(run.status == "pruned" for run in runs),
        parameters=max(run.parameters or 0 for run in runs),
    )
