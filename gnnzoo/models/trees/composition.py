"""The descriptors of a formula, for many formulas at once.

Most are matminer's, computed from its element tables without a Python loop over formulas.
`scripts/make_descriptor_tables.py` copies those tables, so that nothing here imports matminer.
Saved trees refer to a descriptor by its place, so neither their order nor their values may change.
"""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Self

import numpy as np

ELEMENTS = 118  # the first descriptors are their fractions
SITE_PROPERTIES = (
    "MendeleevNumber", "Column", "Row", "Electronegativity", "CovalentRadius", "NUnfilled",
    "NdValence", "MeltingT",
)  # fmt: skip
CHARGED_ELEMENTS = 5  # the commonest of a formula, whose oxidation states are all combined
LARGEST_UNIT = 64  # atoms in a formula unit
GAS_CONSTANT = 8.314e-3  # kJ/(mol K)


def _table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader(files(__package__).joinpath(name).read_text().splitlines()))


def _padded(lists: Iterable[list[float]]) -> np.ndarray:
    """Return a list for each element as [119, longest], by atomic number and padded with NaN."""
    rows = [[], *lists]
    width = max(map(len, rows))
    return np.array([row + [np.nan] * (width - len(row)) for row in rows])


_ROWS = _table("properties.csv")
_LISTS = ("known_states", "closed_shell_states", "orbitals")
PROPERTIES = {
    name: np.array([np.nan, *(float(row[name]) for row in _ROWS)])
    for name in _ROWS[0]
    if name not in _LISTS
}
_STATES = [_padded(list(map(float, row[name].split())) for row in _ROWS) for name in _LISTS[:2]]
_ORBITALS = [row["orbitals"].split() or ["s0"] for row in _ROWS]  # none are known past uranium
_ORBITAL_ENERGIES = _padded([float(text[1:]) for text in each] for each in _ORBITALS)
_ORBITAL_MOMENTA = _padded([float("spdf".index(text[0])) for text in each] for each in _ORBITALS)
_MIXING = np.array([list(row.values()) for row in _table("mixing_enthalpies.csv")], dtype=float)
_CLUSTER_RATIOS = np.array([row["ratio"] for row in _table("cluster_ratios.csv")], dtype=float)
# Allen's scale tells anions better than Pauling's, but its heaviest metals are only imputed.
_ANION_ORDER = np.minimum(
    PROPERTIES["AllenElectronegativity"], PROPERTIES["Electronegativity"] + 0.3
)
_GROUPS = PROPERTIES["Column"]
_VALENCE = np.where(_GROUPS > 11, _GROUPS - 10, _GROUPS)


@dataclass(frozen=True)
class Shares:
    """The parts of many wholes, end to end: the elements of formulas, or the atoms of cells."""

    rows: np.ndarray  # [parts]: the whole that each belongs to, ascending
    z: np.ndarray  # [parts]: atomic numbers
    fractions: np.ndarray  # [parts], which sum to 1 in each whole

    @classmethod
    def of(cls, rows: np.ndarray, z: np.ndarray, amounts: np.ndarray) -> Self:
        """Return these parts with their amounts made fractions."""
        return cls(rows, z, amounts / np.bincount(rows, amounts)[rows])

    @cached_property
    def starts(self) -> np.ndarray:
        """The first part of each whole."""
        return np.flatnonzero(np.diff(self.rows, prepend=-1))

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Return the weighted mean of `values` [parts, ...] over each whole."""
        return np.add.reduceat((values.T * self.fractions).T, self.starts)

    def minimum(self, values: np.ndarray) -> np.ndarray:
        """Return the smallest of `values` [parts, ...] in each whole."""
        return np.minimum.reduceat(values, self.starts)

    def maximum(self, values: np.ndarray) -> np.ndarray:
        """Return the largest of `values` [parts, ...] in each whole."""
        return np.maximum.reduceat(values, self.starts)

    def statistics(self, values: np.ndarray) -> list[np.ndarray]:
        """Return the minimum, maximum, range, mean and mean deviation of `values` [parts, ...]."""
        low, high, mean = self.minimum(values), self.maximum(values), self.mean(values)
        return [low, high, high - low, mean, self.mean(np.abs(values - mean[self.rows]))]

    def ranked(self, keys: np.ndarray, rank: int) -> np.ndarray:
        """Return the part of each whole with that rank in `keys`, or its last if it has fewer."""
        places = np.minimum(self.starts + rank, np.append(self.starts[1:], len(keys)) - 1)
        return np.lexsort((keys, self.rows))[places]


def describe_formulas(atoms: Shares) -> np.ndarray:
    """Return the descriptors of each whole's formula. [wholes, descriptors]"""
    return np.column_stack(list(descriptor_groups(atoms).values()))


