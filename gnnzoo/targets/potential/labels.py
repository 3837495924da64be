"""Convert a potential's labels to ASE's units and signs, and refuse any that must be wrong."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from gnnzoo.errors import GnnzooError
from gnnzoo.formats.ase_atoms import FROM_VOIGT
from gnnzoo.structures.units import conversion, length_scales
from gnnzoo.tables.cells import is_missing
from gnnzoo.tables.source import Source
from gnnzoo.targets.potential.consistency import (
    Frame,
    impossible_force,
    impossible_stress,
    needed_factors,
)
from gnnzoo.targets.potential.keys import SPELLINGS, other_stress_key
from gnnzoo.targets.potential.kinds import vector_label
from gnnzoo.targets.potential.per_atom import are_per_atom
from gnnzoo.targets.source import declared_units, masked_rows, unit_factors
from gnnzoo.targets.target import POTENTIAL_TARGETS, TargetConfig

_ENERGY_UNITS = ("eV", "meV", "Hartree", "Ry", "kcal/mol", "kJ/mol")
# What a message may suggest; the first is ASE's.
_USUAL_UNITS = {
    "energy": _ENERGY_UNITS,
    "forces": (*(f"{e}/{length}" for length in ("A", "Bohr") for e in _ENERGY_UNITS), "kJ/mol/nm"),
    "stress": ("eV/A^3", "GPa", "kbar", "MPa", "bar", "Pa", "Hartree/Bohr^3", "Ry/Bohr^3"),
    "virial": _ENERGY_UNITS,
}
_SIGNS = {
    "forces": "a force is minus the gradient",
    "stress": "a stress is positive under tension, as in ASE; VASP's has the other sign",
    "virial": "a virial is minus the stress times the volume",
}


def with_usual_names(
    source: Source, keys: Mapping[str, str], settings: Mapping[str, TargetConfig]
) -> tuple[Source, list[str]]:
    """Return the source with the columns `keys` as energy, forces and stress, and which it has.

    `settings` are the user's, by target. Labels that contradict each other are refused.
    """
    by_name = {name.casefold(): options for name, options in settings.items()}
    given = {role: by_name.get(target_of(role), TargetConfig()) for role in keys}
    # A file may give some frames a stress and others a virial. The settings are of the first key.
    keys = {**keys, **other_stress_key(source.table, keys)}
    cells = {role: _converted(source, keys, role, given) for role in keys}
    origins = ["stress"] * len(source.entries)
    if "virial" in cells:
        stresses = cells.setdefault("stress", [None] * len(origins))
        for row, virial in enumerate(cells.pop("virial")):
            if not is_missing(virial) and ("virial" in given or is_missing(stresses[row])):
                stresses[row], origins[row] = _stress_of(virial, source, row), "virial"
    frames = _frames(source, cells, origins)
    if _is_alignn_energy(source, keys, given) and are_per_atom(frames, source.table.source):
        per_atom = given["energy"].model_copy(update={"unit": "eV/atom"})
        cells["energy"] = _converted(source, keys, "energy", given | {"energy": per_atom})
        frames = _frames(source, cells, origins)
    rest = {name: kept for name, kept in source.table.columns.items() if name not in keys.values()}
    source = replace(source, table=replace(source.table, columns=rest | cells))
    _check(source, frames, keys, given)
    return source, list(cells)


def target_of(role: str) -> str:
    """Return the name of the target that a role gives: a virial is learned as a stress."""
    return "stress" if role == "virial" else role


def _converted(
    source: Source, keys: Mapping[str, str], role: str, given: Mapping[str, TargetConfig]
) -> list[Any]:
    """Return a role's cells in ASE's unit and sign, with None where they are masked.

    A faulty cell is left as it is, to be reported with its row.
    """
    options, cells = given.get(role, TargetConfig()), source.table.columns[keys[role]]
    masked = masked_rows(source, role) | [is_missing(cell) for cell in cells]
    units = _units(source, keys, role, given)
    units = [None if is_masked else unit for unit, is_masked in zip(units, masked, strict=True)]
    per_cell = np.ones(len(units))  # takes an energy per atom to that of the cell, in eV
    for row, (unit, entry) in enumerate(zip(units, source.entries, strict=True)):
        if role == "energy" and unit and (size := conversion(unit, "eV/atom")):
            units[row] = None
            per_cell[row] = size * (entry.material.atom_count if entry.material else 1)
    try:
        factors = unit_factors(source, keys[role], units, _USUAL_UNITS[role][0])
    except GnnzooError as error:
        raise GnnzooError(
            f"{error}; state it with the setting targets.{target_of(role)}.unit=UNIT, such as "
            f"{', '.join(_USUAL_UNITS[role][:3])}"
        ) from None
    factors = factors * per_cell * (options.sign or 1)
    if role == "energy":
        numbers, reasons = source.table.numbers(keys[role])
        cells = [cells[row] if row in reasons else x for row, x in enumerate(numbers.tolist())]
    converted = [None if is_masked else cell for cell, is_masked in zip(cells, masked, strict=True)]
    for row in np.flatnonzero((factors != 1) & ~masked).tolist():
        with suppress(TypeError, ValueError):
            converted[row] = np.array(cells[row], dtype=np.float64)[()] * factors[row]
    return converted


def _is_alignn_energy(
    source: Source, keys: Mapping[str, str], given: Mapping[str, TargetConfig]
) -> bool:
    """Return whether the energy is a `total_energy` without a unit in ALIGNN's records."""
    return (
        keys.get("energy") == "total_energy"
        and any(entry.material and "jid" in entry.material.properties for entry in source.entries)
        and not any(_units(source, keys, "energy", given))
    )


