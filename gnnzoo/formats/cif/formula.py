"""A CIF's own formula, and its comparison with the atoms that the file places."""

import re
from collections import defaultdict
from statistics import median

from gnnzoo.elements import format_formula
from gnnzoo.errors import StructureError
from gnnzoo.formats.symbols import NUMBERS
from gnnzoo.structures.material import Material

_AMOUNT = r"(\d*\.\d+|\d+\.?)?"
_TOKEN = re.compile(rf"\s*(?:([A-Z][a-z]?){_AMOUNT}|([(\[])|[)\]]{_AMOUNT})\s*,?")
_UPPER_CASE_SYMBOL = re.compile(r"(?<![A-Za-z])[A-Z]{2}(?![A-Za-z])")


def parse_formula(text: str) -> dict[int, float]:
    """Return the amounts by atomic number in `(Sr0.7 Y0.3) Co O2.62`; none if it is no formula."""
    if " " in text and text.isupper():
        text = _UPPER_CASE_SYMBOL.sub(
            lambda m: m[0].title() if m[0].title() in NUMBERS else m[0], text
        )
    groups: list[dict[int, float]] = [defaultdict(float)]
    end = 0
    while end < len(text):
        if not (token := _TOKEN.match(text, end)):
            return {}
        symbol, amount, opening, factor = token.groups()
        if symbol in NUMBERS:
            groups[-1][NUMBERS[symbol]] += float(amount or 1)
        elif opening:
            groups.append(defaultdict(float))
        elif symbol or len(groups) == 1:
            return {}
        else:
            for number, count in groups.pop().items():
                groups[-1][number] += count * float(factor or 1)
        end = token.end()
    return {n: count for n, count in groups[0].items() if count} if len(groups) == 1 else {}


def formula_units(material: Material, stated: dict[int, float]) -> tuple[float, tuple[str, ...]]:
    """Return how many units of the `stated` formula the cell holds, and any note for the user.

    Raises:
        StructureError: If the sites do not have the formula's composition.
    """
    found = material.composition
    if found == stated:
        return 1.0, ()
    shared = [number for number in stated if number in found]
    heavy = [number for number in shared if number != 1] or shared
    # Traces are printed with too few digits to set the scale.
    main = [number for number in heavy if stated[number] >= 0.5] or heavy
    units = median(found[number] / stated[number] for number in main) if main else 1.0
    excess = {n: found.get(n, 0) / units - stated.get(n, 0) for n in {*found, *stated}}
    # Refined occupancies stray a little from a nominal formula; whole atoms cannot.
    exact = material.occupancies is None and all(count % 1 == 0 for count in stated.values())
    wrong = [
        number
        for number, difference in excess.items()
        if abs(difference) > (1e-6 if exact else min(max(0.05 * stated.get(number, 0), 0.02), 0.25))
    ]
    if not wrong and found.keys() == stated.keys() and max(map(abs, excess.values())) < 0.0051:
        return units, ()
    comparison = f"the formula is {format_formula(stated)} but the sites hold {material.formula}"
    if not wrong:
        return units, (comparison,)
    if wrong == [1] and excess[1] < 0:
        raise StructureError(f"hydrogens are missing: {comparison}", material.formula)
    raise StructureError(f"the composition is wrong: {comparison}", material.formula)


def fills_cell(units: float, stated: dict[int, float], z: float) -> bool:
    """Return whether `units` formula units are the Z that the file states."""
    # pymatgen writes the formula of the whole cell beside the Z of the reduced formula.
    whole_cell = abs(units - 1) < 0.02 and all(count % z == 0 for count in stated.values())
    return whole_cell or abs(units / z - 1) < 0.02
