"""Published scores, for comparison on the same folds."""

import tomllib
from collections.abc import Sequence
from importlib.resources import files
from statistics import fmean


def leaderboard(task: str, folds: Sequence[int]) -> dict[str, float]:
    """Each entry's mean score over `folds`."""
    board = tomllib.loads(files("gnnzoo.matbench").joinpath("leaderboard.toml").read_text())
    return {entry: fmean(scores[k] for k in folds) for entry, scores in board[task].items()}
