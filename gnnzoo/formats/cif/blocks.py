"""From the text of a CIF to the items that describe each structure in it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress, pairwise

from gemmi import cif

from gnnzoo.errors import StructureError

# By tag, in lower case and with dots as underscores; a value outside a loop is a list of one.
Items = dict[str, list[str]]

_WANTED = re.compile(
    r"_(cell|symmetry|space_group|chemical_formula[._]sum|atom_site[._](?!aniso|moment))", re.I
)
_STRUCTURE = re.compile(r"\n[ \t]*_(cell[._]length|atom_site[._]|symmetry|space_group)", re.I)
# Text fields are matched too, since one may quote a whole file with its own data_ line.
_BLOCK_OR_TEXT = re.compile(r"\n(?:;|[ \t]*data_)", re.I)
_TEXT_FIELD = re.compile(r"\n;(.*?)\n;", re.S)
# A loop of sites whose first row has a number. A placeholder row holds only question marks.
_SITE_ROW = re.compile(
    r"_atom_site[._](?:fract|cartn)_x(?:\s++(?:_\S++|#.*+))*+\s++[^_\n]*\d", re.I
)
_FORMULA = re.compile(r"_chemical_formula[._]sum\s+['\"]?([A-Z(][^'\"\n]*)", re.I)
_ITEM_START = re.compile(r"^[ \t]*(?:loop_(?:\s+(?:#.*|(_\S+)))*|(_\S+))", re.I | re.M)


def structure_blocks(text: str) -> tuple[list[str], tuple[str, ...]]:
    """Return the text of each block that is meant to hold a structure, and a note on any others.

    Beside a structure, a block that has a cell but no atoms only describes that structure. But
    one that names another compound, or ends the file without a whole cell, has lost its atoms.
    """
    blocks = list(_blocks_with_cell_or_sites(text))
    if len(blocks) < 2:
        return blocks, ()
    has_sites = [bool(_SITE_ROW.search(block)) for block in blocks]
    if all(has_sites) or not any(has_sites):
        return blocks, ()
    formulas = {_formula(block) for block in compress(blocks, has_sites)} | {""}
    kept = [has or _formula(b) not in formulas for b, has in zip(blocks, has_sites, strict=True)]
    kept[-1] |= "angle_gamma" not in blocks[-1].lower() or not text.endswith("\n")
    names = [block.split(None, 1)[0] for block, keep in zip(blocks, kept, strict=True) if not keep]
    note = f"blocks without atoms are left out: {', '.join(names[:5])}"
    return list(compress(blocks, kept)), (note,) if names else ()


def _formula(block: str) -> str:
    return "".join(match[1].split()) if (match := _FORMULA.search(block)) else ""


def _blocks_with_cell_or_sites(text: str) -> Iterator[str]:
    text = "\n" + text
    starts, in_text = [], False
    for match in _BLOCK_OR_TEXT.finditer(text):
        if match[0] == "\n;":
            in_text = not in_text
        elif not in_text:
            starts.append(match.start())
    if not starts:
        text, starts = "\ndata_unnamed" + text, [0]
    for start, end in pairwise([*starts, len(text)]):
        if _STRUCTURE.search(text, start, end):
            yield text[start:end]


def parse_block(text: str) -> Items:
    """Return the items of one block that describe its cell, symmetry, formula and sites."""
    try:
        document = cif.read_string(text, check_level=0)
    except (ValueError, RuntimeError):
        # Titles and author lists often break the syntax, and say nothing about the structure.
        try:
            document = cif.read_string(_wanted_part(text), check_level=0)
        except (ValueError, RuntimeError) as error:
            cause = re.sub(r"^\w+:[\d:()]*( in \S+:)?\s*", "", str(error))
            raise StructureError(f"the CIF is cut short or malformed ({cause})") from None
    if len(document) != 1:
        raise StructureError("the CIF is malformed: each data_ must begin a line")
    items: Items = {}
    for item in document[0]:
        if pair := item.pair:
            if _is_wanted(pair[0]):
                _store(items, pair[0], [pair[1]])
        elif (loop := item.loop) is not None and any(map(_is_wanted, tags := loop.tags)):
            values = loop.values
            for column, tag in enumerate(tags):
                _store(items, tag, values[column :: len(tags)])
    return items


def first_text(items: Items, *tags: str) -> str:
    """Return the value, without quotes, of the first of `tags` that has one, or else ''."""
    for tag in tags:
        if (values := items.get(tag)) and (text := cif.as_string(values[0]).strip()):
            return "" if text == "?" else text
    return ""


@lru_cache(maxsize=4096)
def _is_wanted(tag: str) -> bool:
    return bool(_WANTED.match(tag))


def _store(items: Items, tag: str, values: list[str]) -> None:
    stored = items.setdefault(tag.lower().replace(".", "_"), values)
    if stored is not values and stored != values:
        raise StructureError(f"the CIF gives {tag} twice in one block, with different values")


def _wanted_part(text: str) -> str:
    """Return a block that holds only the items which describe the structure."""
    text = _TEXT_FIELD.sub(lambda field: "\n;" + " ".join(field[1].split()) + "\n;", text)
    starts = list(_ITEM_START.finditer(text))
    ends = [start.start() for start in starts[1:]] + [len(text)]
    return "data_wanted\n" + "".join(
        text[start.start() : end]
        for start, end in zip(starts, ends, strict=False)
        if _WANTED.match(start[1] or start[2] or "")
    )
