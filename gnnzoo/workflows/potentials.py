"""From what a user calls a potential to energies and forces that are safe to act on."""

import hashlib
import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from http.client import HTTPException
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from ase import Atoms

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, StructureError, prefixed, unknown
from gnnzoo.files import PathLike, file_sha256
from gnnzoo.formats.movable import geometry_of
from gnnzoo.predictor.calculator import PotentialCalculator
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.structures.checks import checked
from gnnzoo.structures.material import SHARED_PLACE, Material
from gnnzoo.workflows import potentials as mace_models

_PICKLE_SUFFIXES = (".model", ".pt", ".pth")


@dataclass(frozen=True)
class Potential:
    calculator: Any
    identity: str  # differs between models, and not between copies of one
    elements: Collection[str] | None = None  # where the calculator does not check them itself

    def energy_and_forces(self, atoms: Atoms) -> tuple[float, np.ndarray]:
        """In eV and eV/A, with the forces on fixed atoms. A StructureError if there are none."""
        if self.elements and (unseen := set(atoms.symbols) - set(self.elements)):
            raise StructureError(f"the model never saw {', '.join(sorted(unseen))} in training")
        if isinstance(self.calculator, PotentialCalculator):  # which makes the checks below itself
            self.calculator.calculate(atoms)
            results: dict[str, Any] = self.calculator.results
            return results["energy"], results["forces"].copy()
        material = checked(Material(geometry_of(atoms)))  # refuses overlaps, but merges repeats
        if len(material.sites) != len(atoms):
            raise StructureError(SHARED_PLACE, material.formula)
        forces = np.array(self.calculator.get_forces(atoms), dtype=np.float64)
        energy = float(self.calculator.get_potential_energy(atoms))
        if not (np.isfinite(energy) and np.isfinite(forces).all()):
            raise StructureError(NOT_FINITE)
        return energy, forces


def load_potential(model: Any, device: str | None = None, allow_unseen: bool = False) -> Potential:
    """From a gnnzoo model or its name or path, a MACE model's name, or any ASE calculator.

    With `allow_unseen`, a gnnzoo model goes on outside its domain.
    """
    if isinstance(model, str) and mace_models.is_mace(model):
        file = mace_models.locate(model)
        calculator = mace_models.calculator(file, device or "cpu")
        return Potential(calculator, file_sha256(file), [SYMBOLS[z] for z in calculator.z_table.zs])
    if isinstance(model, str | os.PathLike):
        loaded = _load(model)
        with prefixed(model):
            return load_potential(loaded, device, allow_unseen)
    calculator = model
    if isinstance(model, Predictor):
        calculator = model.calculator(allow_unseen=allow_unseen)
    elif isinstance(model, PotentialCalculator) and allow_unseen:
        calculator = PotentialCalculator(model.network, allow_unseen)
    if isinstance(calculator, PotentialCalculator):
        identity = _network_hash(calculator)
        try:
            calculator.network.to(device or calculator.network.device)
        except (RuntimeError, AssertionError) as error:
            raise GnnzooError(f"--device {device}: {error}") from None
        return Potential(calculator, identity)
    if not hasattr(calculator, "get_forces") or isinstance(calculator, Atoms):
        raise GnnzooError(
            f"a {type(model).__name__} is not a potential; pass a model or an ASE calculator"
        )
    return Potential(calculator, type(calculator).__name__)


def _load(model: PathLike) -> Predictor:
    try:
        return load(model)
    except GnnzooError as error:
        if Path(model).suffix not in _PICKLE_SUFFIXES or not Path(model).is_file():
            raise
        raise GnnzooError(
            f"{error}. If it is a MACE model, write {mace_models.PREFIX}{model}, but only if you "
            "trust it: that unpickles the file, which runs code"
        ) from None


def _network_hash(calculator: PotentialCalculator) -> str:
    card = calculator.network.card
    decisive = {"architecture", "arguments", "graph", "readout", "scalings"}
    # A setting that is off stays out of the hash, so that runs from before it existed resume.
    newer = {} if card.graph.harmonics else {"graph": {"harmonics"}}
    digest = hashlib.sha256(card.model_dump_json(include=decisive, exclude=newer).encode())
    for tensor in calculator.network.state_dict().values():
        digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()


PREFIX = "mace:"
ALIASES = {"mace-mp-0": "mace:medium"}
_UNSAFE_LOADING = "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"


def is_mace(model: str) -> bool:
    return model.startswith(PREFIX) or model in ALIASES


def locate(model: str) -> Path:
    """The file of `mace:NAME`, which mace-torch downloads once, or of `mace:PATH`."""
    name = ALIASES.get(model, model).removeprefix(PREFIX)
    foundations = import_mace("mace.calculators.foundations_models")
    if name in foundations.mace_mp_urls:
        try:
            with redirect_stdout(sys.stderr):  # standard output may be a CSV
                return Path(foundations.download_mace_mp_checkpoint(name))
        except (OSError, RuntimeError, HTTPException) as error:
            raise GnnzooError(
                f"{model}: cannot download its weights ({error}); fetch "
                f"{foundations.mace_mp_urls[name]} elsewhere, and give it as {PREFIX}FILE"
            ) from None
    if (file := Path(name).expanduser()).is_file():
        return file
    if re.fullmatch(r"[\w-]*", name):
        hint = unknown("MACE model", name, foundations.mace_mp_urls)
        raise GnnzooError(f"{model}: no such file, and an {hint}")
    raise GnnzooError(f"{model}: no such file")


def calculator(file: Path, device: str) -> Any:
    """In the precision that the model was saved in."""
    calculators = import_mace("mace.calculators")
    try:
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise GnnzooError(f"--device {device}: {error}") from None
    with contained():
        try:
            model = torch.load(file, map_location="cpu", weights_only=False)
            if not (hasattr(model, "r_max") and hasattr(model, "atomic_energies_fn")):
                raise ValueError(f"it holds a {type(model).__name__}")
            precision = str(next(model.parameters()).dtype).removeprefix("torch.")
            return calculators.MACECalculator(
                models=[model], device=device, default_dtype=precision
            )
        except Exception as error:  # unpickling can raise anything
            raise GnnzooError(f"{file}: not a MACE potential that can be used ({error})") from None


def import_mace(module: str) -> ModuleType:
    try:
        with contained():
            os.environ[_UNSAFE_LOADING] = "1"  # e3nn cannot load its own constants otherwise
            import_module("mace")  # its absence is the one to report
            return import_module(module)
    except ImportError as error:
        raise GnnzooError(
            f'a MACE model needs the extra mace: pip install "gnnzoo[mace]" ({error})'
        ) from None


@contextmanager
def contained() -> Iterator[None]:
    """Keep mace-torch from printing, and undo what it does to the whole process.

    Above all, importing it makes every later `torch.load` run the code in a file.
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
