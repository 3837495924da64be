"""Read the folder of one training run, with its folds if it was cross-validated."""

import re
from dataclasses import replace
from pathlib import Path

import pandas as pd

from gnnzoo.errors import GnnzooError
from gnnzoo.runs import migrations
from gnnzoo.runs.csv_records import (
    EMBEDDING_MAP_FILE,
    HISTORY_FILE,
    read_embedding_map,
    read_history,
)
from gnnzoo.runs.predictions import read_predictions
from gnnzoo.runs.records import (
    CROSS_VALIDATION,
    METRICS_FILE,
    PARTS,
    PREDICTIONS_FILE,
    Metrics,
    Scores,
    StoredConfig,
    cv_fold_folder,
    naming_read_errors,
)
from gnnzoo.runs.results import RunResults, TargetResults, pooled
from gnnzoo.targets.target import Target
from gnnzoo.train.config_files import flatten


def read_training(folder: Path, part: str | None = None) -> RunResults:
    """Return the results in a run's folder.

    Each target is judged on `part`. By default that is the folds' test rows after a
    cross-validation, and otherwise the first of test, validation and train that has its labels.
    """
    metrics = Metrics.read(folder)
    if not migrations.has_labels(metrics):
        raise GnnzooError(
            f"{folder / METRICS_FILE} has no scores; for a forest's fold, give the task's folder"
        )
    has_config = (folder / StoredConfig.file_name).exists()
    settings = flatten(StoredConfig.read(folder).config) if has_config else {}
    targets = metrics.targets or migrations.infer_targets(folder, metrics, settings)
    targets = [_with_scored_types(target, metrics) for target in targets]
    inputs = [x[1] for key in settings if (x := re.fullmatch(r"inputs\.(.+)\.kind", key))]
    structures, values = read_predictions(folder, targets, inputs)
    scores = {
        name: {key: found[name] for key, found in metrics.scores.items() if name in found}
        for name in (*metrics.scores["train"], *values)
    }
    with naming_read_errors(folder / PREDICTIONS_FILE):
        by_target = {
            t.name: _target_results(t, structures, values.pop(t.name), scores[t.name], part)
            for t in targets
        }
    has_map = (folder / EMBEDDING_MAP_FILE).exists()
    run = RunResults(
        folder=folder,
        name=folder.resolve().name,
        record=metrics,
        data_name=metrics.data.name,
        is_official=metrics.data.official_data,
        settings=settings,
        by_target=by_target,
        auxiliary={name: found for name, found in scores.items() if name not in by_target},
        histories=[read_history(folder)] if (folder / HISTORY_FILE).exists() else [],
        embedding_map=_with_structures(read_embedding_map(folder), structures) if has_map else None,
    )
    if part is None and (means := metrics.scores.get(CROSS_VALIDATION)):
        return _with_cv_folds(run, max(len(mean.folds) for mean in means.values()))
    return run


def _with_scored_types(target: Target, metrics: Metrics) -> Target:
    """Return `target` with a name for each type of pair that was scored.

    The model has "" in the place of a type that no training row had, but held-out rows of that
    type were predicted and scored.
    """
    if "" not in target.kind.type_names:
        return target
    by_part = (by_target.get(target.name, Scores()) for by_target in metrics.scores.values())
    names = {*target.kind.type_names, *(name for scores in by_part for name in scores.types)}
    return target.model_copy(update={"types": tuple(sorted(names))})


def _with_cv_folds(final: RunResults, count: int) -> RunResults:
    """Return the results of the `final` model, judged by its `count` folds' test rows instead."""
    cv_folds = [read_training(cv_fold_folder(final.folder, k), "test") for k in range(count)]
    by_target = {}
    for name, result in final.by_target.items():
        held_out = {k: run.for_target(name) for k, run in enumerate(cv_folds)}
        joined = pooled(result, CROSS_VALIDATION, held_out)
        own_scores = {f"final model, {part}": scores for part, scores in result.scores.items()}
        by_target[name] = replace(joined, scores=joined.scores | own_scores)
    histories = [history for run in cv_folds for history in run.histories]
    return replace(final, by_target=by_target, histories=histories)


def _target_results(
    target: Target,
    structures: pd.DataFrame,
    values: pd.DataFrame,
    stored: dict[str, Scores],
    part: str | None,
) -> TargetResults:
    kind, parts = target.kind, values.pop("part").to_numpy()
    columns = [name for name in ("label", "type", "component") if name in values]
    labels = {
        name: values.loc[parts == index, columns].reset_index(drop=True)
        for index, name in enumerate(PARTS)
    }
    scores = _with_baselines(target, stored, labels)
    part = part or next((name for name in scores if scores[name].count), "train")
    if part not in scores:
        raise GnnzooError(f"the run has no {part} scores of {target.name!r}")

    shown = values["label"].to_numpy() if kind.is_single else kind.value_errors(values)
    by_structure = pd.Series(shown).groupby(values["structure"].to_numpy()).mean()
    values = values[parts == PARTS.index(part)]
    rows = values["structure"].to_numpy()
    names = {key: pd.Categorical(structures[key]).take(rows) for key in structures}
    values = values.assign(**names).reset_index(drop=True)
    labels = {name: table for name, table in labels.items() if len(table)}
    return TargetResults(target, part, scores, values, labels, by_structure)


def _with_baselines(
    target: Target, stored: dict[str, Scores], labels: dict[str, pd.DataFrame]
) -> dict[str, Scores]:
    """Return the stored scores of each part, test rows first, with the baseline on those rows."""
    scores = {name: stored[name] for name in reversed(PARTS) if name in stored}
    for name, found in scores.items():
        if len(labels[name]) != found.count:
            raise GnnzooError(
                f"it has {len(labels[name])} {name} values of {target.name!r}, "
                f"but {METRICS_FILE} scored {found.count}"
            )
        if len(labels["train"]) and len(labels[name]):
            baseline = Scores(**target.kind.baseline_scores(labels["train"], labels[name]))
            scores[name] = found.model_copy(update={"baseline": baseline})
    return scores


def _with_structures(points: pd.DataFrame, structures: pd.DataFrame) -> pd.DataFrame:
    """Return the map's points with `structure`, the index of the structure that each stands for."""
    # Ids may repeat, so the second point of an id is the second structure of that id.
    points, known = (
        table.assign(repeat=table.groupby("id").cumcount())
        for table in (points, structures[["id"]])
    )
    return points.merge(known.reset_index(names="structure"), on=["id", "repeat"]).dropna()
