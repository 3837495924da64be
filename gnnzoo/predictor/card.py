"""The card: everything about a model except its weights."""

from importlib.metadata import version
from platform import python_version
from typing import Any

from pydantic import Field

from gnnzoo import __version__
from gnnzoo.data.targets import Target
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Readout
from gnnzoo.settings import Settings


def library_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torch-geometric", "lightning", "numpy")}
    return {"gnnzoo": __version__, "python": python_version(), **libraries}


class Scaling(Settings):
    """The network learns (value - shift) / scale, after any per-atom division and logarithm."""

    shift: float = 0.0
    scale: float = Field(default=1.0, gt=0)


class Card(Settings):
    # What predictions depend on.
    architecture: str
    arguments: dict[str, Any]
    graph: GraphSpec
    readout: Readout
    targets: tuple[Target, ...]
    scalings: tuple[Scaling, ...]
    elements: tuple[str, ...]  # those that it predicts for: the ones seen in training
    fingerprint: list[float] = []  # of an outside encoder, to tell if its code has changed

    # Where it came from.
    data: dict[str, Any] = {}
    split: dict[str, Any] = {}
    seed: int | None = None
    recipe: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    parent: str | None = None
    matbench_tasks: tuple[str, ...] = ()  # whose labels it or an ancestor has learned
    versions: dict[str, str] = Field(default_factory=library_versions)
