"""MACE potentials, through the extra `mace`. Its files are pickles, so a user must ask for one."""

import io
import logging
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from http.client import HTTPException
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from gnnzoo.errors import GnnzooError, unknown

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
