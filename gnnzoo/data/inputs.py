"""Further inputs: numbers such as a temperature, and categories such as a functional.

A row's value stands in its material's `properties`. A frame of extended XYZ brings its own, and a
table's column or a value that the user gives for all rows is put there.
"""

import math
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gnnzoo.errors import GnnzooError, StructureError, option, unknown
from gnnzoo.settings import Settings
from gnnzoo.structures.material import Material
from gnnzoo.structures.units import conversion, declared_unit
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.numbers import is_number, read_number
from gnnzoo.tables.table import Table, normalized_name
from gnnzoo.targets.target import Target

InputKind = Literal["number", "category"]
MAX_CATEGORIES = 100
MARGIN = 0.05  # of a number's range in training: how far past each end a model still answers
WIDE_RANGE = 5  # the ratio of its ends from which a model also reads a number's logarithm
INPUT_OPTION = option("inputs", "--input")
_FOR_ALL_ROWS = "--input (in Python inputs=, or further_inputs= for a table of predictions)"
_UNIT = r"°? ?[CF]|℃|[kMGmµn]?(K|Pa|bar|atm|T|eV|V|Hz|m)|(wt|at|mol)?\.? ?%"
_NUMBER_WITH_UNIT = re.compile(rf"[-+]?\d[\d.,]*(e[-+]?\d+)? ?({_UNIT})")


class InputConfig(Settings):
    """The settings `inputs.NAME.*`. What is left unsaid is taken from the data."""

    kind: InputKind | None = None
    unit: str | None = None


class FurtherInput(Settings):
    """One further input of a model, such as a temperature.

    Args:
        name: The name of its column, or of its key in a structure's properties.
        kind: "number" or "category".
        unit: The unit of a number, if the data stated one.
        categories: The categories that the training rows had.
        range: The least and the greatest number of the training rows.
        scale: The numbers that the network sees as -1 and 1. Fine-tuning keeps the parent's.
    """

    name: str
    kind: InputKind = "number"
    unit: str = ""
    categories: tuple[str, ...] = Field(default=(), max_length=MAX_CATEGORIES)
    range: tuple[float, float] = (0.0, 0.0)
    scale: tuple[float, float] = (0.0, 0.0)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if len(set(map(category_code, self.categories))) < len(self.categories):
            raise ValueError(f"two categories of {self.name} have the same hash; rename one")
        return self

    @property
    def description(self) -> str:
        """What the training rows covered, such as "T from 25 to 800 K" or "xc: HSE or PBE"."""
        if self.kind == "category":
            return f"{self.name}: {' or '.join(self.categories)}"
        return f"{self.name} {self._range_text}"

    @property
    def has_logarithm(self) -> bool:
        """Whether a network reads the number's logarithm too, as it spans a wide range."""
        low, high = self.scale
        return 0 < WIDE_RANGE * low <= high

    def value_of(self, material: Material) -> float | str:
        """Return the material's value: a number in this input's unit, or a category.

        Args:
            material: A structure or formula, with the value among its `properties`.

        Raises:
            StructureError: If it has none, or one that cannot be read.
        """
        cell = _stored_value(material, self.name)
        if self._lacks(cell):
            raise StructureError(f"it has no value for the input {self.name}")
        try:
            return self._read(cell, declared_unit(material.properties, self.name))
        except GnnzooError as error:
            raise StructureError(f"{self.name}: {error}") from None

    def why_unusable(self, material: Material) -> str:
        """Return why a trained model can give no number at all for a material, or "".

        Args:
            material: A structure or formula, with the value among its `properties`.
        """
        try:
            value = self.value_of(material)
        except StructureError as error:
            if not self._lacks(_stored_value(material, self.name)):
                return str(error)
            return f"{error}; give it in a column of that name, or with {_FOR_ALL_ROWS}"
        if isinstance(value, str) and value not in self.categories:
            return f"the model never saw this {self.name}: {self._unknown(value)}"
        return ""

    def why_unseen(self, material: Material) -> str:
        """Return why a material's value is outside the model's domain, or "" if it is inside.

        Args:
            material: A structure or formula, with the value among its `properties`.
        """
        if reason := self.why_unusable(material):
            return reason
        value, (low, high) = self.value_of(material), self.range
        if isinstance(value, str):
            return ""
        slack = MARGIN * (high - low) + 1e-6 * abs(high)
        # Over a wide range, a margin that suits the top would reach far below the bottom.
        least = (
            max(low - slack, low * (low / high) ** MARGIN * 0.999999) if low > 0 else low - slack
        )
        if least <= value <= high + slack:
            return ""
        return f"its {self.name} is {value:g}, but the model learned it {self._range_text}"

    def fitted_to(
        self, materials: Sequence[Material], parent: "FurtherInput | None" = None
    ) -> Self:
        """Return this input with the categories or the range of some training rows.

        Args:
            materials: The training rows.
            parent: The same input of a model that is fine-tuned, whose `scale` is kept.
        """
        values = {self.value_of(material) for material in materials}
        if self.kind == "category":
            return self.parse(self.model_dump() | {"categories": sorted(values)}, "inputs")
        ends = float(min(values)), float(max(values))
        keeps_scale = parent and parent.scale[0] < parent.scale[1]
        if parent and parent.has_logarithm and ends[0] <= 0:
            keeps_scale = False
        scale = parent.scale if parent and keeps_scale else ends
        return self.model_copy(update={"range": ends, "scale": scale})

    @property
    def _range_text(self) -> str:
        low, high = self.range
        ends = f"at {low:g}" if low == high else f"from {low:g} to {high:g}"
        return f"{ends} {self.unit}".strip()

    def _lacks(self, cell: Any) -> bool:
        """Return whether a cell has no value. As a dopant or a substrate, "none" is one."""
        is_word = self.kind == "category" and cell_text(cell).lower() == "none"
        return is_missing(cell) and not is_word

    def _unknown(self, category: str) -> GnnzooError:
        return unknown("category", category, self.categories)

    def _read(self, cell: Any, unit: str | None) -> float | str:
        if self.kind == "category":
            if np.ndim(cell):
                raise GnnzooError("the cell holds a list, not one category")
            return _category_text(cell)
        factor = conversion(unit, self.unit) if unit and self.unit else 1.0
        if factor is None:
            raise GnnzooError(f"it is in {unit}, which does not convert to {self.unit}")
        return read_number(cell, ".") * factor


