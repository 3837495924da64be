"""Universal potentials from other packages, CHGNet and MACE, as ASE calculators."""

import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from http.client import HTTPException
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from ase import Atoms
from ase.calculators.calculator import Calculator, all_changes
from ase.stress import full_3x3_to_voigt_6_stress

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, unknown

CHGNET = "chgnet"
CHGNET_VERSION = "0.3.0"  # of the weights, which the package holds
CHGNET_ELEMENTS = frozenset(SYMBOLS[1:95]) - {"Po", "At", "Rn", "Fr", "Ra"}  # those of MPtrj
MACE_PREFIX = "mace:"
MACE_ALIASES = {"mace-mp-0": "mace:medium"}
_UNSAFE_LOADING = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


class CHGNetCalculator(Calculator):
    """CHGNet for any structure. Its own calculator needs a cell that repeats along every axis."""

    implemented_properties = ["energy", "free_energy", "forces", "stress"]

    def __init__(self, device: str) -> None:
        super().__init__()
        chgnet = _import_extra("chgnet", "chgnet.model")
        with contained():
            self.network = chgnet.CHGNet.load(model_name=CHGNET_VERSION, use_device=device)
            self.periodic = chgnet.CHGNetCalculator(self.network, use_device=device)
        self.network.requires_grad_(False)

    def calculate(
        self,
        atoms: Atoms | None = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        """Fill `results`. An axis that is not periodic gets vacuum wider than the cutoff."""
        super().calculate(atoms, properties, system_changes)
        given = self.atoms
        boxed = Atoms(given.numbers, given.positions, cell=given.cell, pbc=True)
        if not given.pbc.all():
            boxed.cell[~given.pbc] = 0
            cutoff = self.network.graph_converter.atom_graph_cutoff
            boxed.center(vacuum=cutoff, axis=np.flatnonzero(~given.pbc))
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
            self.periodic.calculate(boxed, task="efs")
        found = self.periodic.results
        energy = float(found["energy"])
        self.results = {"energy": energy, "free_energy": energy, "forces": found["forces"]}
        if given.cell.rank == 3:
            stress = full_3x3_to_voigt_6_stress(found["stress"])
            self.results["stress"] = stress * boxed.get_volume() / given.get_volume()


def is_mace(model: str) -> bool:
    """Return whether `model` names a MACE model."""
    return model.startswith(MACE_PREFIX) or model.partition("@")[0] in MACE_ALIASES


def split_mace_head(model: str) -> tuple[str, str | None]:
    """Return a MACE model's name without its `@HEAD`, and that head if it has one."""
    name, at, head = model.rpartition("@")
    is_file = Path(model.removeprefix(MACE_PREFIX)).expanduser().is_file()
    return (name, head) if at and not is_file else (model, None)


def find_mace_file(model: str) -> Path:
    """Return the file of `mace:PATH`, or of `mace:NAME`, which mace-torch downloads once."""
    name = MACE_ALIASES.get(model, model).removeprefix(MACE_PREFIX)
    foundations = import_mace("mace.calculators.foundations_models")
    if name in foundations.mace_mp_urls:
        try:
            with redirect_stdout(sys.stderr):  # standard output may be a CSV
                return Path(foundations.download_mace_mp_checkpoint(name))
        except (OSError, RuntimeError, HTTPException) as error:
            raise GnnzooError(
                f"{model}: cannot download its weights ({error}); fetch "
                f"{foundations.mace_mp_urls[name]} elsewhere, and give it as {MACE_PREFIX}FILE"
            ) from None
    if (file := Path(name).expanduser()).is_file():
        return file
    if re.fullmatch(r"[\w-]*", name):
        hint = unknown("MACE model", name, foundations.mace_mp_urls)
        raise GnnzooError(f"{model}: no such file, and an {hint}")
    raise GnnzooError(f"{model}: no such file")


def mace_calculator(file: Path, device: str, head: str | None = None) -> Any:
    """Return the calculator of a MACE model file, in the precision that it was saved in."""
    calculators = import_mace("mace.calculators")
    with contained():
        try:
            model = torch.load(file, map_location="cpu", weights_only=False)
            if not (hasattr(model, "r_max") and hasattr(model, "atomic_energies_fn")):
                raise ValueError(f"it holds a {type(model).__name__}")
            _check_head(head, getattr(model, "heads", ["Default"]))
            precision = str(next(model.parameters()).dtype).removeprefix("torch.")
            return calculators.MACECalculator(
                models=[model], device=device, default_dtype=precision, head=head
            )
        except GnnzooError:
            raise
        except Exception as error:  # unpickling can raise anything
            raise GnnzooError(f"{file}: not a MACE potential that can be used ({error})") from None


def _check_head(head: str | None, heads: Sequence[str]) -> None:
    """Raise unless it is clear which head is meant. For a mistyped one, MACE takes its last."""
    if head is not None and head not in heads:
        raise unknown("MACE head", head, heads)
    if head is None and len(heads) > 1 and "default" not in map(str.lower, heads):
        raise GnnzooError(
            "this MACE model has several heads, each fitted to other data; add @HEAD to its name, "
            f"where HEAD is one of: {', '.join(heads)}"
        )


def import_mace(module: str) -> ModuleType:
    """Import a module of mace-torch, without its effects on the rest of the process."""
    with contained():
        os.environ[_UNSAFE_LOADING] = "1"  # e3nn cannot load its own constants otherwise
        return _import_extra("mace", module)


def _import_extra(extra: str, module: str) -> ModuleType:
    try:
        with contained():
            import_module(extra)  # its absence is the one to report
            return import_module(module)
    except ImportError as error:
        raise GnnzooError(
            f'this potential needs the extra {extra}: pip install "gnnzoo[{extra}]" ({error})'
        ) from None


@contextmanager
def contained() -> Iterator[None]:
    """Keep another package from printing, and undo what it does to the whole process.

    Above all, importing mace-torch makes every later `torch.load` run the code in a file.
    """
    unsafe, dtype = os.environ.get(_UNSAFE_LOADING), torch.get_default_dtype()
    placeholder = logging.NullHandler()  # or its first log line would configure the root logger
    logging.root.addHandler(placeholder)
    try:
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.root.removeHandler(placeholder)
        torch.set_default_dtype(dtype)
        os.environ.pop(_UNSAFE_LOADING, None)
        if unsafe is not None:
            os.environ[_UNSAFE_LOADING] = unsafe