def _units(
    source: Source, keys: Mapping[str, str], role: str, given: Mapping[str, TargetConfig]
) -> list[str | None]:
    """Return each row's unit. A setting replaces a declared unit that is unknown, or is ASE's."""
    usual, stated = _USUAL_UNITS[role][0], given[role].unit if role in given else None
    declared = declared_units(source, keys[role], SPELLINGS[role])
    units = [
        unit if unit and conversion(unit, usual) not in (None, 1) else stated or unit
        for unit in declared
    ]
    if role == "energy" or "energy" not in keys or all(units):
        return units
    if role == "virial":
        energies = _units(source, keys, "energy", given)
        return [unit or energy for unit, energy in zip(units, energies, strict=True)]
    energies = declared_units(source, keys["energy"], SPELLINGS["energy"])
    for row, entry in enumerate(source.entries):
        if units[row] or not entry.material or is_missing(source.table.columns[keys[role]][row]):
            continue
        scales = *length_scales(entry.material.properties), conversion(energies[row] or "eV", "eV")
        if set(scales) - {1, None} and (role == "forces" or entry.material.sites.volume < np.inf):
            raise GnnzooError(
                f"{source.table.source}: its energies or lengths are declared in other units than "
                f"eV and A, and {keys[role]!r} has no declared unit; state it with "
                f"the setting targets.{role}.unit=UNIT"
            )
    return units


def _stress_of(virial: Any, source: Source, row: int) -> Any:
    material = source.entries[row].material
    with suppress(GnnzooError):
        if material and (values := vector_label("stress", virial, material)) is not None:
            return -values / material.sites.volume
    return virial


