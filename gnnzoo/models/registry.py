"""Architectures by name: the built-in ones, those of plug-in files and those of entry points."""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TypeVar

from gnnzoo.errors import GnnzooError, unknown
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.trial import describe_error

BUILT_IN = (
    "alignn", "cartnet", "cgcnn", "cogn", "crabnet", "dimenetpp", "graphconv", "megnet", "origami",
    "painn", "pairnet", "roost", "schnet",
)  # fmt: skip
DEFAULT_ARCHITECTURE = "origami"
FOREST = "forest"  # the classical baseline, which is chosen like an architecture but is none
TREES = "trees"  # an encoder without weights, whose heads are trees; not among `architectures`
ENTRY_POINT_GROUP = "gnnzoo.models"

EncoderClass = TypeVar("EncoderClass", bound=type[Encoder])
_registry: dict[str, type[Encoder]] = {}
_plugin_files: dict[Path, bytes] = {}


def register(name: str) -> Callable[[EncoderClass], EncoderClass]:
    """Return a decorator that registers an `Encoder` subclass as an architecture.

    Args:
        name: What commands, configs and model files call it: letters, digits, _ or -.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w-]*", name):
        raise GnnzooError('register needs a name of letters, digits, _ or -: @register("my_net")')

    def enrol(encoder: EncoderClass) -> EncoderClass:
        if not (isinstance(encoder, type) and issubclass(encoder, Encoder)):
            raise GnnzooError(f"architecture {name!r} must be a subclass of gnnzoo.Encoder")
        # The same module may register again, as when a notebook's cell is rerun.
        owner = _registry[name].__module__ if name in _registry else encoder.__module__
        if name in BUILT_IN:
            owner = f"gnnzoo.models.zoo.{name}"
        elif name == TREES:
            owner = "gnnzoo's trees"
        if owner != encoder.__module__:
            raise GnnzooError(f"the architecture name {name!r} is taken by {owner}")
        _registry[name] = encoder
        return encoder

    return enrol


def architectures() -> list[str]:
    """Return the names of all architectures, built in or registered, in alphabetical order."""
    _load_entry_points()
    return sorted({*BUILT_IN, *_registry})


def get_architecture(name: str) -> type[Encoder]:
    """Return the encoder class that is registered under `name`."""
    if name == TREES:
        return import_module("gnnzoo.models.trees").Trees
    if name in BUILT_IN:
        import_module(f"gnnzoo.models.zoo.{name}")
    elif name == FOREST:
        raise GnnzooError("forest is a baseline for `gnnzoo bench`, and not a network")
    elif name not in architectures():
        error = unknown("architecture", name, architectures())
        raise GnnzooError(
            f"{error} (one of your own needs --plugin FILE.py, or gnnzoo.load_plugin)"
        )
    return _registry[name]


def load_plugin(path: str | Path) -> None:
    """Run a Python file, so that it registers its architectures and fields.

    A file that was loaded before is run again only if it has changed.

    Args:
        path: The plug-in, a `.py` file. It may import the files beside it.
    """
    path = Path(path).resolve()
    if path.suffix != ".py" or not path.is_file():
        raise GnnzooError(f"plug-in {path}: no such Python file")
    source = path.read_bytes()
    if _plugin_files.get(path) == source:
        return
    # PyG's layers and dataclasses look their module up by name.
    name = f"gnnzoo_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    sys.modules[name] = module = ModuleType(name)
    module.__file__ = str(path)
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))  # so that it can import the files beside it
    try:
        exec(compile(source, path, "exec"), vars(module))
    except Exception as error:
        raise GnnzooError(f"plug-in {path.name} failed: {describe_error(error)}") from error
    _plugin_files[path] = source


def plugin_files() -> tuple[Path, ...]:
    """Return the files that a worker process must load to know the same architectures."""
    return tuple(_plugin_files)


def plugin_hash(name: str) -> str | None:
    """Return a hash of the plug-in that defines an architecture, as it was when it was loaded."""
    file = getattr(sys.modules.get(get_architecture(name).__module__), "__file__", None)
    source = _plugin_files.get(Path(file)) if file else None
    return hashlib.sha256(source).hexdigest() if source else None


@cache
def _load_entry_points() -> None:
    for entry_point in entry_points(group=ENTRY_POINT_GROUP):
        try:
            loaded = entry_point.load()
        except Exception as error:
            raise GnnzooError(f"entry point {entry_point.value}: {error!r}") from error
        if isinstance(loaded, type) and loaded not in _registry.values():
            register(entry_point.name)(loaded)
