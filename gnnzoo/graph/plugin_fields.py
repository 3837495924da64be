"""Fields that a plug-in adds to graphs, such as a magnetic moment for each atom.

A field's transform reads its values from a `Material`. They then travel with the geometry, so
that orderings, folding and the cache all take them into account.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np

from gnnzoo.errors import GnnzooError, StructureError
from gnnzoo.graph.fields import BUILT_IN_FIELDS, FIELDS, Field
from gnnzoo.structures.geometry import Geometry
from gnnzoo.structures.material import Material

Transform = TypeVar("Transform", bound=Callable[[Material], Any])
_ITEMS = {"atom": "atom", "structure": "graph"}
_DTYPES = {float: np.float32, int: np.int64}


class PluginField(NamedTuple):
    """What `register_field` was told about one field."""

    transform: Callable[[Material], Any]
    level: str
    shape: tuple[int, ...]
    dtype: type


_registry: dict[str, PluginField] = {}


def register_field(
    name: str,
    *,
    level: Literal["atom", "structure"] = "atom",
    shape: Sequence[int] = (),
    dtype: type = float,
) -> Callable[[Transform], Transform]:
    """Return a decorator that registers a function as the transform that fills a new field.

    The function takes a `Material` and returns the field's values: one for each of its sites, or
    one for the whole structure. It runs in training and in prediction, for every graph whose
    `GraphSpec.fields` names the field. Encoders then read it as `graph.<name>`.

    Args:
        name: The field's name, which must be a Python identifier.
        level: "atom" for a tensor [atoms, *shape], or "structure" for [structures, *shape].
            Atoms fold together only if their values are equal.
        shape: The shape of one value. The default is a single number.
        dtype: `float` for float32, or `int` for int64, as an embedding needs.

    Returns:
        The decorator, which returns the function as it is.
    """
    if not isinstance(name, str) or not name.isidentifier() or name.startswith("_"):
        raise GnnzooError('register_field needs a name, as in @register_field("moment")')
    if name in BUILT_IN_FIELDS or name in ("origin", "ptr") or name.endswith("_counts"):
        raise GnnzooError(f"the field name {name!r} is taken by gnnzoo")
    if level not in _ITEMS or dtype not in _DTYPES:
        raise GnnzooError(f"field {name!r}: level is 'atom' or 'structure', and dtype float or int")

    def enrol(transform: Transform) -> Transform:
        # The same module may register again, as when a notebook's cell is rerun.
        owner = _registry[name].transform.__module__ if name in _registry else None
        if owner not in (None, transform.__module__):
            raise GnnzooError(f"the field name {name!r} is taken by {owner}")
        _registry[name] = PluginField(transform, level, tuple(shape), _DTYPES[dtype])
        FIELDS[name] = Field(_ITEMS[level])
        return transform

    return enrol


def get_field(name: str) -> PluginField:
    """Return a registered field, or raise an error that says how to register it."""
    if name not in _registry:
        raise GnnzooError(
            f"the graph needs the field {name!r}, which is not registered; load the plug-in that "
            "defines it, with --plugin FILE.py or gnnzoo.load_plugin"
        )
    return _registry[name]


@dataclass(frozen=True, eq=False, slots=True, kw_only=True)
class GeometryWithFields(Geometry):
    """A geometry with the values of its plug-in fields."""

    atom_fields: Mapping[str, np.ndarray]  # each [atoms, ...]
    structure_fields: Mapping[str, np.ndarray]  # each [1, ...]

    def to_bytes(self) -> bytes:
        """Return everything that a graph depends on, for hashing."""
        parts = [Geometry.to_bytes(self)]
        for item, fields in (("atom", self.atom_fields), ("graph", self.structure_fields)):
            for values in fields.values():
                parts += [f"{item} {values.dtype} {values.shape}".encode(), values.tobytes()]
        return b"".join(parts)


def read_fields(material: Material, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Run the named fields' transforms, and return their values: [sites, ...] or [1, ...].

    Raises:
        StructureError: If the material lacks the data for a field.
    """
    found = {}
    for name in names:
        field = get_field(name)
        try:
            found[name] = _checked_values(field, material)
        except Exception as error:
            cause = _cause(error, material)
            message = f"its graph needs the field {name!r}, and {cause}"
            raise StructureError(message, material.formula) from error
    return found


def with_fields(
    geometry: Geometry, values: Mapping[str, np.ndarray], sites: np.ndarray
) -> Geometry:
    """Return the geometry with the `values` of `read_fields`. `sites` has each atom's site."""
    if not values:
        return geometry
    of_atoms = {name: x[sites] for name, x in values.items() if get_field(name).level == "atom"}
    return GeometryWithFields(
        geometry.numbers,
        geometry.positions,
        geometry.cell,
        geometry.periodic,
        atom_fields=of_atoms,
        structure_fields={name: x for name, x in values.items() if name not in of_atoms},
    )


def with_made_up_fields(geometry: Geometry, names: Sequence[str]) -> Geometry:
    """Return the geometry with stand-in values for the named fields, for trial runs and checks.

    They depend only on the element, so they keep every symmetry of the geometry. Floats lie
    between 0.25 and 1, and integers are 0 or 1.
    """
    values = {}
    for name in names:
        field = get_field(name)
        seeds = geometry.numbers if field.level == "atom" else geometry.numbers.max(keepdims=True)
        steps = np.add.outer(seeds, np.arange(np.prod(field.shape, dtype=int)))
        made_up = steps % 2 if field.dtype is np.int64 else (2 + steps % 7) / 8
        values[name] = made_up.reshape(-1, *field.shape).astype(field.dtype)
    return with_fields(geometry, values, np.arange(len(geometry)))


def joined_fields(
    geometries: Sequence[Geometry],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the fields of all atoms of these geometries, and those of the structures."""
    filled = [geometry for geometry in geometries if isinstance(geometry, GeometryWithFields)]
    assert len(filled) == len(geometries), "`make_graphs` fills the fields of a spec"
    of_atoms, of_structures = (
        {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        for parts in ([x.atom_fields for x in filled], [x.structure_fields for x in filled])
    )
    return of_atoms, of_structures


def _checked_values(field: PluginField, material: Material) -> np.ndarray:
    returned = field.transform(material)
    if returned is None:
        raise GnnzooError("the structure has no value for it")
    values = np.asarray(returned, dtype=np.float64)
    shape = (len(material.sites), *field.shape) if field.level == "atom" else field.shape
    if values.shape != shape:
        raise GnnzooError(f"its values have the shape {list(values.shape)}, not {list(shape)}")
    if not (np.abs(values) < np.finfo(np.float32).max).all():
        raise GnnzooError("a value of it is missing or infinite")
    if field.dtype is np.int64 and (values != values.round()).any():
        raise GnnzooError("a value of it is not a whole number")
    return values.astype(field.dtype).reshape(-1, *field.shape)


def _cause(error: Exception, material: Material) -> str:
    if isinstance(error, GnnzooError):
        return str(error)
    if isinstance(error, KeyError):
        of_sites, of_whole = (
            ", ".join(map(str, names)) or "none"
            for names in (material.site_properties, material.properties)
        )
        held = f"its site_properties are: {of_sites}; its properties are: {of_whole}"
        return f"the structure has no property {error} where it was sought ({held})"
    return f"its transform failed: {type(error).__name__}: {error}"
