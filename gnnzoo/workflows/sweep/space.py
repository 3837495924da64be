"""What a sweep varies: lists of values, and ranges of numbers."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from gnnzoo.errors import GnnzooError, option
from gnnzoo.train.config import RunConfig
from gnnzoo.train.config_files import flatten
from gnnzoo.workflows.training_data import Point

GRID, RANGES = option("grid"), option("ranges", "--range")  # for messages


class Range(NamedTuple):
    """The ends of a range, and whether it is searched on a logarithmic scale."""

    low: float
    high: float
    log: bool = False


@dataclass(frozen=True)
class Space:
    """The swept settings, by their dotted keys."""

    grid: dict[str, list[Any]]
    ranges: dict[str, Range]

    @classmethod
    def checked(cls, grid: Mapping[str, Any], ranges: Mapping[str, Any]) -> Self:
        """Return the space of a user's grid and ranges, or raise if they cannot be swept."""
        if not isinstance(grid, Mapping):  # `fit` takes its targets in this place
            raise GnnzooError(f'the grid is a dict, as in {{"model.depth": [1, 2]}}, not {grid!r}')
        keys = [_sweepable(key) for key in (*grid, *ranges)]
        if not keys:
            raise GnnzooError(f"say what to vary, with {GRID} or {RANGES}")
        refuse_repeats(keys)
        return cls(
            {_sweepable(key): _values(key, values) for key, values in grid.items()},
            {_sweepable(key): _range(key, ends) for key, ends in ranges.items()},
        )

    @property
    def keys(self) -> list[str]:
        """The keys of the grid, then those of the ranges."""
        return [*self.grid, *self.ranges]

    def corners(self) -> list[Point]:
        """Return every combination of the grid's values and the ranges' ends."""
        axes = [*self.grid.values(), *(ends[:2] for ends in self.ranges.values())]
        return [dict(zip(self.keys, values, strict=True)) for values in product(*axes)]

    def resolved(self, corners: Sequence[Point]) -> "Space":
        """Return this space with the values of `corners`, which come from `resolved_point`."""
        values: dict[str, list[Any]] = {key: [] for key in self.keys}
        for corner in corners:
            for key, value in corner.items():
                if value not in values[key]:
                    values[key].append(value)
        for key in self.ranges:
            if len(values[key]) != 2 or any(type(end) not in (int, float) for end in values[key]):
                raise GnnzooError(f"{key} is not a number, so it takes {GRID} and not {RANGES}")
        ranges = {k: Range(min(values[k]), max(values[k]), r.log) for k, r in self.ranges.items()}
        return Space({key: values[key] for key in self.grid}, ranges)


def resolved_point(point: Point, config: RunConfig) -> Point:
    """Return a point's values as its config holds them, so that cutoffs of 4 and 4.0 are one."""
    resolved = flatten(config.model_dump(mode="json"))
    by_lower_case = {key.casefold(): value for key, value in resolved.items()}
    return {key: resolved.get(key, by_lower_case.get(key.casefold())) for key in point}


def refuse_repeats(keys: Sequence[str]) -> None:
    """Raise a GnnzooError if a key is swept more than once."""
    for key in keys:
        if keys.count(key) > 1:
            raise GnnzooError(f"{key} is swept twice; give all its values at once")


def _sweepable(key: str) -> str:
    if key.startswith("split."):
        raise GnnzooError(f"{key} cannot be swept: every point is scored on the same rows")
    if key == "train.seed":
        raise GnnzooError(f"train.seed cannot be swept; {option('seeds')} repeats each point")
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