def choose_input(name: str, materials: Sequence[Material], given: InputConfig) -> FurtherInput:
    """Return the input `name`, with the kind and the unit that its values in `materials` show.

    Raises:
        GnnzooError: If no material has a value, or the values are neither numbers nor categories.
    """
    cells = [x for material in materials if not is_missing(x := _stored_value(material, name))]
    if not cells:
        raise GnnzooError(f"no row has a value for the input {name}")
    texts = set(map(_category_text, cells))
    kind = given.kind or ("number" if 2 * sum(map(is_number, cells)) > len(cells) else "category")
    if kind == "category" and not given.kind:
        _refuse_doubtful_categories(name, sorted(texts))
    if kind == "category" and len(texts) > MAX_CATEGORIES:
        raise GnnzooError(
            f"the input {name} has {len(texts):,} different values, such as {min(texts)[:40]!r}; "
            f"it must hold numbers, or at most {MAX_CATEGORIES} categories"
        )
    units = Counter(filter(None, (declared_unit(m.properties, name) for m in materials)))
    return FurtherInput(
        name=name, kind=kind, unit=given.unit or max(units, key=units.__getitem__, default="")
    )


def can_share_graphs(targets: Iterable[Target]) -> bool:
    """Return whether one pass of the encoder can serve all the rows of a structure.

    That holds if every head reads only a structure's pooled features. Those of atoms, curves
    and tensors read more, and a plug-in's may.
    """
    return all(
        type(kind).__module__.startswith("gnnzoo.")
        and not (kind.level.has_many or kind.graph_settings or kind.is_sequence)
        for kind in (target.kind for target in targets)
    )


def input_table(inputs: Sequence[FurtherInput], materials: Sequence[Material]) -> np.ndarray:
    """Return each material's numbers and the codes of its categories: float64 [rows, inputs]."""
    rows = [[each.value_of(material) for each in inputs] for material in materials]
    codes = [[category_code(x) if isinstance(x, str) else x for x in row] for row in rows]
    return np.array(codes, np.float64).reshape(len(materials), len(inputs))


