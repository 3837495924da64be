"""A trained model as its user holds it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gnnzoo.data.graphed import GraphedStructures, make_graphs
from gnnzoo.data.inputs import given_values, with_values
from gnnzoo.data.pairs import with_pairs
from gnnzoo.errors import GnnzooError, StructureError, prefixed
from gnnzoo.files import WriteGuard
from gnnzoo.formats.objects import is_single, one_material
from gnnzoo.models.registry import BUILT_IN
from gnnzoo.models.trial import encoder_fingerprint, same_fingerprint
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.domain import UnseenError
from gnnzoo.predictor.doubts import refused_metals, refused_zeros
from gnnzoo.predictor.inference import NOT_FINITE, infer
from gnnzoo.predictor.interval import FEWEST_ROWS
from gnnzoo.predictor.locating import PRETRAINED, find_model_file
from gnnzoo.predictor.memory import check_memory
from gnnzoo.predictor.model_file import (
    is_model_file,
    no_larger_than,
    read_model_file,
    write_model_file,
)
from gnnzoo.predictor.network import Network
from gnnzoo.structures.material import Material
from gnnzoo.targets.scores import Prediction
from gnnzoo.targets.target import Target

if TYPE_CHECKING:
    from gnnzoo.predictor.calculator import PotentialCalculator

CHUNK = 256  # structures whose graphs are held at once
Inputs = Mapping[str, Any] | None  # the values of further inputs, by name


class _Row(NamedTuple):
    name: str  # for messages
    material: Material


class Predictor(Network):
    """A trained model, as `gnnzoo.load` returns it. It is also a `torch.nn.Module`.

    Attributes:
        card: What it predicts, how its graphs are built, what it was trained on, and its scores.
        encoder: The network that turns a graph into features.
    """

    def predict(
        self, structures: Any, *, inputs: Inputs = None, allow_unseen: bool = False
    ) -> dict[str, Any]:
        """Predict every target.

        Args:
            structures: A pymatgen or ASE object or the path of a file, or a list of them. A model
                of formulas also takes those, as text or as pymatgen's `Composition`.
            inputs: The values of any further inputs by name, such as `{"T_K": 300}`. A list has a
                value for each structure or, for a single structure, asks for a prediction at each
                value. By default they come from each structure's own properties.
            allow_unseen: Also answer for a structure outside the model's domain, such as one with
                an element that it was not trained on.

        Returns:
            By each target's name, its value in its own unit, or its likeliest class. A target of
            atoms or pairs has an array of values. A list of structures gives an array for each
            target, or for one of atoms or pairs a list of arrays.

        Raises:
            GnnzooError: If a structure cannot be used, or is outside the model's domain.
        """
        predictions, single = self._predicted(structures, inputs, allow_unseen)
        return {
            target.name: _as_result(
                target, [target.kind.value(p.values[target.name]) for p in predictions], single
            )
            for target in self.card.outputs
        }

    def predict_interval(
        self, structures: Any, *, inputs: Inputs = None, allow_unseen: bool = False
    ) -> dict[str, tuple[Any, Any]]:
        """Predict a 90% interval for every target that is no class.

        Args:
            structures: One structure or formula, or a list of them, as for `predict`.
            inputs: The values of any further inputs, as for `predict`.
            allow_unseen: Also answer for a structure outside the model's domain, such as one with
                an element that it was not trained on.

        Returns:
            By each target's name, the low and the high end, each in the form that `predict` gives.

        Raises:
            GnnzooError: If the model has no intervals, or for the reasons that `predict` has.
        """
        if not self.card.intervals:
            raise GnnzooError(
                "this model has no intervals: they are for numbers, and are calibrated on the "
                f"validation rows of a run, of which there must be {FEWEST_ROWS}"
            )
        predictions, single = self._predicted(structures, inputs, allow_unseen)

        def end(target: Target, which: int) -> Any:
            ends = [target.kind.value(p.bounds[target.name][which]) for p in predictions]
            return _as_result(target, ends, single)

        return {
            target.name: (end(target, 0), end(target, 1))
            for target in self.card.outputs
            if target.name in self.card.intervals
        }

    def predict_proba(
        self, structures: Any, *, inputs: Inputs = None, allow_unseen: bool = False
    ) -> dict[str, dict[str, Any]]:
        """Predict the probability of each class.

        Args:
            structures: One structure or formula, or a list of them, as for `predict`.
            inputs: The values of any further inputs, as for `predict`.
            allow_unseen: Also answer for a structure outside the model's domain, such as one with
                an element that it was not trained on.

        Returns:
            By the name of each target of classes, and then of each class, its probability in the
            form that `predict` gives.
        """
        predictions, single = self._predicted(structures, inputs, allow_unseen)
        return {
            target.name: {
                name: _as_result(
                    target, [p.values[target.name][..., index] for p in predictions], single
                )
                for index, name in enumerate(target.kind.class_names)
            }
            for target in self.card.outputs
            if target.kind.is_categorical
        }

    def embed(
        self, structures: Any, *, inputs: Inputs = None, allow_unseen: bool = False
    ) -> np.ndarray:
        """Compute the learned vector of a structure, from which its properties are predicted.

        Args:
            structures: One structure or formula, or a list of them, as for `predict`.
            inputs: The values of any further inputs, as for `predict`.
            allow_unseen: Also answer for a structure outside the model's domain, such as one with
                an element that it was not trained on.

        Returns:
            An array [width], or [structures, width] for a list.
        """
        predictions, single = self._predicted(structures, inputs, allow_unseen)
        vectors = np.array([prediction.embedding for prediction in predictions])
        return vectors[0] if single else vectors

    def pairs(self, molecule: Any) -> list[tuple[int, int, str]]:
        """List the pairs of atoms that `predict` gives values for, in the same order.

        Args:
            molecule: A pymatgen or ASE object, or the path of a file.

        Returns:
            Each pair's two atoms, counted from 0, and its type, such as `(1, 0, "1JHC")`.
        """
        pairs = self._material(0, molecule).pairs
        if pairs is None:
            raise GnnzooError("this model has no target of pairs")
        return list(zip(*pairs.atoms.tolist(), pairs.types.tolist(), strict=True))

    def calculator(self, *, allow_unseen: bool = False) -> "PotentialCalculator":
        """Make an ASE calculator of a model that was trained on energies and forces.

        Args:
            allow_unseen: Warn once of atoms outside the model's domain, and do not raise an error.

        Returns:
            A calculator of the energy, the forces and the stress, for `atoms.calc`.
        """
        from gnnzoo.predictor.calculator import PotentialCalculator  # ASE is slow to import

        return PotentialCalculator(self, allow_unseen)

    def save(
        self, path: str | os.PathLike[str], *, half: bool = False, overwrite: bool = False
    ) -> None:
        """Write the model to one file, which `gnnzoo.load` opens.

        Args:
            path: The file, whose name usually ends in `.safetensors`.
            half: Round the weights to 16 bits. That halves the file and moves predictions a little.
            overwrite: Also replace a file that is no gnnzoo model.
        """
        WriteGuard(overwrite).check(Path(path), is_model_file)
        card, weights = self.card, self.state_dict()
        if half:
            weights |= {name: values.detach().half() for name, values in self.named_parameters()}
        if card.architecture not in BUILT_IN:
            card = card.model_copy(
                update={"fingerprint": encoder_fingerprint(self.encoder, card.graph)}
            )
        write_model_file(Path(path), card, weights)

    def why_unseen(self, structures: GraphedStructures) -> list[str]:
        """Tell which structures are outside the model's domain.

        Args:
            structures: The `structures` of a `StructureDataset` with the graphs of `card.graph`.

        Returns:
            For each structure the reason, or "" if it is inside.
        """
        reasons = self.card.why_unseen(structures)
        inside = [row for row, reason in enumerate(reasons) if not reason]
        doubts: dict[int, str] = {}
        if inside and self.card.insulators_only:
            doubts |= refused_metals(_metal_classifier(), self.card.graph, structures, inside)
        if self.card.false_zeros:
            doubts |= refused_zeros(self, structures, inside)
        return [doubts.get(row, reason) for row, reason in enumerate(reasons)]

    def _predicted(
        self, structures: Any, inputs: Inputs, allow_unseen: bool
    ) -> tuple[list[Prediction], bool]:
        """Return a prediction for each row, and whether the caller asked for a single one."""
        single = is_single(structures)
        given = given_values(inputs, self.card.inputs)
        lists = {name: list(values) for name, values in given.items() if np.ndim(values)}
        rows: Iterable[_Row] = (
            _Row(_name(index, structure), with_values(self._material(index, structure), given))
            for index, structure in enumerate([structures] if single else structures)
        )
        if lists:
            rows = list(rows) * (max(map(len, lists.values())) if single else 1)
            for name, values in lists.items():
                if len(values) != len(rows):
                    raise GnnzooError(f"{name} has {len(values)} values for {len(rows)} rows")
            rows = [
                row._replace(material=with_values(row.material, dict(zip(lists, x, strict=True))))
                for row, *x in zip(rows, *lists.values(), strict=True)
            ]
        return list(self._predictions(iter(rows), allow_unseen)), single and not lists

    def _predictions(self, rows: Iterator[_Row], allow_unseen: bool) -> Iterator[Prediction]:
        while chunk := list(islice(rows, CHUNK)):
            materials = [row.material for row in chunk]
            for row in chunk:
                if reason := self.card.why_unusable(row.material):
                    raise StructureError(f"{row.name}: {reason}", row.material.formula)
            try:
                graphed = self._graphs(materials)
            except StructureError:
                for row in chunk:
                    with prefixed(row.name):
                        self._graphs([row.material])
                raise
            reasons = [] if allow_unseen else self.why_unseen(graphed)
            for row, reason in zip(chunk, reasons, strict=False):
                if reason:
                    message = f"{row.name}: {reason}; allow_unseen=True predicts anyway"
                    raise UnseenError(message, row.material.formula)
            check_memory(self, graphed, np.arange(len(graphed.graph_rows)))
            for row, prediction in zip(chunk, infer(self, graphed), strict=True):
                if not prediction.finite:
                    raise StructureError(f"{row.name}: {NOT_FINITE}")
                yield prediction

    def _graphs(self, materials: list[Material]) -> GraphedStructures:
        card = self.card
        return make_graphs(materials, card.graph, card.pair_types, share=bool(card.inputs))

    def _material(self, index: int, structure: Any) -> Material:
        if isinstance(structure, str | os.PathLike):
            material = one_material(structure, self.card.graph.composition)  # its errors name it
        else:
            with prefixed(_name(index, structure)):
                material = one_material(structure)
        with prefixed(_name(index, structure)):
            return with_pairs(material, self.card.pair_types)


def load(path: str | os.PathLike[str]) -> Predictor:
    """Open a trained model.

    Args:
        path: The name of a pretrained model, a model file, a run's folder, or an address such as
            `hf:owner/repo` or `https://...#sha256=HASH`.

    Returns:
        The model, on the CPU and in evaluation mode.

    Raises:
        GnnzooError: If the model cannot be found, is damaged, or needs a plug-in that has not
            been imported.
    """
    with prefixed(file := find_model_file(path)):
        card, weights = read_model_file(file)
        with no_larger_than(card, weights):
            model = Predictor(card)
        try:
            model.load_state_dict(weights)
        except RuntimeError as error:
            detail = " ".join(str(error).split("\n")[1].split())
            raise GnnzooError(f"its weights do not fit {card.architecture}: {detail}") from None
        saved = card.fingerprint
        if saved and not same_fingerprint(saved, encoder_fingerprint(model.encoder, card.graph)):
            raise GnnzooError(
                f"{card.architecture} computes other values than this file records: its code "
                "was edited, or it keeps a tensor that is neither a parameter nor a buffer"
            )
    return model.eval()


@cache
def _metal_classifier() -> Predictor:
    return load(PRETRAINED / "is-metal.safetensors")


def read_card(path: str | os.PathLike[str]) -> Card:
    """Return the card of a model that `load` would open, without building its network."""
    with prefixed(file := find_model_file(path)):
        return read_model_file(file)[0]


def _as_result(target: Target, values: list[np.ndarray], single: bool) -> Any:
    """Return each structure's `values` in the form that `Predictor.predict` describes."""
    if single:
        return values[0] if values[0].ndim else values[0].item()
    return values if target.kind.level.has_many else np.array(values)


def _name(index: int, structure: Any) -> str:
    return str(structure) if isinstance(structure, str | os.PathLike) else f"structure {index}"
