"""A task's file: where it is, whether it is the official one, and what it holds."""

import math
from pathlib import Path

from gnnzoo.data.download import fetch_file
from gnnzoo.data.labelled import LabelledData
from gnnzoo.errors import GnnzooError, prefixed
from gnnzoo.files import file_sha256
from gnnzoo.formats.formula import parse_formula
from gnnzoo.formats.json_table import read_json_table
from gnnzoo.formats.objects import as_material
from gnnzoo.matbench.tasks import ADDRESS, CV_FOLDS, Task
from gnnzoo.structures.material import Material


def task_file(task: Task, data_dir: Path | None) -> Path:
    """Return the task's file in `data_dir`, or without one, download it into the cache."""
    url = f"{ADDRESS}/{task.file_name}"
    if data_dir is None:
        return fetch_file(task.file_name, url, task.sha256)
    if not (data_dir / task.file_name).is_file():
        raise GnnzooError(f"{data_dir / task.file_name} does not exist; save {url} there")
    return data_dir / task.file_name


def load_task(task: Task, path: Path) -> LabelledData:
    """Return the materials and labels in the task's file, and whether it is the official one."""
    columns = read_json_table(path).columns
    column = "structure" if task.has_structures else "composition"
    if not {column, task.target.name} <= set(columns):
        raise GnnzooError(
            f"{path}: expected the columns {column!r} and {task.target.name!r}, "
            f"found {list(columns)}"
        )
    materials, labels = columns[column], columns[task.target.name]
    is_categorical = task.target.kind.is_categorical
    for row, (material, label) in enumerate(zip(materials, labels, strict=True), 1):
        if not isinstance(material, Material):
            with prefixed(f"{path}: row {row} holds no {column}"):
                materials[row - 1] = _material(task, material)
        is_number = isinstance(label, int | float) and math.isfinite(label)
        if not is_number or (is_categorical and label not in (0, 1)):
            raise GnnzooError(f"{path}: row {row} has the label {label!r}")
    if len(labels) < 2 * CV_FOLDS:
        raise GnnzooError(f"{path}: {len(labels)} rows are too few for {CV_FOLDS} folds")
    sha256 = file_sha256(path)
    return LabelledData(
        name=task.full_name,
        ids=task.ids(len(labels)),
        materials=materials,
        labels={task.target: [bool(x) for x in labels] if is_categorical else labels},
        matbench_task=task.name,
        provenance={"official_data": sha256 == task.sha256, "file_sha256": sha256},
    )


def _material(task: Task, cell: object) -> Material:
    """Return the structure or the formula in a cell, or raise the reason that it has none."""
    if task.has_structures:
        return as_material(cell)
    if not isinstance(cell, str):
        raise GnnzooError("expected a formula as text, such as Al(NiB)2")
    return parse_formula(cell)