def category_code(category: str) -> int:
    """Return the number that stands for a category in a graph.

    It is a hash, so that datasets and models need not agree on a list. float32 holds it exactly.
    """
    return zlib.crc32(category.encode()) >> 8


def with_values(material: Material, values: Mapping[str, Any]) -> Material:
    """Return the material with `values` among its properties, in place of any it had so named."""
    if not values:
        return material
    # A value that is given anew is not in the unit that the structure's own was in.
    names = [name for name in values if not name.endswith("_unit")]
    values = dict.fromkeys(f"{name}_unit" for name in names) | dict(values)
    replaced = set(map(normalized_name, values))
    kept = {k: x for k, x in material.properties.items() if normalized_name(str(k)) not in replaced}
    return replace(material, properties=kept | values)


def table_values(table: Table, kinds: Mapping[str, InputKind | None]) -> list[dict[str, Any]]:
    """Return for each row its cells of the inputs that the table has, and any stated units.

    Numbers are read here, since only the whole column shows its decimal mark.
    """
    columns: dict[str, Sequence[Any]] = {}
    for name in filter(table.has, kinds):
        column = table.find(name)
        columns[name] = cells = table.columns[column]
        if kinds[name] == "number" or (not kinds[name] and any(map(is_number, cells))):
            numbers = table.numbers(column)[0].tolist()
            columns[name] = [c if math.isnan(x) else x for c, x in zip(cells, numbers, strict=True)]
        beside = next(filter(table.has, (f"{column}_unit", f"{column}_units")), None)
        units = table.text(beside) if beside else [table.units.get(column)] * len(cells)
        columns[f"{name}_unit"] = units
    return [
        {name: cells[row] for name, cells in columns.items()} for row in range(len(table.lines))
    ]


def given_values(given: Mapping[str, Any] | None, inputs: Iterable[FurtherInput]) -> dict[str, Any]:
    """Return what a user gives for some of `inputs`, under each input's own spelling.

    Raises:
        GnnzooError: If a name is not that of an input.
    """
    names = {normalized_name(each.name): each.name for each in inputs}
    if not isinstance(given, Mapping | None):
        raise GnnzooError('give further inputs by name, as in {"T_K": 300}')
    for name in given or {}:
        if not names:
            raise GnnzooError(f"the model takes no further inputs, so {name} would have no effect")
        if normalized_name(name) not in names:
            raise unknown("input", name, names.values())
    return {names[normalized_name(name)]: value for name, value in (given or {}).items()}


def values_for_all(
    given: Mapping[str, Any] | None, inputs: Sequence[FurtherInput]
) -> dict[str, Any]:
    """Return `given_values`, after checking that each is one value that the model can read."""
    values = given_values(given, inputs)
    probe = with_values(Material.from_amounts({1: 1}), values)
    for each in inputs:
        if each.name in values and (reason := each.why_unusable(probe)):
            raise GnnzooError(reason)
    return values


def _category_text(cell: Any) -> str:
    text = cell_text(cell)
    return text.title() if text.lower() in ("true", "false") else text  # Excel writes TRUE


def _refuse_doubtful_categories(name: str, texts: Sequence[str]) -> None:
    """Raise a GnnzooError if the texts seem to be numbers, or two spell one category."""
    advice = f"or if they are different categories, set inputs.{name}.kind=category"
    with_unit = [text for text in texts if _NUMBER_WITH_UNIT.fullmatch(text)]
    if 2 * len(with_unit) > len(texts):
        raise GnnzooError(
            f"the input {name} has cells such as {with_unit[0]!r}. Write plain numbers in one "
            f"unit, {advice}"
        )
    spellings: dict[str, str] = {}
    for text in texts:
        plain = normalized_name(unicodedata.normalize("NFKC", text)).rstrip(".")
        if (first := spellings.setdefault(plain, text)) != text:
            raise GnnzooError(
                f"the input {name} has both {first!r} and {text!r}. Spell them alike, {advice}"
            )


def _stored_value(material: Material, name: str) -> Any:
    """Return the material's property of this name, in any letter case, or None."""
    if name in material.properties:
        return material.properties[name]
    wanted = normalized_name(name)
    found = (x for key, x in material.properties.items() if normalized_name(str(key)) == wanted)
    return next(found, None)
