"""Make candidates: put other elements into a structure, and scale it to its predicted volume."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from gnnzoo.data.stream import graph_chunk
from gnnzoo.elements import ATOMIC_NUMBERS, SYMBOLS, element_property
from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.structures.checks import checked
from gnnzoo.structures.material import Entry, Material
from gnnzoo.structures.vacuum import VACUUM, vacuum_widths
from gnnzoo.workflows.output import Row
from gnnzoo.workflows.predict.rows import RowPredictor

VOLUME_MODEL, VOLUME = "relaxed-volume", "relaxed_volume"  # the model, and its target
MAX_CANDIDATES = 1_000_000  # all are held in memory, to be ranked
# These three are logarithms of a factor on all lengths.
LARGEST_STEP = 0.42  # the volume model has not learned from cells that were further off
SETTLED = 0.03  # from a cell this close, another round would tell nothing new
CLOSE_ENOUGH = 0.05  # the other models lose next to nothing on a cell that is this far off
MAX_ROUNDS = 6

Substitutions = dict[str, list[str]]  # the elements that may take the place of each element
_RADII = np.nan_to_num(element_property("covalent_radius"), nan=1.7)


@dataclass(frozen=True)
class Candidate:
    """An input structure, and the elements that are to take the place of some of its own."""

    prototype: Entry
    replacements: Mapping[str, str]

    @property
    def id(self) -> str:
        """The prototype's id and the replacements, such as `SrTiO3.cif Sr=Ca Ti=Zr`."""
        return " ".join([self.prototype.id, *map("=".join, self.replacements.items())])

    @property
    def is_substituted(self) -> bool:
        """Whether any element differs from the prototype's."""
        return any(old != new for old, new in self.replacements.items())


def parse_substitutions(given: Mapping[str, str | Iterable[str]] | Iterable[str]) -> Substitutions:
    """Return the substitutions of `{"Sr": ["Ca", "Ba"]}`, `{"Sr": "Ca,Ba"}` or `["Sr=Ca,Ba"]`."""
    pairs: Iterable[tuple[str, str | Iterable[str]]]
    if isinstance(given, Mapping):
        pairs = given.items()
    else:
        pairs = (
            text.partition("=")[::2] for text in ([given] if isinstance(given, str) else given)
        )
    substitutions: Substitutions = {}
    for old, new in pairs:
        listed = new.replace(",", " ").split() if isinstance(new, str) else list(new)
        if not listed:
            raise GnnzooError(f"a substitution is written as Sr=Ca,Ba, but {old!r} has no elements")
        known = substitutions.setdefault(_symbol(old), [])
        known += [symbol for symbol in dict.fromkeys(map(_symbol, listed)) if symbol not in known]
    return substitutions


def _symbol(element: object) -> str:
    symbol = str(element).strip()
    if symbol not in ATOMIC_NUMBERS:
        meant = symbol.capitalize()
        hint = f"; did you mean {meant}?" if meant in ATOMIC_NUMBERS else ""
        raise GnnzooError(f"cannot substitute {symbol!r}, which is not an element's symbol{hint}")
    return symbol


def list_candidates(prototypes: Sequence[Entry], substitutions: Substitutions) -> list[Candidate]:
    """Return each prototype with every combination of the substitutions whose element it has."""
    choices = []
    for prototype in prototypes:
        numbers = prototype.material.composition if prototype.material else {}
        choices.append(
            {old: new for old, new in substitutions.items() if ATOMIC_NUMBERS[old] in numbers}
        )
    absent = [old for old in substitutions if not any(old in choice for choice in choices)]
    if absent and any(prototype.material for prototype in prototypes):
        raise GnnzooError(f"cannot substitute {absent[0]}, since no input structure has it")
    count = sum(math.prod(map(len, choice.values())) for choice in choices)
    if count > MAX_CANDIDATES:
        raise GnnzooError(
            f"that makes {count:,} candidates, above the limit of {MAX_CANDIDATES:,}; "
            "screen them in parts"
        )
    return [
        Candidate(prototype, dict(zip(choice, elements, strict=True)))
        for prototype, choice in zip(prototypes, choices, strict=True)
        for elements in product(*choice.values())
    ]


