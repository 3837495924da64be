"""A trained model as its user holds it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.pairs import with_pairs
from gnnzoo.errors import GnnzooError, StructureError, prefixed
from gnnzoo.files import WriteGuard
from gnnzoo.formats.objects import one_material
from gnnzoo.models.registry import BUILT_IN
from gnnzoo.models.trial import fingerprint, same_fingerprint
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.predictor.domain import unseen_elements as unseen_elements
from gnnzoo.predictor.inference import NOT_FINITE, Prediction, infer
from gnnzoo.predictor.interval import FEWEST_ROWS
from gnnzoo.predictor.locating import locate
from gnnzoo.predictor.memory import check_memory
from gnnzoo.predictor.model_file import (
    is_model_file,
    no_larger_than,
    read_model_file,
    write_model_file,
)
from gnnzoo.predictor.network import Network
from gnnzoo.structures.disorder import orderings
from gnnzoo.structures.material import Material
from gnnzoo.targets.columns import value_of
from gnnzoo.targets.target import Target

if TYPE_CHECKING:
    from gnnzoo.predictor.calculator import PotentialCalculator

CHUNK = 256  # structures whose graphs are held at once


class Predictor(Network):
    """Each method takes a pymatgen or ASE object or a path, or a list of them.

    A structure outside the model's domain is an error, unless `allow_unseen`.
    """

    def predict(self, structures: Any, *, allow_unseen: bool = False) -> dict[str, Any]:
        """Each target's value in its own unit, or its likeliest class.

        A list gives an array for each target; for one of atoms or pairs, a list of arrays.
        """
        predictions = list(self._predictions(structures, allow_unseen))
        return {
            target.name: _gathered(
                target, [value_of(target, p.values[target.name]) for p in predictions], structures
            )
            for target in self.card.outputs
        }

    def predict_interval(self, structures: Any, *, allow_unseen: bool = False) -> dict[str, Any]:
        """For each number, the low and high ends of its 90% interval, in the form of `predict`."""
        if not self.card.intervals:
            raise GnnzooError(
                "this model has no intervals: they are for numbers, and are calibrated on the "
                f"validation rows of a run, of which there must be {FEWEST_ROWS}"
            )
        predictions = list(self._predictions(structures, allow_unseen))
        return {
            target.name: tuple(
                _gathered(target, [p.bounds[target.name][end] for p in predictions], structures)
                for end in (0, 1)
            )
            for target in self.card.outputs
            if target.name in self.card.intervals
        }

    def predict_proba(self, structures: Any, *, allow_unseen: bool = False) -> dict[str, Any]:
        """For each classification target, the probability of each class by name."""
        predictions = list(self._predictions(structures, allow_unseen))
        return {
            target.name: {
                name: _gathered(
                    target, [p.values[target.name][..., index] for p in predictions], structures
                )
                for index, name in enumerate(target.classes)
            }
            for target in self.card.targets
            if target.classes
        }

    def embed(self, structures: Any, *, allow_unseen: bool = False) -> np.ndarray:
        """The vector that the heads read: [width], or [structures, width] for a list."""
        vectors = np.array([p.embedding for p in self._predictions(structures, allow_unseen)])
        return vectors[0] if _is_single(structures) else vectors

    def pairs(self, molecule: Any) -> list[tuple[int, int, str]]:
        """The two atoms, counted from 0, and the type of each value that `predict` gives."""
        pairs = self._material(0, molecule).pairs
        if pairs is None:
            raise GnnzooError("this model has no target of pairs")
        return list(zip(*pairs.atoms.tolist(), pairs.types.tolist(), strict=True))

    def calculator(self, *, allow_unseen: bool = False) -> "PotentialCalculator":
        """An ASE calculator, for a model that was trained on energies and forces."""
        from gnnzoo.predictor.calculator import PotentialCalculator  # ASE is slow to import

        return PotentialCalculator(self, allow_unseen)

    def save(
        self, path: str | os.PathLike[str], *, half: bool = False, overwrite: bool = False
    ) -> None:
        """Write the model file. It replaces a gnnzoo model, and any other file only if `overwrite`.

        `half` rounds the weights to 16 bits, which moves predictions a little.
        """
        WriteGuard(overwrite).check(Path(path), is_model_file)
        card, weights = self.card, self.state_dict()
        if half:
            weights |= {name: values.detach().half() for name, values in self.named_parameters()}
        if card.architecture not in BUILT_IN:
            card = card.model_copy(update={"fingerprint": fingerprint(self.encoder, card.graph)})
        write_model_file(Path(path), card, weights)

    def _predictions(self, structures: Any, allow_unseen: bool) -> Iterator[Prediction]:
        if hasattr(structures, "columns"):
            raise GnnzooError('give a DataFrame\'s column, such as frame["structure"]')
        numbered = enumerate([structures] if _is_single(structures) else structures)
        while chunk := list(islice(numbered, CHUNK)):
            materials = [self._material(*item) for item in chunk]
            try:
                graphed = self._graphs(materials)
            except StructureError:
                for item, material in zip(chunk, materials, strict=True):
                    with prefixed(_name(*item)):
                        self._graphs([material])
                raise
            reasons = [] if allow_unseen else self.card.why_unseen(graphed)
            for item, material, reason in zip(chunk, materials, reasons, strict=False):
                if reason:
                    message = f"{_name(*item)}: {reason}; allow_unseen=True predicts anyway"
                    raise UnseenError(message, material.formula)
            check_memory(self, graphed, np.arange(len(graphed.graph_rows)))
            for item, prediction in zip(chunk, infer(self, graphed), strict=True):
                if not prediction.finite:
                    raise StructureError(f"{_name(*item)}: {NOT_FINITE}")
                yield prediction

    def _graphs(self, materials: list[Material]) -> GraphedStructures:
        ordered, card = [orderings(material) for material in materials], self.card
        return GraphedStructures.build(materials, ordered, card.graph, pair_types=card.pair_types)

    def _material(self, index: int, structure: Any) -> Material:
        if isinstance(structure, str | os.PathLike):
            material = one_material(structure)  # its errors name the file already
        else:
            with prefixed(_name(index, structure)):
                material = one_material(structure)
        with prefixed(_name(index, structure)):
            return with_pairs(material, self.card.pair_types)


def load(path: str | os.PathLike[str]) -> Predictor:
    """Open a model on the CPU: a pretrained name, a file, a run's folder, or an address.

    An address is `hf:owner/repo`, or `https://...#sha256=HASH`.
    """
    with prefixed(file := locate(path)):
        card, weights = read_model_file(file)
        with no_larger_than(card, weights):
            model = Predictor(card)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            detail = " ".join(str(error).split("\n")[1].split())
            raise GnnzooError(f"its weights do not fit {card.architecture}: {detail}") from None
        saved = card.fingerprint
        if saved and not same_fingerprint(saved, fingerprint(model.encoder, card.graph)):
            raise GnnzooError(
                f"{card.architecture} computes other values than this file records: its code "
                "was edited, or it keeps a tensor that is neither a parameter nor a buffer"
            )
    return model.eval()


def read_card(path: str | os.PathLike[str]) -> Card:
    """A model's card alone, which needs no plug-in."""
    with prefixed(file := locate(path)):
        return read_model_file(file)[0]


def _is_single(structures: Any) -> bool:
    # pymatgen and ASE objects are iterable too; both have one of these attributes.
    return (
        isinstance(structures, str | os.PathLike | Mapping)
        or not isinstance(structures, Iterable)
        or hasattr(structures, "cart_coords")
        or hasattr(structures, "get_positions")
    )


def _gathered(target: Target, values: list[np.ndarray], structures: Any) -> Any:
    if _is_single(structures):
        return values[0] if values[0].ndim else values[0].item()
    return np.array(values) if target.level == "structure" else values


def _name(index: int, structure: Any) -> str:
    return str(structure) if isinstance(structure, str | os.PathLike) else f"structure {index}"
