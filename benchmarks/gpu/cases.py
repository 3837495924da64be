"""What is checked: each architecture with all the kinds of target that it can learn, and more.

The cases come from the registries, so a new architecture is checked once it is registered. A new
kind of target fails until `LABELS` can make some up.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from ase import Atoms

import gnnzoo
from gnnzoo.models.registry import DEFAULT_ARCHITECTURE, get_architecture
from gnnzoo.targets.target import KINDS
from gnnzoo.workflows.training_data import TrainingData, read_training_data
from tests.samples import label, metal_frames, salts, write_couplings

LABELS: dict[str, Callable[[Atoms], Any]] = {
    "number": label,
    "classes": lambda atoms: "oxide" if "O" in atoms.symbols else "halide",
    "per_atom": lambda atoms: (atoms.numbers / label(atoms)).tolist(),
    "curve": lambda atoms: np.exp(-((np.linspace(0, 10, 16) - label(atoms)) ** 2) / 4).tolist(),
    "tensor": lambda atoms: (atoms.cell[:].T @ atoms.cell[:] / len(atoms)).tolist(),
}
NEED_A_STRUCTURE = ("per_atom", "tensor")


@dataclass(frozen=True)
class Size:
    """How much work each check and each timing does."""

    train_rows: int
    epochs: int
    settings: Mapping[str, Any]  # laid over each architecture's own
    timed_rows: int
    batch_sizes: tuple[int, ...]
    validation_rows: int = 10  # enough for intervals


SIZES = {
    "full": Size(36, 4, {}, 4096, (32, 128, 512)),
    "tiny": Size(12, 2, {"model.width": 8, "model.depth": 1, "readout.width": 8}, 16, (8,)),
}


@dataclass(frozen=True)
class Case:
    """One model, and what it learns."""

    name: str
    architecture: str = DEFAULT_ARCHITECTURE
    data: Literal["crystals", "frames", "molecules"] = "crystals"
    kinds: tuple[str, ...] = ("number",)  # of the crystals' labels
    settings: Mapping[str, Any] = field(default_factory=dict)
    has_inputs: bool = False
    is_streamed: bool = False

    def training_data(self, size: Size, folder: Path) -> TrainingData:
        """Return its made-up rows, and its config. Any files are written to `folder`."""
        count = size.train_rows + size.validation_rows
        settings = {"train.members": 1, "train.epochs": size.epochs, "train.batch_size": 6}
        # The slope of L1 jumps at 0, so rounding alone could turn a gradient round.
        settings |= {"train.loss": "mse", "train.logger": None, **size.settings, **self.settings}
        if "dropout" in gnnzoo.configure(self.architecture).model:
            settings["model.dropout"] = 0.0  # a GPU draws other random numbers
        if self.data == "frames":
            data, targets = metal_frames(count), ["energy", "forces", "stress"]
            settings["graph.cutoff"] = 4.0  # at 5 A, copper has five times the triplets
        elif self.data == "molecules":
            data, targets = write_couplings(folder, count, auxiliary=True) / "train.csv", None
        else:
            data, targets = self._table(count), [f"y_{kind}" for kind in self.kinds]
            settings |= {f"targets.y_{kind}.kind": kind for kind in self.kinds}
        if self.has_inputs:
            settings |= {"inputs.T.kind": "number", "inputs.method.kind": "category"}
        return read_training_data(data, targets, self.architecture, settings)

    def _table(self, count: int) -> dict[str, list]:
        structures = crystals(count)
        if self.has_inputs:  # each structure is in two rows, which then share its graph
            structures = [structures[row // 2] for row in range(count)]
        table = {f"y_{kind}": list(map(LABELS[kind], structures)) for kind in self.kinds}
        if self.has_inputs:
            table["T"] = [100.0 + 50 * (row % 7) for row in range(count)]
            table["method"] = ["ab"[row % 2] for row in range(count)]
        return {"structure": structures, **table}


def crystals(count: int) -> list[Atoms]:
    """Return strained salts. Every other one is a doubled cell, whose atoms fold."""
    rng, made = np.random.default_rng(0), salts(count)
    for atoms in made:
        atoms.set_cell(atoms.cell @ (np.eye(3) + rng.normal(0, 0.03, (3, 3))), scale_atoms=True)
    return [atoms.repeat((1 + index % 2, 1, 1)) for index, atoms in enumerate(made)]


def all_cases() -> Iterator[Case]:
    """Yield every case, with those of the default architecture first."""
    kinds = (*KINDS, "per_atom")
    of_formulas = tuple(kind for kind in kinds if kind not in NEED_A_STRUCTURE)
    for kind in kinds:  # alone, so that one kind's failure does not hide another's
        yield Case(f"target: {kind}", kinds=(kind,))
    yield Case("target: pairs", data="molecules")
    yield Case("further inputs, on shared graphs", kinds=of_formulas, has_inputs=True)
    yield Case("further inputs, for all kinds", kinds=kinds, has_inputs=True)
    yield Case("two members", settings={"train.members": 2, "train.keep": "best"})
    yield Case("unrelaxed, AdamW", settings={"train.unrelaxed": True, "train.optimizer": "adamw"})
    yield Case("streamed graphs", is_streamed=True)
    for name in gnnzoo.architectures():
        graph = get_architecture(name).default_graph
        if graph.molecules_only:
            yield Case(name, name, "molecules")
        elif graph.composition:
            yield Case(name, name, kinds=of_formulas)
        else:
            yield Case(name, name, kinds=kinds)
            with suppress(gnnzoo.GnnzooError):  # which says that it cannot learn forces
                gnnzoo.configure(name, purpose="potential")
                yield Case(f"{name}, as a potential", name, "frames")
