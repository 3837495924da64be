"""What a sweep varies: lists of values, and ranges of numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.train.config_files import parse_assignments

Point = dict[str, Any]  # a value for each swept key


class Range(NamedTuple):
    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    grid: dict[str, list[Any]]
    ranges: dict[str, Range]

    @classmethod
    def checked(cls, grid: Mapping[str, Any], ranges: Mapping[str, Any]) -> Self:
        if not isinstance(grid, Mapping):  # `fit` takes its targets in this place
            raise GnnzooError(f'the grid is a dict, as in {{"model.depth": [1, 2]}}, not {grid!r}')
        keys = [_sweepable(key) for key in (*grid, *ranges)]
        if not keys:
            raise GnnzooError("say what to vary, as in --grid model.depth=1,2,3")
        _refuse_repeats(keys)
        return cls(
            {_sweepable(key): _values(key, values) for key, values in grid.items()},
            {_sweepable(key): _range(key, ends) for key, ends in ranges.items()},
        )

    @property
    def keys(self) -> list[str]:
        return [*self.grid, *self.ranges]

    def corners(self) -> list[Point]:
        """Every combination of the grid's values and the ranges' ends."""
        axes = [*self.grid.values(), *(ends[:2] for ends in self.ranges.values())]
        return [dict(zip(self.keys, values, strict=True)) for values in product(*axes)]


def parse_grid(texts: Sequence[str]) -> dict[str, list[Any]]:
    """From `key=a,b`. Values are read as those of `--set` are, so one may be a list: `[8,8]`."""
    grid = {}
    for key, text in _sides(texts, "--grid takes key=a,b, as in model.depth=1,2,3"):
        try:
            grid[key] = parse_assignments([f"values=[{text}]"])["values"]
        except GnnzooError:
            raise GnnzooError(f"--grid {key}: cannot read the values {text!r}") from None
    return grid


def parse_ranges(texts: Sequence[str]) -> dict[str, tuple[Any, ...]]:
    """From `key=low:high` or `key=low:high:log`."""
    usage = "--range takes key=low:high or key=low:high:log"
    return {
        key: tuple(parse_assignments([f"{key}={part}"])[key] for part in text.split(":"))
        for key, text in _sides(texts, usage)
    }


def _sides(texts: Sequence[str], usage: str) -> list[tuple[str, str]]:
    for text in texts:
        if "=" not in text:
            raise GnnzooError(f"{usage}, not {text!r}")
    sides = [(key.strip(), rest) for key, _, rest in (text.partition("=") for text in texts)]
    _refuse_repeats([key for key, _ in sides])
    return sides


def _refuse_repeats(keys: Sequence[str]) -> None:
    for key in keys:
        if keys.count(key) > 1:
            raise GnnzooError(f"{key} is swept twice; give all its values at once")


def _sweepable(key: str) -> str:
    if key.startswith("split."):
        raise GnnzooError(f"{key} cannot be swept: every point is scored on the same rows")
    if key == "train.seed":
        raise GnnzooError("train.seed cannot be swept; --seeds N runs each point with N seeds")
    of_reading = (".kind", ".unit", ".sign", ".check", ".classify", ".key")
    if key.startswith("targets.") and key.endswith(of_reading):
        raise GnnzooError(f"{key} cannot be swept: its scores could not be compared")
    return "model.name" if key == "model" else key


def _values(key: str, values: Any) -> list[Any]:
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise GnnzooError(f"the grid of {key} must be a list of values, not {values!r}")
    plain = [v.tolist() if isinstance(v, np.generic | np.ndarray) else v for v in values]
    if not plain:
        raise GnnzooError(f"the grid of {key} has no values")
    return plain


def _range(key: str, ends: Any) -> Range:
    match ends:
        case [int() | float() as low, int() | float() as high, *scale] if scale in ([], ["log"]):
            if not -math.inf < low < high < math.inf:
                raise GnnzooError(f"the range of {key} must rise, but is {low} to {high}")
            if scale and low <= 0:
                raise GnnzooError(f"the range of {key} is logarithmic, so it must start above 0")
            return Range(low, high, bool(scale))
    raise GnnzooError(f"the range of {key} must be two numbers and perhaps 'log', not {ends!r}")
