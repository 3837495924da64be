"""Read the folder of one training run, with its folds if it was cross-validated."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from gnnzoo.errors import GnnzooError
from gnnzoo.runs.baseline import baseline_scores
from gnnzoo.runs.csv_records import read_columns, read_header, read_history
from gnnzoo.runs.predictions import read_values
from gnnzoo.runs.records import (
    CROSS_VALIDATION,
    METRICS_FILE,
    PARTS,
    PREDICTIONS_FILE,
    Metrics,
    Scores,
    StoredConfig,
    naming_read_errors,
)
from gnnzoo.runs.results import Outcome, Run, absolute_errors, is_single, pooled
from gnnzoo.targets.target import Target
from gnnzoo.train.config_files import flatten


def read_training(folder: Path, part: str | None = None) -> Run:
    """Each target is judged on `part`, or else on the most held-out rows that have its label."""
    metrics = Metrics.read(folder)
    if "train" not in metrics.scores or not metrics.scores["train"]:
        raise GnnzooError(
            f"{folder / METRICS_FILE} has no scores; for a forest's fold, give the task's folder"
        )
    settings = flatten(StoredConfig.read(folder).config) if (folder / "run.json").exists() else {}
    targets = metrics.targets or _guess_targets(folder, metrics, settings)
    structures, values = read_values(folder / PREDICTIONS_FILE, targets)
    scores = {
        name: {key: found[name] for key, found in metrics.scores.items() if name in found}
        for name in (*metrics.scores["train"], *values)
    }
    with naming_read_errors(folder / PREDICTIONS_FILE):
        outcomes = {
            t.name: _outcome(t, structures, values.pop(t.name), scores[t.name], part)
            for t in targets
        }
    history, plane = folder / "history.csv", folder / "embedding_map.csv"
    run = Run(
        folder=folder,
        record=metrics,
        data=metrics.data.name,
        official=metrics.data.official_data,
        seconds=metrics.seconds,
        settings=settings,
        outcomes=outcomes,
        auxiliary={name: found for name, found in scores.items() if name not in outcomes},
        histories=[read_history(folder)] if history.exists() else [],
        plane=_read_plane(plane, structures) if plane.exists() else None,
        name=folder.resolve().name,
    )
    if part is None and (by_target := metrics.scores.get(CROSS_VALIDATION)):
        return _with_folds(run, max(len(found.folds) for found in by_target.values()))
    return run


def _with_folds(run: Run, count: int) -> Run:
    folds = [read_training(run.folder / f"fold_{fold}", "test") for fold in range(count)]
    outcomes = {}
    for name, final in run.outcomes.items():
        joined = pooled(final, CROSS_VALIDATION, {k: f.outcome(name) for k, f in enumerate(folds)})
        kept = {f"final model, {part}": found for part, found in final.scores.items()}
        outcomes[name] = replace(joined, scores=joined.scores | kept)
    return replace(run, outcomes=outcomes, histories=[h for f in folds for h in f.histories])


def _outcome(
    target: Target,
    structures: pd.DataFrame,
    values: pd.DataFrame,
    stored: dict[str, Scores],
    part: str | None,
) -> Outcome:
    columns = ["label", "type"] if target.types else ["label"]
    parts = values.pop("part").to_numpy()
    labels = {name: values.loc[parts == index, columns] for index, name in enumerate(PARTS)}
    scores = {}
    for name in (name for name in reversed(PARTS) if name in stored):
        if len(labels[name]) != stored[name].count:
            raise GnnzooError(
                f"it has {len(labels[name])} {name} values of {target.name!r}, "
                f"but {METRICS_FILE} scored {stored[name].count}"
            )
        baseline = baseline_scores(target, labels["train"], labels[name])
        scores[name] = stored[name].model_copy(update={"baseline": baseline})
    part = part or next((name for name in scores if scores[name].count), "train")
    if part not in scores:
        raise GnnzooError(f"the run has no {part} scores of {target.name!r}")

    shown = values["label"].to_numpy() if is_single(target) else absolute_errors(target, values)
    by_structure = pd.Series(shown).groupby(values["structure"].to_numpy()).mean()
    values = values[parts == PARTS.index(part)]
    rows = values["structure"].to_numpy()
    names = {key: pd.Categorical(structures[key]).take(rows) for key in ("id", "formula")}
    labels = {name: table.reset_index(drop=True) for name, table in labels.items() if len(table)}
    values = values.assign(**names).reset_index(drop=True)
    return Outcome(target, part, scores, values, labels, by_structure)


def _read_plane(path: Path, structures: pd.DataFrame) -> pd.DataFrame:
    """Ids may repeat, so the second point of an id is the second structure of that id."""
    plane, known = (
        table.assign(repeat=table.groupby("id").cumcount())
        for table in (read_columns(path, ["id"], ["x", "y"]), structures[["id"]])
    )
    return plane.merge(known.reset_index(names="structure"), on=["id", "repeat"]).dropna()


def _guess_targets(folder: Path, metrics: Metrics, settings: dict[str, Any]) -> list[Target]:
    """Release 0.1 did not list its targets, which were numbers or classes, of cells or atoms."""
    path, targets = folder / PREDICTIONS_FILE, []
    with naming_read_errors(path):
        header = read_header(path)
    has_atoms = "atom" in header and "atom_label" not in header
    for name, scores in metrics.scores["train"].items():
        start, is_per_atom = f"p({name}=", False
        if has_atoms:  # a structure's label is repeated for each atom, but scored once
            labels = read_columns(path, [f"{name}_label"], [])[f"{name}_label"]
            scored = sum(metrics.scores.get(p, {}).get(name, Scores()).count or 0 for p in PARTS)
            is_per_atom = scored == (labels != "").sum()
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
