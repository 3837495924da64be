"""What the user asks for, checked and in one spelling, so that two requests can be compared."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

from gnnzoo.errors import GnnzooError, option

_GNOME_BATCH = "gnome_r2scan_statics"
_ID = re.compile(r"([a-z]+)-(?:([0-9]+)|([a-z]{8}))")
_NAME = re.compile(r"[a-z]\w*(\.\w+)*", re.IGNORECASE | re.ASCII)
_RESERVED_FILTERS = {
    "material_ids": f"use {option('ids', '--id')}",
    "batch_id_not_eq": f"use {option('include_gnome')}",
    "id_format": "ids are always saved as numbers",
}


@dataclass(frozen=True)
class Request:
    """The arguments of `fetch_mp` that decide what is downloaded."""

    fields: list[str]
    filters: dict[str, str]
    ids: list[str] | None
    sample: int | None
    seed: int | None
    include_gnome: bool

    def query(self) -> dict[str, str]:
        """Return the API's parameters that say which rows are wanted."""
        gnome = {} if self.include_gnome else {"batch_id_not_eq": _GNOME_BATCH}
        return {"deprecated": "false", **gnome, **self.filters}


def checked_request(
    fields: Sequence[str],
    filters: Mapping[str, str],
    ids: Sequence[str] | None,
    sample: int | None,
    seed: int,
    include_gnome: bool,
) -> Request:
    """Return the request that these arguments of `fetch_mp` make, or raise a GnnzooError."""
    if sample is not None and ids is not None:
        raise GnnzooError("give either ids or a sample size, not both")
    if sample is not None and sample < 1:
        raise GnnzooError(f"the sample size must be at least 1, not {sample}")
    return Request(
        fields=_checked_fields(fields),
        filters=_checked_filters(filters),
        ids=None if ids is None else _checked_ids(ids),
        sample=sample,
        seed=None if sample is None else seed,
        include_gnome=include_gnome,
    )


def numeric_id(material_id: str) -> str:
    """Return `mp-149` for `mp-aaaaaaft`, its spelling in base 26. Other ids stay as they are."""
    parts = _ID.fullmatch(material_id)
    if not parts or not parts[3]:
        return material_id
    number = reduce(lambda total, letter: 26 * total + ord(letter) - ord("a"), parts[3], 0)
    return f"{parts[1]}-{number}"


def _checked_fields(fields: Sequence[str]) -> list[str]:
    names = dict.fromkeys(_items(fields))
    for name in names:
        if not _NAME.fullmatch(name):
            raise GnnzooError(f"{name!r} is not a field's name, such as band_gap")
    return [name for name in names if name not in ("material_id", "structure")]


def _checked_filters(filters: Mapping[str, str]) -> dict[str, str]:
    checked = {key.strip(): str(value).strip() for key, value in filters.items()}
    for key, value in checked.items():
        if key in _RESERVED_FILTERS:
            raise GnnzooError(f"{key} cannot be a filter: {_RESERVED_FILTERS[key]}")
        if not _NAME.fullmatch(key) or not value:
            raise GnnzooError(f"'{key}={value}' is not a filter, such as band_gap_min=0.5")
    return checked


def _checked_ids(ids: Sequence[str]) -> list[str]:
    spellings = [material_id.lower() for material_id in _items(ids)]
    if not spellings:
        raise GnnzooError("the list of ids is empty")
    malformed = [repr(material_id) for material_id in spellings if not _ID.fullmatch(material_id)]
    if malformed:
        raise GnnzooError(f"not an id such as mp-149: {_abridged(malformed)}")
    return list({numeric_id(material_id): material_id for material_id in spellings}.values())


def _items(given: Sequence[str]) -> list[str]:
    """Return the single names in a list or a string, split at commas and spaces."""
    text = given if isinstance(given, str) else ",".join(map(str, given))
    return text.replace(",", " ").split()


def _abridged(items: Sequence[str], most: int = 10) -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest
