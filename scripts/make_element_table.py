"""Write gnnzoo/elements.csv from the element data of pymatgen and ASE."""

import csv
import warnings
from pathlib import Path

from ase.data import covalent_radii, missing
from pymatgen.core import Element

TABLE = Path(__file__).parents[1] / "gnnzoo" / "elements.csv"


def valence_electrons(element: Element) -> int:
    if element.symbol == "He":
        return 2
    return element.group - 10 if element.group > 12 else element.group


def describe(element: Element) -> dict[str, object]:
    radius = covalent_radii[element.Z]
    numbers = {
        "mass": element.atomic_mass,
        "electronegativity": element.X,
        "covalent_radius": None if radius == missing else radius,
        "ionization_energy": element.ionization_energy,
        "electron_affinity": element.data.get("Electron affinity"),
        "molar_volume": element.molar_volume,
    }
    return {
        "symbol": element.symbol,
        "group": element.group,
        "period": element.row,
        "block": element.block,
        "valence_electrons": valence_electrons(element),
        "oxidation_states": " ".join(map(str, element.common_oxidation_states)),
        **{name: "nan" if x is None else f"{float(x):.5g}" for name, x in numbers.items()},
    }


def main() -> None:
    warnings.simplefilter("ignore")  # pymatgen warns about each value that it lacks
    rows = [describe(Element.from_Z(number)) for number in range(1, 119)]
    with TABLE.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main()
