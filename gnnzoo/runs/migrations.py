"""What the results of older releases lack, and how it is made up for when they are read.

- Release 0.1 did not list a run's targets in `metrics.json`.
- A forest's fold used to store no scores and no labels. Its `predictions.csv` had only the ids and
  predictions of the rows that were held out.

`tests/runs/stored/` holds folders that these releases wrote.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from gnnzoo.runs.csv_records import read_columns, read_header
from gnnzoo.runs.records import PARTS, PREDICTIONS_FILE, Metrics, Scores, naming_read_errors
from gnnzoo.targets.target import Target


def has_labels(metrics: Metrics) -> bool:
    """Return whether the run stored scores and labels, which an older forest's fold did not."""
    return bool(metrics.scores.get("train"))


def has_only_held_out_rows(header: Collection[str]) -> bool:
    """Return whether a `predictions.csv` with these columns is that of an older forest's fold."""
    return "split" not in header


def infer_targets(folder: Path, metrics: Metrics, settings: Mapping[str, Any]) -> list[Target]:
    """Return the targets of a run of release 0.1: numbers or classes, of structures or atoms."""
    path, targets = folder / PREDICTIONS_FILE, []
    with naming_read_errors(path):
        header = read_header(path)
    has_atoms = "atom" in header and "atom_label" not in header
    for name, scores in metrics.scores["train"].items():
        is_per_atom = has_atoms and _is_scored_on_every_line(path, metrics, name)
        start = f"p({name}="
        with naming_read_errors(path):
            target = Target(
                name=name,
                unit=scores.unit,
                level="atom" if is_per_atom else "structure",
                classes=tuple(cell[len(start) : -1] for cell in header if cell.startswith(start)),
                log=bool(settings.get(f"targets.{name}.log")),
            )
        targets.append(target)
    return targets


def _is_scored_on_every_line(path: Path, metrics: Metrics, name: str) -> bool:
    """Return whether each line's label was scored. A structure's is repeated, but scored once."""
    labels = read_columns(path, [f"{name}_label"], [])[f"{name}_label"]
    scored = sum(metrics.scores.get(part, {}).get(name, Scores()).count or 0 for part in PARTS)
    return scored == (labels != "").sum()
