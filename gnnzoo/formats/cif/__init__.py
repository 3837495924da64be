"""CIF and magnetic CIF. gemmi parses the text; symmetry and composition are checked here."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from gemmi.cif import as_number

from gnnzoo.errors import StructureError
from gnnzoo.formats.cif.blocks import Items, first_text, parse_block, structure_blocks
from gnnzoo.formats.cif.formula import fills_cell, formula_units, parse_formula
from gnnzoo.formats.cif.sites import SiteRows, read_site_rows
from gnnzoo.formats.cif.symmetry import Symmetry, expand, stated_symmetries
from gnnzoo.formats.text import read_text
from gnnzoo.structures.checks import MAX_LENGTH, checked
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material


class _Contents(NamedTuple):
    """What the file says that its cell holds."""

    formula: dict[int, float]  # empty where there is none
    z: float  # NaN where there is none


def read_cif(path: Path) -> Iterator[Callable[[], Material]]:
    """Yield a parser for each block of a CIF that holds a structure."""
    blocks, notes = structure_blocks(read_text(path))
    for block in blocks:
        yield partial(_read_block, block, notes)


def _read_block(text: str, notes: tuple[str, ...]) -> Material:
    items = parse_block(text)
    formula = first_text(items, "_chemical_formula_sum")
    z = as_number(first_text(items, "_cell_formula_units_z"))
    contents = _Contents(parse_formula(formula), z if z > 0 else math.nan)
    rows = read_site_rows(items, contents.formula)
    if formula and not contents.formula:
        notes += (f"the formula {formula[:60]!r} cannot be read, so the composition is unchecked",)
    if notes:
        rows = rows._replace(notes=rows.notes + notes)
    cell = _read_cell(items)
    candidates = stated_symmetries(items, cell)
    if len(candidates) == 1:
        return _build(rows, cell, candidates[0], contents)

    fitting, errors = [], []
    for symmetry in candidates:
        try:
            fitting.append((symmetry.origin, _build(rows, cell, symmetry, contents)))
        except StructureError as error:
            errors.append(error)
    if not fitting:
        raise errors[0]
    if len(fitting) > 1:
        raise StructureError(
            "symmetry is missing: its space group has two origins; list the operations, "
            f"or name it {candidates[0].origin!r} or {candidates[1].origin!r}"
        )
    origin, material = fitting[0]
    return replace(material, notes=(*material.notes, f"only the origin of {origin} fits its atoms"))


def _read_cell(items: Items) -> np.ndarray:
    """Return the lattice vectors as rows, with a along x and b in the xy plane."""
    values = []
    for name in ("length_a", "length_b", "length_c", "angle_alpha", "angle_beta", "angle_gamma"):
        text = first_text(items, f"_cell_{name}")
        values.append(as_number(text))
        if not 0 < values[-1] < (MAX_LENGTH if name.startswith("length") else 180):
            raise StructureError(f"the cell is unusable: _cell_{name} is {text[:20] or 'missing'}")
    a, b, c = values[:3]
    cos_alpha, cos_beta, cos_gamma = (round(math.cos(math.radians(x)), 15) for x in values[3:])
    sin_gamma = math.sin(math.radians(values[5]))
    y = (cos_alpha - cos_beta * cos_gamma) / sin_gamma
    if (z_squared := 1 - cos_beta**2 - y**2) < 1e-12:
        raise StructureError("the cell has no volume: no cell has these three angles")
    directions = [[1, 0, 0], [cos_gamma, sin_gamma, 0], [cos_beta, y, math.sqrt(z_squared)]]
    return np.array(directions) * [[a], [b], [c]]


def _build(rows: SiteRows, cell: np.ndarray, symmetry: Symmetry, contents: _Contents) -> Material:
    """Return the checked material that one choice of symmetry gives."""
    fractional, source = expand(
        rows.fractional, rows.numbers, rows.occupancies, symmetry.operations, cell
    )
    notes = rows.notes
    if len(symmetry.operations) > 1 and len(set(source.tolist())) < len(rows.numbers):
        notes += ("a site is listed twice, by symmetry, and read once",)
    occupancies = None if (rows.occupancies == 1).all() else rows.occupancies[source]
    sites = Geometry(rows.numbers[source], fractional @ cell, cell)
    columns = {name: values[source] for name, values in rows.columns.items()}
    listed = Material(sites, occupancies, notes, site_properties=columns)
    material = checked(listed)
    if rows.implicit_hydrogen_site:
        cause = (
            f"hydrogens are missing: those of site {rows.implicit_hydrogen_site} have no positions"
        )
        raise StructureError(cause, material.formula)
    try:
        material = _check_composition(material, symmetry, contents)
    except StructureError as error:
        # Equal occupancies at one position were added up; the formula may show them to be repeats.
        try:
            material = _check_composition(checked(listed, prefer_repeats=True), symmetry, contents)
        except StructureError:
            raise error from None
    return replace(material, expanded=True) if len(source) > len(rows.numbers) else material


def _check_composition(material: Material, symmetry: Symmetry, contents: _Contents) -> Material:
    """Return the material, with any notes, if the file's formula and Z agree with it."""
    # Ratios alone prove nothing: the two rows of rock salt, unexpanded, are NaCl too.
    unproven = f"symmetry is missing: {symmetry.why_incomplete}"
    if not contents.formula:
        if symmetry.why_incomplete:
            raise StructureError(unproven, material.formula)
        return material
    try:
        units, notes = formula_units(material, contents.formula)
    except StructureError as error:
        raise StructureError(
            unproven if symmetry.why_incomplete else str(error), error.formula
        ) from None
    if fills_cell(units, contents.formula, contents.z):
        if symmetry.why_incomplete:
            notes += (
                f"{symmetry.why_incomplete}; its atoms fill the cell as the formula and Z say",
            )
    elif symmetry.why_incomplete:
        raise StructureError(unproven, material.formula)
    elif units < 0.98 or contents.z > 0:
        count = f"the cell holds {units:.3g} formula units"
        count += f" where Z is {contents.z:g}" if contents.z > 0 else ""
        too_few = units < 0.98 or units < contents.z
        # Z is often wrong in published files, so it overrules no explicit space group.
        if symmetry.origin or (too_few and len(symmetry.operations) == 1):
            raise StructureError(f"atoms or symmetry are missing: {count}", material.formula)
        notes += (count,)
    return replace(material, notes=material.notes + notes) if notes else material
