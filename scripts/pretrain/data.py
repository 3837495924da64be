"""The rows that each pretrained model learns from, and those that it is tested on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gnnzoo.data.sources.reading import DataOptions, read_source
from gnnzoo.matbench.loading import load_task
from gnnzoo.matbench.tasks import TASKS
from gnnzoo.workflows.training_data import read_training_data
from scripts.pretrain.force_field import write_with_copies
from scripts.pretrain.held_out import is_held_out

Table = dict[str, list[Any]]
LOWEST_FORMATION_ENERGY = -5.0  # eV/atom; the three rows below it are failed calculations
# For each of a laboratory's sets: its file, its column of labels, and any file of its structures.
LABORATORY = {
    "heat-capacity": ("heat-capacity.csv", "heat_capacity", "heat-capacity-structures.extxyz.gz"),
    "phonon-dos": ("phonon-dos.extxyz.gz", "phdos", None),
    "oxide-dielectric": ("oxide-dielectric-born.extxyz.gz", "eps_electronic", None),
}


class Rows(NamedTuple):
    """Each is what `fit` and `evaluate` take. Training never reads `test`."""

    train: Table | Path
    test: Table | Path
    force_field_test: Path | None = None  # the same molecules, at other geometries


def mp_114k(folder: Path) -> Rows:
    """Return the crystals that `mp-114k/expand.py` wrote, in the split that is on record."""
    file = folder / "mp-114k" / "crystals.extxyz.gz"
    source = read_source(file, DataOptions(id_column="material_id"))
    readable = [row for row, entry in enumerate(source.entries) if entry.material]
    energies, gaps, hse_gaps = (
        source.table.numbers(column)[0][readable]
        for column in ("formation_energy_per_atom", "band_gap", "band_gap_hse")
    )
    materials = [source.entries[row].material for row in readable]
    table = {
        "id": [source.entries[row].id for row in readable],
        "structure": materials,
        "formation_energy": np.where(energies > LOWEST_FORMATION_ENERGY, energies, np.nan).tolist(),
        "band_gap": gaps.tolist(),
        "is_metal": [None if np.isnan(gap) else bool(gap == 0) for gap in gaps],
        "hse_band_gap": hse_gaps.tolist(),
        "relaxed_volume": [material.sites.volume for material in materials],
    }
    is_prototype = is_held_out("mp-114k", "prototypes", table["id"])
    return _split_on_record("mp-114k", subset(table, np.flatnonzero(~is_prototype)))


def laboratory(folder: Path, name: str, target: str) -> Rows:
    """Return the rows of a set in `lab/`, in the split that is on record."""
    file, column, structures = LABORATORY[name]
    source_file = folder / "lab" / file
    options = DataOptions(structures and folder / "lab" / structures, id_column="id")
    settings = {"inputs.T_K.unit": "K"} if name == "heat-capacity" else {}
    data = read_training_data(source_file, column, settings=settings, options=options).data
    (labels,) = data.labels.values()
    table = {"id": list(data.ids), "structure": list(data.materials), target: list(labels)}
    table |= {each.name: list(map(each.value_of, data.materials)) for each in data.inputs}
    return _split_on_record(name, table)


def matbench(folder: Path, name: str, target: str) -> Rows:
    """Return a task's rows. Those of fold 0 test, so the score compares with that fold's."""
    task = TASKS[name]
    data = load_task(task, next(folder.glob(f"matbench*/{task.file_name}")))
    labels = np.array(data.labels[task.target])
    values = 10**labels if name.startswith("log_") else labels
    table = {"id": list(data.ids), "structure": list(data.materials), target: values.tolist()}
    test = task.test_rows(labels)[0]
    if name == "phonons":  # a teacher and its student must hold out the same rows
        is_validation = is_held_out(f"matbench_{name}", "validation", data.ids)
        table["split"] = np.where(is_validation, "validation", "train").tolist()
    return Rows(subset(table, np.setdiff1d(np.arange(len(labels)), test)), subset(table, test))


def rows_for(folder: Path, data: str, targets: Sequence[str]) -> Rows:
    """Return the rows of the data set `data` that have a label of any of `targets`."""
    if data == "mp-114k":
        return Rows(*(_labelled(table, targets) for table in mp_114k(folder)[:2]))
    if data == "mlearn-Si":
        return Rows(
            folder / "forces" / "Si-train.extxyz.gz", folder / "forces" / "Si-test.extxyz.gz"
        )
    if data == "DFT8K":
        return Rows(folder / "couplings" / "train.csv.gz", folder / "couplings" / "test.csv.gz")
    if data == "DFT8K-MMFF":
        both = folder / "couplings-mmff"
        if not (both / "train.csv.gz").exists():
            write_with_copies(folder / "couplings", both)
        return Rows(*(both / f"{part}.csv.gz" for part in ("train", "test", "test-mmff")))
    if data in LABORATORY:
        return laboratory(folder, data, targets[0])
    return matbench(folder, data.removeprefix("matbench_"), targets[0])


def subset(table: Table, rows: Sequence[int] | np.ndarray) -> Table:
    """Return these rows of a table."""
    return {name: [cells[row] for row in rows] for name, cells in table.items()}


def _split_on_record(name: str, table: Table) -> Rows:
    validation, test = (is_held_out(name, part, table["id"]) for part in ("validation", "test"))
    parts = {"split": np.where(validation, "validation", "train").tolist()}
    return Rows(subset(table | parts, np.flatnonzero(~test)), subset(table, np.flatnonzero(test)))


def _labelled(table: Table, targets: Sequence[str]) -> Table:
    labels = np.array([table[target] for target in targets], dtype=float)
    return subset(table, np.flatnonzero(~np.isnan(labels).all(axis=0)))
