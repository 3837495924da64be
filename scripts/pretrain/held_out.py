"""The ids of the rows that the shipped models did not train on, by data set.

They are on record, so that a change to gnnzoo's splitting never moves a training row among them.
"""

import gzip
import json
from collections.abc import Iterable
from pathlib import Path, PurePath

import numpy as np

RECORD = Path(__file__).with_name("held_out.json.gz")


def is_held_out(data: str, part: str, ids: Iterable[str]) -> np.ndarray:
    """Whether each id is one of the recorded "validation" or "test" rows of `data`."""
    recorded = set(_read()[data][part])
    return np.array([PurePath(name).name in recorded for name in ids])


def record_held_out(data: str, part: str, ids: Iterable[str]) -> None:
    record = _read() if RECORD.exists() else {}
    # A frame's id begins with its file's folder, which differs between machines.
    record.setdefault(data, {})[part] = sorted({PurePath(name).name for name in ids})
    RECORD.write_bytes(gzip.compress(json.dumps(record, sort_keys=True).encode(), mtime=0))


def _read() -> dict[str, dict[str, list[str]]]:
    return json.loads(gzip.decompress(RECORD.read_bytes()))
