"""A trained model as its user holds it."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.inputs import one_material
from gnnzoo.data.structures.disorder import orderings
from gnnzoo.data.structures.material import Material
from gnnzoo.data.targets import Target
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.models.registry import BUILT_IN
from gnnzoo.models.trial import fingerprint, same_fingerprint
from gnnzoo.predictor.inference import Prediction, infer
from gnnzoo.predictor.model_file import MODEL_FILE, read_model_file, write_model_file
from gnnzoo.predictor.network import Network

CHUNK = 256  # structures whose graphs are held at once
NOT_FINITE = "the model's output is not a finite number"


class Predictor(Network):
    """Each method takes a pymatgen or ASE object or a path, or a list of them.

    A structure with an element that the model never saw is an error, unless `allow_unseen`.
    """

    def predict(self, structures: Any, *, allow_unseen: bool = False) -> dict[str, Any]:
        """Each target's value in its own unit, or its likeliest class.

        A list gives an array for each target; for a per-atom target, a list of arrays.
        """
        predictions = list(self._predictions(structures, allow_unseen))
        return {
            target.name: _gathered(
                target, [value_of(target, p.values[target.name]) for p in predictions], structures
            )
            for target in self.card.targets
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

    def save(self, path: str | os.PathLike[str]) -> None:
        card = self.card
        if card.architecture not in BUILT_IN:
            card = card.model_copy(update={"fingerprint": fingerprint(self.encoder, card.graph)})
        write_model_file(Path(path), card, self.state_dict())

    def _predictions(self, structures: Any, allow_unseen: bool) -> Iterator[Prediction]:
        if hasattr(structures, "columns"):
            raise GnnzooError('give a DataFrame\'s column, such as frame["structure"]')
        numbered = enumerate([structures] if _is_single(structures) else structures)
        while chunk := list(islice(numbered, CHUNK)):
            materials = [self._material(*item, allow_unseen) for item in chunk]
            ordered = [orderings(material) for material in materials]
            graphed = GraphedStructures.build(materials, ordered, self.card.graph)
            for item, prediction in zip(chunk, infer(self, graphed), strict=True):
                if not prediction.finite:
                    raise StructureError(f"{_name(*item)}: {NOT_FINITE}")
                yield prediction

    def _material(self, index: int, structure: Any, allow_unseen: bool) -> Material:
        try:
            material = one_material(structure)
        except StructureError as error:
            if isinstance(structure, str | os.PathLike):
                raise
            raise StructureError(f"{_name(index, structure)}: {error}", error.formula) from None
        if not allow_unseen and (reason := unseen_elements(material, self.card.elements)):
            message = f"{_name(index, structure)}: {reason}; allow_unseen=True predicts anyway"
            raise StructureError(message, material.formula)
        return material


def load(path: str | os.PathLike[str]) -> Predictor:
    """Open a model file, or that of a run's folder, on the CPU."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    try:
        card, weights = read_model_file(file)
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
    except GnnzooError as error:
        raise GnnzooError(f"{file}: {error}") from None
    return model.eval()


def unseen_elements(material: Material, seen: Collection[str]) -> str:
    """Why a model that saw only `seen` has no number for this material, or an empty string."""
    unseen = [SYMBOLS[number] for number in material.composition if SYMBOLS[number] not in seen]
    return f"the model never saw {', '.join(unseen)} in training" if unseen else ""


def value_of(target: Target, values: np.ndarray) -> np.ndarray:
    """Numbers as they are; probabilities as the likeliest class, or "" where there are none."""
    if not target.classes:
        return values
    return np.where(np.isnan(values[..., 0]), "", np.array(target.classes)[values.argmax(axis=-1)])


def _is_single(structures: Any) -> bool:
    # pymatgen and ASE objects are iterable too; both have one of these attributes.
    return (
        isinstance(structures, str | os.PathLike | Mapping)
        or not isinstance(structures, Iterable)
        or hasattr(structures, "cart_coords")
        or hasattr(structures, "get_positions")
    )


def _gathered(target: Target, values: list[np.ndarray], structures: Any) -> Any:
    if target.level == "atom":
        return values[0] if _is_single(structures) else values
    return values[0].item() if _is_single(structures) else np.array(values)


def _name(index: int, structure: Any) -> str:
    return str(structure) if isinstance(structure, str | os.PathLike) else f"structure {index}"