def descriptor_groups(atoms: Shares) -> dict[str, np.ndarray]:
    """Return the descriptors of each whole's formula, in groups [wholes, descriptors] by name."""
    count = len(atoms.starts)
    fractions = np.bincount(atoms.rows * ELEMENTS + atoms.z - 1, atoms.fractions, count * ELEMENTS)
    fractions = fractions.reshape(count, ELEMENTS)
    rows, columns = fractions.nonzero()
    formulas = Shares(rows, columns + 1, fractions[rows, columns])
    groups = {
        "fractions": [fractions],
        "statistics": _statistics(formulas),
        "stoichiometry": _stoichiometry(formulas),
        "valence": _valence_shares(formulas),
        "ionicity": _ionicity(formulas, fractions),
        "band_edges": _band_edges(formulas),
        "alloy": _alloy_terms(formulas, fractions),
        "sites": _anions_and_cations(formulas),
        "charges": _charge_balance(formulas),
        "electrons": _electron_counts(formulas),
    }
    return {name: np.column_stack(columns) for name, columns in groups.items()}


def _statistics(formulas: Shares) -> list[np.ndarray]:
    """Return matminer's `ElementProperty`: six statistics of each property in turn."""
    values = np.column_stack(list(PROPERTIES.values()))[formulas.z]
    is_commonest = np.isclose(
        formulas.fractions, formulas.maximum(formulas.fractions)[formulas.rows]
    )
    mode = formulas.minimum(np.where(is_commonest[:, None], values, np.inf))
    return [np.stack([*formulas.statistics(values), mode], axis=2).reshape(len(mode), -1)]


def _stoichiometry(formulas: Shares) -> list[np.ndarray]:
    """Return matminer's `Stoichiometry`: the number of elements, and norms of their fractions."""
    norms = [formulas.mean(formulas.fractions ** (p - 1)) ** (1 / p) for p in (2, 3, 5, 7, 10)]
    return [np.bincount(formulas.rows), *norms]


def _valence_shares(formulas: Shares) -> list[np.ndarray]:
    """Return matminer's `ValenceOrbital`: the s, p, d and f shares of the valence electrons."""
    total = formulas.mean(PROPERTIES["NValence"][formulas.z])
    return [formulas.mean(PROPERTIES[f"N{shell}Valence"][formulas.z]) / total for shell in "spdf"]


def _ionicity(formulas: Shares, fractions: np.ndarray) -> list[np.ndarray]:
    """Return matminer's largest and mean ionic character (`IonProperty`), and `BandCenter`."""
    pauling = PROPERTIES["Electronegativity"]
    widest = formulas.maximum(pauling[formulas.z]) - formulas.minimum(pauling[formulas.z])
    of_pairs = 1 - np.exp(-0.25 * (pauling[1:, None] - pauling[1:]) ** 2)
    centre = np.exp(formulas.mean(np.log(PROPERTIES["MullikenElectronegativity"][formulas.z])))
    return [1 - np.exp(-0.25 * widest**2), _sum_over_pairs(fractions, of_pairs), centre]


def _band_edges(formulas: Shares) -> list[np.ndarray]:
    """Return matminer's `AtomicOrbitals`, which fills the free atoms' orbitals from the lowest.

    The HOMO and then the LUMO give their energy, angular momentum and element. Their gap follows,
    and how full the HOMO is.
    """
    parts, shells = np.nonzero(~np.isnan(_ORBITAL_ENERGIES[formulas.z]))
    energies = _ORBITAL_ENERGIES[formulas.z[parts], shells]
    order = np.lexsort((energies, formulas.rows[parts]))
    parts, shells, energies = parts[order], shells[order], energies[order]
    rows, z = formulas.rows[parts], formulas.z[parts]
    momenta = _ORBITAL_MOMENTA[z, shells]
    places = (4 * momenta + 2) * formulas.fractions[parts]  # for electrons, per atom
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    lasts, filled = np.append(firsts[1:], len(rows)) - 1, places.cumsum()
    # The places that stay empty up to each orbital. Fractions come with float32's rounding.
    empty = filled - (filled - places)[firsts][rows] - formulas.mean(formulas.z)[rows]
    homo, lumo = (
        np.minimum(firsts + np.bincount(rows, empty < limit).astype(int), lasts)
        for limit in (-5e-5, 5e-5)
    )
    edges = [values[edge] for edge in (homo, lumo) for values in (energies, momenta, z)]
    filling = (1 - empty[homo] / places[homo]).clip(0, 1).round(2)
    return [*edges, energies[lumo] - energies[homo], filling]


