"""The card: everything about a model except its weights."""

from collections.abc import Iterable, Sequence
from importlib.metadata import version
from platform import python_version
from typing import Any, Self

from pydantic import Field, model_validator

from gnnzoo import __version__
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.inputs import FurtherInput
from gnnzoo.data.splits.learned import LearnedRows
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.encoder import Readout
from gnnzoo.predictor.domain import Domain, Measures, unseen_elements, unseen_fractions
from gnnzoo.settings import Settings
from gnnzoo.structures.material import Material
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target, check_together, outputs_of, pair_types, purpose_of

MAX_MEMBERS = 64
UNIVERSAL_POTENTIAL = (
    "for most other elements, relax and md take the universal potential chgnet: "
    'pip install "gnnzoo[chgnet]"'
)


def library_versions() -> dict[str, str]:
    """Return the versions of gnnzoo, Python and the libraries that a model depends on."""
    libraries = {name: version(name) for name in ("torch", "torch-geometric", "lightning", "numpy")}
    return {"gnnzoo": __version__, "python": python_version(), **libraries}


def check_takes_inputs(targets: Iterable[Target], inputs: Sequence[FurtherInput]) -> None:
    """Raise a GnnzooError if a model of these targets cannot have these further inputs."""
    if inputs and (purpose := purpose_of(targets)) != "properties":
        model = "a potential" if purpose == "potential" else "a model of pairs"
        raise GnnzooError(
            f"{model} takes no further inputs, so it cannot read {inputs[0].name}; train one for "
            "each value, or give it to the encoder with gnnzoo.register_field"
        )


class Calibration(Settings):
    """The shape of one target's interval, whose values are among the weights."""

    rows: int  # the labelled structures that an interval was calibrated on
    width: int  # of the features that it reads
    types: int = 0  # of pairs, if each has a factor of its own
    spread: bool = False  # whether it also reads the spread among the model's members
    components: int = 0  # of a curve or tensor, each of which has a width of its own


class Card(Settings):
    """Everything about a model except its weights. A loaded model has it as `model.card`.

    `targets` says what it predicts, `inputs` what it needs besides a structure, `graph` how its
    graphs are built, `elements` and `domain` what its training rows covered, and `scores` how it
    did on each part of its data.
    """

    # What predictions depend on.
    architecture: str
    arguments: dict[str, Any]
    graph: GraphSpec
    readout: Readout
    targets: tuple[Target, ...]
    scalings: tuple[Scaling, ...]
    inputs: tuple[FurtherInput, ...] = ()  # further ones, such as a temperature, with their ranges
    members: int = Field(default=1, ge=1, le=MAX_MEMBERS)  # networks whose outputs are averaged
    elements: tuple[str, ...]  # those of its own training rows
    domain: Domain | None = None  # what else those rows covered; files before format 4 lack it
    fractions: dict[str, tuple[float, float]] = {}  # of atoms: an element's least and most
    insulators_only: bool = False  # whether a crystal that is surely a metal is outside the domain
    # Groups of elements. The labels of 0 are unsound for what has an element of each group.
    false_zeros: tuple[tuple[str, ...], ...] = ()
    fingerprint: list[float] = []  # of an outside encoder, to tell if its code has changed
    intervals: dict[str, Calibration] = {}  # by target
    # A number is at its minimum where its gate, a target of False and True, is more likely True.
    gates: dict[str, str] = {}

    # Where it came from.
    data: dict[str, Any] = {}
    split: dict[str, Any] = {}
    seed: int | None = None
    recipe: dict[str, Any] = {}
    scores: dict[str, Any] = {}
    parent: str | None = None
    related: dict[str, str] = {}  # for each new target, the parent's whose head it started from
    matbench_tasks: tuple[str, ...] = ()  # whose labels it or an ancestor has learned
    learned: tuple[LearnedRows, ...] = ()  # the training rows of its ancestors, then its own
    versions: dict[str, str] = Field(default_factory=library_versions)
    about: dict[str, str] = {}  # for people, by heading: the data's licence, what not to use it for

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        check_together(self.targets, self.graph)
        check_takes_inputs(self.targets, self.inputs)
        by_name = {target.name: target for target in self.targets}
        for name, gate in self.gates.items():
            if not {name, gate} <= by_name.keys() or by_name[name].minimum is None:
                raise ValueError(f"{gate} cannot gate {name}, which must have a minimum")
            if by_name[gate].classes != ("False", "True"):
                raise ValueError(f"{gate} cannot gate {name}, as it is not False or True")
        return self

    def why_unseen(self, structures: GraphedStructures) -> list[str]:
        """Return for each row why it is outside the model's domain, or "" if it is inside.

        The graphs must be those of `self.graph`.
        """
        shapes = [""] * len(structures.materials)
        if self.domain:
            shapes = self.domain.reasons_outside(Measures.of(structures))
        seen, reasons = set(self.elements), []
        for material, shape in zip(structures.materials, shapes, strict=True):
            elements = unseen_elements(material, seen)
            if elements and purpose_of(self.targets) == "potential":
                elements += f" ({UNIVERSAL_POTENTIAL})"
            inputs = next(filter(None, (each.why_unseen(material) for each in self.inputs)), "")
            reasons.append(
                elements or inputs or shape or unseen_fractions(material, self.fractions)
            )
        return reasons

    def why_unusable(self, material: Material) -> str:
        """Return why the model cannot answer for a row, not even outside its domain, or "".

        Args:
            material: A structure or formula, which may lack a further input or have a new category.
        """
        return next(filter(None, (each.why_unusable(material) for each in self.inputs)), "")

    @property
    def outputs(self) -> tuple[Target, ...]:
        """The targets that a prediction consists of."""
        return tuple(outputs_of(self.targets))

    @property
    def pair_types(self) -> tuple[str, ...]:
        """The types of pairs that it predicts, such as 1JHC; none for most models."""
        return pair_types(self.targets)
