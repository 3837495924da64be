"""The score to beat: always answering the training median, or the commonest training class."""

import numpy as np
import pandas as pd

from gnnzoo.runs.records import Scores
from gnnzoo.targets.target import Target


def baseline_name(target: Target) -> str:
    if target.classes:
        return "the commonest training class"
    return "the training median of each type" if target.types else "the training median"


def baseline_scores(target: Target, train: pd.DataFrame, scored: pd.DataFrame) -> Scores | None:
    """Both tables have `label`, and for pairs `type`."""
    if train.empty or scored.empty:
        return None
    labels = scored["label"].to_numpy()
    if target.classes:
        commonest, present = train["label"].mode().iloc[0], np.unique(labels)
        return Scores(
            accuracy=np.mean(labels == commonest),
            balanced_accuracy=np.mean(present == commonest),
            roc_auc=0.5 if len(present) > 1 else None,
        )
    median = train["label"].median()
    if not target.types:
        return Scores(mae=np.abs(labels - median).mean())
    types = scored["type"].to_numpy()
    medians = train.groupby("type")["label"].median().reindex(range(len(target.types)))
    errors = pd.Series(np.abs(labels - medians.fillna(median).to_numpy()[types]))
    by_type = errors.groupby(types).mean()
    return Scores(
        mae=errors.mean(),
        log_mae=np.log(by_type.clip(lower=1e-9)).mean(),
        types={target.types[index]: Scores(mae=mae) for index, mae in by_type.items()},
    )