def _alloy_terms(formulas: Shares, fractions: np.ndarray) -> list[np.ndarray]:
    """Return matminer's `YangSolidSolution`, its two terms, and the `AtomicPackingEfficiency`."""
    enthalpy = 4 * _sum_over_pairs(fractions, _MIXING)  # Miedema's, of the liquid
    entropy = -GAS_CONSTANT * formulas.mean(np.log(formulas.fractions))
    melting = formulas.mean(PROPERTIES["MeltingT"][formulas.z])
    omega = melting * entropy / np.abs(enthalpy).clip(1e-6)
    radii = PROPERTIES["MiracleRadius"][formulas.z]
    ratios = radii / formulas.mean(radii)[formulas.rows]
    misfits = 1 - _CLUSTER_RATIOS / ratios[:, None]
    misfit = misfits[np.arange(len(ratios)), np.abs(misfits).argmin(axis=1)]
    delta = np.sqrt(formulas.mean((1 - ratios) ** 2))
    packing = formulas.mean(misfit), formulas.mean(np.abs(misfit))
    # Omega spans many decades, and extra trees draw their thresholds evenly.
    return [np.log1p(omega), delta, enthalpy, 1000 * entropy, *packing]


def _anions_and_cations(formulas: Shares) -> list[np.ndarray]:
    """Return the properties of single elements by their electronegativity, and of all cations.

    An oxide's statistics say more of its oxygen than of its metals, which these keep apart.
    """
    values = np.column_stack([PROPERTIES[name][formulas.z] for name in SITE_PROPERTIES])
    values, order = np.column_stack([values, formulas.fractions]), _ANION_ORDER[formulas.z]
    single = [formulas.ranked(*choice) for choice in ((-order, 0), (-order, 1), (order, 0))]
    is_cation = np.ones(len(values), bool)
    is_cation[single[0]] = np.bincount(formulas.rows) == 1  # a pure element stands for both
    cations = Shares.of(*(x[is_cation] for x in (formulas.rows, formulas.z, formulas.fractions)))
    *_, mean, deviation = cations.statistics(values[is_cation])
    return [*(values[part] for part in single), mean, deviation, values[single[0]] - mean]


def _charge_balance(formulas: Shares) -> list[np.ndarray]:
    """Return how near to neutral the formula can be: in known states, and with closed shells.

    A compound that balances its charges tends to have a gap. Its most electronegative element is an
    anion if it can be one. Each balance is the charge per atom that is nearest to 0, and its size.
    """
    is_anion = np.zeros(len(formulas.z), bool)
    is_anion[formulas.ranked(-_ANION_ORDER[formulas.z], 0)] = True
    sizes, found = np.bincount(formulas.rows), []
    for table in _STATES:
        states = table[formulas.z]
        lowest = np.nanmin(states, axis=1, keepdims=True)
        states[is_anion[:, None] & (states != lowest)] = np.nan
        rows, charges = np.arange(len(sizes)), np.zeros(len(sizes))
        for rank in range(CHARGED_ELEMENTS):
            parts = formulas.ranked(-formulas.fractions.round(5), rank)
            added = states[parts] * formulas.fractions[parts, None]
            added[sizes <= rank] = [0, *[np.nan] * (states.shape[1] - 1)]
            kept, choices = np.nonzero(~np.isnan(added[rows]))
            rows, charges = rows[kept], charges[kept] + added[rows[kept], choices]
        charges = charges.round(5)
        order = np.lexsort((charges, np.abs(charges), rows))
        nearest = charges[order[np.searchsorted(rows, range(len(sizes)))]]
        found += [np.sign(nearest) * np.sqrt(np.abs(nearest)), np.sqrt(np.abs(nearest))]
    return found


def _electron_counts(formulas: Shares) -> list[np.ndarray]:
    """Return the valence electrons for each atom and each anion, and facts of the formula unit.

    Those are its atoms, its valence electrons and their parity. A formula without a small whole
    unit counts as the largest, with a parity of a half.
    """
    per_atom = formulas.mean(_VALENCE[formulas.z])
    anions = formulas.fractions[formulas.ranked(-_ANION_ORDER[formulas.z], 0)]
    amounts = formulas.fractions[:, None] * np.arange(1, LARGEST_UNIT + 1)
    is_whole = formulas.maximum(np.abs(amounts - amounts.round().clip(1))) < 1e-3
    has_unit = is_whole.any(axis=1)
    atoms = np.where(has_unit, is_whole.argmax(axis=1) + 1, LARGEST_UNIT)
    parity = np.where(has_unit, (atoms * per_atom).round() % 2, 0.5)
    return [per_atom, np.log(per_atom / anions), np.log(atoms), np.log(atoms * per_atom), parity]


def _sum_over_pairs(fractions: np.ndarray, of_pairs: np.ndarray) -> np.ndarray:
    """Return the sum of x_i x_j v_ij over the pairs i < j. The table's diagonal must be 0."""
    return 0.5 * (fractions @ of_pairs * fractions).sum(axis=1)
