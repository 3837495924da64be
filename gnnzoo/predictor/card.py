"""The card: everything about a model except its weights."""

from importlib.metadata import version
from platform import python_version
from typing import Any, Self

from pydantic import Field, model_validator

from gnnzoo import __version__
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.learned import LearnedRows
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Readout
from gnnzoo.predictor.domain import Domain, Measures, unseen_elements
from gnnzoo.settings import Settings
from gnnzoo.targets.record import Scaling as Scaling
from gnnzoo.targets.target import Target, pair_types, purpose_of

MAX_MEMBERS = 64
UNIVERSAL_POTENTIAL = (
    "for most other elements, relax and md take the universal potential chgnet: "
    'pip install "gnnzoo[chgnet]"'
)


def library_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("torch", "torch-geometric", "lightning", "numpy")}
    return {"gnnzoo": __version__, "python": python_version(), **libraries}


class Calibration(Settings):
    rows: int  # the labelled structures that an interval was calibrated on
    width: int  # of the features that it reads
    types: int = 0  # of pairs, if each has a factor of its own
    spread: bool = False  # whether it also reads the spread among the model's members


class Card(Settings):
    # What predictions depend on.
    architecture: str
    arguments: dict[str, Any]
    graph: GraphSpec
    readout: Readout
    targets: tuple[Target, ...]
    scalings: tuple[Scaling, ...]
    members: int = Field(default=1, ge=1, le=MAX_MEMBERS)  # networks whose outputs are averaged
    elements: tuple[str, ...]  # those of its own training rows
    domain: Domain | None = None  # what else those rows covered; files before format 4 lack it
    fingerprint: list[float] = []  # of an outside encoder, to tell if its code has changed
    intervals: dict[str, Calibration] = {}  # by target

    # Where it came from.
    data: dict[str, Any] = {}
    split: dict[str, Any] = {}
    seed: int | None = None
    recipe: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    parent: str | None = None
    matbench_tasks: tuple[str, ...] = ()  # whose labels it or an ancestor has learned
    learned: tuple[LearnedRows, ...] = ()  # the training rows of its ancestors, then its own
    versions: dict[str, str] = Field(default_factory=library_versions)
    about: dict[str, str] = {}  # for people, by heading: the data's licence, what not to use it for

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        roles = [target.role for target in self.targets]
        if {"energy", "forces", "stress"} & set(roles):
            if roles.count("energy") != 1:
                raise ValueError(
                    "forces and stress are derivatives of one energy, which is missing"
                )
            if not self.graph.differentiable:
                raise ValueError('a potential needs a config made with purpose="potential"')
        if self.pair_types and self.graph.fold:
            raise ValueError("pair targets need graph.fold=false")
        if {"atom", "pair"} <= {target.level for target in self.outputs}:
            raise ValueError("one model cannot predict for both atoms and pairs")
        return self

    def why_unseen(self, structures: GraphedStructures) -> list[str]:
        """For each row, why it is outside the model's domain, or an empty string if it is inside.

        The graphs must be those of `self.graph`.
        """
        seen = set(self.elements)
        reasons = [unseen_elements(material, seen) for material in structures.materials]
        if purpose_of(self.targets) == "potential":
            reasons = [f"{reason} ({UNIVERSAL_POTENTIAL})" if reason else "" for reason in reasons]
        if self.domain is None:
            return reasons
        further = self.domain.objections(Measures.of(structures))
        return [first or second for first, second in zip(reasons, further, strict=True)]

    @property
    def outputs(self) -> tuple[Target, ...]:
        """The targets that a prediction consists of."""
        return tuple(target for target in self.targets if target.role != "auxiliary")

    @property
    def pair_types(self) -> tuple[str, ...]:
        return pair_types(self.targets)
