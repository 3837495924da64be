"""Write the element tables of the trees' descriptors, from the data of matminer and pymatgen.

Saved trees depend on every value. So change a table only together with a migration of their files.
"""

import csv
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

from matminer.featurizers.composition import AtomicPackingEfficiency, BandCenter, ElementProperty
from matminer.utils.data import MagpieData, MixingEnthalpy
from pymatgen.core import Composition, Element

FOLDER = Path(__file__).parents[1] / "gnnzoo" / "models" / "trees"
ELEMENTS = [Element.from_Z(number) for number in range(1, 119)]
# Besides those of matminer's preset "magpie", which come first.
FURTHER_PROPERTIES = (
    "AllenElectronegativity", "FirstIonizationEnergy", "ElectronAffinity", "Polarizability",
    "MiracleRadius", "ZungerPP-r_sigma", "BoilingT", "n_ws^third", "phi", "IsMetal",
)  # fmt: skip


def closed_shell_states(element: Element) -> list[int]:
    """Return the charges that leave the element's ion without a partly filled s, p or d shell."""
    if element.is_noble_gas:
        return [0]
    if element.symbol == "H":
        return [-1, 1]
    if element.is_lanthanoid or element.is_actinoid:
        special = {"Ce": [3, 4], "Eu": [2, 3], "Yb": [2, 3], "Th": [4], "Pa": [5], "U": [6]}
        return special.get(element.symbol, [3])
    if element.group < 8:
        return [element.group]
    if element.group < 11:
        return [element.group - 10, element.group - 6]  # d10, and the low-spin d6 of an octahedron
    electrons = element.group - 10
    anion = [electrons - 8] if electrons > 3 else []
    lone_pair = [electrons - 2] if electrons > 2 and element.row > 2 else []
    return [*anion, *lone_pair, electrons]


def write(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write one table, with its numbers to seven digits."""
    with (FOLDER / name).open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header)
        writer.writerows([f"{x:.7g}" if isinstance(x, float) else x for x in row] for row in rows)


def main() -> None:
    warnings.simplefilter("ignore")  # both libraries warn about each value that they lack
    magpie, band_centre = MagpieData(impute_nan=True), BandCenter(impute_nan=True)
    names = [*ElementProperty.from_preset("magpie", impute_nan=True).features, *FURTHER_PROPERTIES]
    write(
        "properties.csv",
        [*names, "MullikenElectronegativity", "known_states", "closed_shell_states", "orbitals"],
        (
            [
                *(float(magpie.get_elemental_property(element, name)) for name in names),
                float(band_centre.featurize(Composition({element: 1}))[0]),
                " ".join(map(str, element.icsd_oxidation_states or [0])),
                " ".join(map(str, closed_shell_states(element))),
                " ".join(f"{k[-1]}{x:.6f}" for k, x in (element.atomic_orbitals or {}).items()),
            ]
            for element in ELEMENTS
        ),
    )
    mixing = MixingEnthalpy(impute_nan=True)
    write(
        "mixing_enthalpies.csv",
        [element.symbol for element in ELEMENTS],
        (
            [f"{mixing.get_mixing_enthalpy(a, b) if a != b else 0:.4g}" for b in ELEMENTS]
            for a in ELEMENTS
        ),
    )
    ratios = AtomicPackingEfficiency(impute_nan=True).ideal_ratio
    write("cluster_ratios.csv", ["neighbors", "ratio"], ratios.items())


if __name__ == "__main__":
    main()