def _frames(source: Source, cells: Mapping[str, list[Any]], origins: list[str]) -> list[Frame]:
    """Return the sound rows as frames. A large set gives its first 3,000 and 3,000 others."""
    count, frames = len(source.entries), []
    for row in sorted({*range(min(count, 3000)), *range(0, count, count // 3000 + 1)}):
        if (material := source.entries[row].material) is None:
            continue
        energy, forces, stress = (
            cells[role][row] if role in cells else None for role in POTENTIAL_TARGETS
        )
        with suppress(GnnzooError):
            forces = vector_label("forces", forces, material)
            stress = vector_label("stress", stress, material)
            frames.append(
                Frame(
                    material.sites,
                    energy if isinstance(energy, float) else np.nan,
                    np.full((len(material.sites), 3), np.nan) if forces is None else forces,
                    np.full((3, 3), np.nan) if stress is None else stress[FROM_VOIGT],
                    origins[row],
                )
            )
    return frames


def _check(
    source: Source,
    frames: list[Frame],
    keys: Mapping[str, str],
    given: Mapping[str, TargetConfig],
) -> None:
    unchecked = {target_of(role) for role, options in given.items() if options.check is False}
    needed = needed_factors(frames)
    factors = {role: x for role, x in needed.items() if target_of(role) not in unchecked}
    faults = [_disagreement(role, factors, keys, given) for role in factors]
    suspects = [target_of(role) for role in factors]
    if not faults and "forces" not in unchecked and (force := impossible_force(frames)):
        suspects.append("forces")
        faults.append(
            f"the typical force on an atom is {force:.3g} eV/A, far more than bonds give. State "
            "the units, as with the settings targets.energy.unit=kcal/mol and "
            "targets.forces.unit=kcal/mol/A"
        )
    if not faults and "stress" not in unchecked and (stress := impossible_stress(frames)):
        suspects.append("stress")
        faults.append(
            f"no material bears a stress of {stress:.3g} eV/A^3, which is "
            f"{stress * (conversion('eV/A^3', 'GPa') or 1):,.0f} GPa. State its unit and sign; "
            "VASP's are the settings targets.stress.unit=kbar and targets.stress.sign=-1"
        )
    if faults:
        escape = " and ".join(f"targets.{name}.check=false" for name in dict.fromkeys(suspects))
        raise GnnzooError(
            f"{source.table.source}: {'. Also, '.join(faults)}. If the labels are right as they "
            f"are, set {escape}"
        )


def _disagreement(
    role: str,
    factors: Mapping[str, float],
    keys: Mapping[str, str],
    given: Mapping[str, TargetConfig],
) -> str:
    """Return what is wrong with a label that needs `factors[role]`, and how to mend it."""
    factor, name = factors[role], target_of(role)
    wrong_sign, wrong_size = factor < 0, abs(np.log(abs(factor))) > 0.3
    what = " and ".join(word for word, so in (("sign", wrong_sign), ("size", wrong_size)) if so)
    text = (
        f"{keys[role]!r} and the energies disagree in {what}: it would have to be multiplied by "
        f"about {factor:.2g} to be their derivative"
    )
    text += f" ({_SIGNS[role]})" if wrong_sign else ""
    if role not in given:
        return f"{text}. Correct it in the file, since the settings are those of the other key"
    options = [f"targets.{name}.sign={-(given[role].sign or 1)}"] if wrong_sign else []
    likely = _likely_unit(role, abs(factor), given)
    if likely == "eV/Bohr" and not given["energy"].unit:
        # The ratio fits any energy unit over Bohr, and programs that use Bohr do not use eV.
        options += ["targets.energy.unit=Hartree", "targets.forces.unit=Hartree/Bohr"]
        return f"{text}. To state its convention, set {' and '.join(options)}, or the same with Ry"
    if wrong_size:
        options.append(f"targets.{name}.unit={likely or 'UNIT'}")
    text += f". To state its convention, set {' and '.join(options)}"
    if wrong_size and (unit := _likely_unit("energy", 1 / abs(factor), given)):
        text += f", unless it is the energy that needs targets.energy.unit={unit}"
    elif wrong_size and abs(factor) < 1:
        text += ", unless the energy is given per atom, which is targets.energy.unit=eV/atom"
    return text


def _likely_unit(role: str, factor: float, given: Mapping[str, TargetConfig]) -> str | None:
    """Return the usual unit that is about `factor` times the one that was assumed."""
    assumed = (given[role].unit if role in given else None) or _USUAL_UNITS[role][0]
    misses = {
        unit: abs(np.log((conversion(unit, assumed) or np.inf) / factor))
        for unit in _USUAL_UNITS[role]
    }
    best = min(misses, key=misses.__getitem__)
    return best if misses[best] < (0.7 if role == "stress" else 0.25) else None