def build_structures(
    candidates: Sequence[Candidate], volume_model: RowPredictor | None
) -> list[Entry]:
    """Return each candidate's structure, or the reason that it has none.

    With a `volume_model`, bulk crystals are scaled to their predicted volumes.
    """
    materials = {
        index: _substituted(material, candidate.replacements)
        for index, candidate in enumerate(candidates)
        if (material := candidate.prototype.material)
    }
    if volume_model and materials:
        materials |= _at_predicted_volumes(volume_model, candidates, materials)
    entries = []
    for index, candidate in enumerate(candidates):
        if (material := materials.get(index)) is None:
            entries.append(candidate.prototype)
            continue
        try:
            entries.append(Entry(candidate.id, checked(material), formula=material.formula))
        except StructureError as error:
            entries.append(Entry(candidate.id, None, str(error), material.formula))
    return entries


def _substituted(material: Material, replacements: Mapping[str, str]) -> Material:
    """Return the material with all replacements made at once, so two elements can swap."""
    new_numbers = np.arange(len(SYMBOLS))
    for old, new in replacements.items():
        new_numbers[ATOMIC_NUMBERS[old]] = ATOMIC_NUMBERS[new]
    sites = replace(material.sites, numbers=new_numbers[material.sites.numbers])
    return replace(material, sites=sites)


def _at_predicted_volumes(
    model: RowPredictor, candidates: Sequence[Candidate], materials: Mapping[int, Material]
) -> dict[int, Material]:
    """Return the materials that need another volume, scaled to it, by their place."""
    gaps = vacuum_widths([material.sites for material in materials.values()])[:, 0]
    scales = {}  # the logarithm of the factor on each one's lengths
    for (index, material), gap in zip(materials.items(), gaps, strict=True):
        if gap < VACUUM and (prototype := candidates[index].prototype.material):
            # The model needs a start that is roughly right, and atomic sizes give one.
            scales[index] = math.log(_mean_radius(material) / _mean_radius(prototype))
    known = {ATOMIC_NUMBERS[symbol] for symbol in model.models[0].card.elements}
    moving = [index for index in scales if known.issuperset(materials[index].composition)]
    for round_ in range(MAX_ROUNDS):
        cells = [_scaled(materials[index], scales[index]) for index in moving]
        rows = model.rows(graph_chunk([Entry("", cell) for cell in cells], model.graph_kinds))
        unsettled = []
        for index, cell, row in zip(moving, cells, rows, strict=True):
            if VOLUME not in row:
                continue  # the same fault will fail its prediction, whose note gives the reason
            step = math.log(row[VOLUME] / cell.sites.volume) / 3
            if not (round_ or candidates[index].is_substituted) and _is_close(cell, row, step):
                continue
            scales[index] += min(max(step, -LARGEST_STEP), LARGEST_STEP)
            if abs(step) > SETTLED:
                unsettled.append(index)
        moving = unsettled
    scaled = {}
    for index, scale in scales.items():
        if scale:
            material = _scaled(materials[index], scale)
            note = f"lengths scaled by {math.exp(scale):.3f}"
            if index in moving:
                note += ", but the predicted volume did not settle"
            scaled[index] = replace(material, notes=(*material.notes, note))
    return scaled


def _is_close(material: Material, predicted: Row, step: float) -> bool:
    """Return whether a cell may be relaxed already, and so be better than the prediction."""
    low, high = (predicted.get(VOLUME + end, math.nan) for end in ("_low", "_high"))
    return abs(step) < CLOSE_ENOUGH or bool(low <= material.sites.volume <= high)


def _mean_radius(material: Material) -> float:
    radii = _RADII[material.sites.numbers]
    return (
        radii.mean()
        if material.occupancies is None
        else np.average(radii, None, material.occupancies)
    )


def _scaled(material: Material, log_factor: float) -> Material:
    factor, sites = math.exp(log_factor), material.sites
    sites = replace(sites, positions=factor * sites.positions, cell=factor * sites.cell)
    return replace(material, sites=sites)
