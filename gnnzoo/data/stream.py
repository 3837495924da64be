"""Any number of input files as a stream of small, ready chunks of graphs."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from gnnzoo.data.champs.atom_table import is_atom_table, molecules_of
from gnnzoo.data.champs.pair_table import is_pair_table
from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.data.pairs import with_pairs
from gnnzoo.data.sources.linking import FileLink, link_rows, read_links
from gnnzoo.data.sources.reading import Linker, read_source
from gnnzoo.errors import GnnzooError
from gnnzoo.formats.json_table import is_json_table
from gnnzoo.formats.paths import find_structure_files, read_entries
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.parallel import map_in_order
from gnnzoo.structures.disorder import orderings
from gnnzoo.structures.material import Entry
from gnnzoo.tables.reading import is_table_file, read_table
from gnnzoo.tables.table import Table

Input = Path | FileLink | Entry
Change = Callable[[Entry], Entry]
CHUNK_ITEMS = 256
CHUNK_BYTES = 500_000  # of files; a larger file may hold any number of frames, so it is streamed
BYTES_PER_ATOM = 50


@dataclass(frozen=True)
class Chunk:
    entries: list[Entry]
    graphs: dict[GraphSpec, GraphedStructures]  # of the entries that have a material
    inputs: int  # how many inputs it finishes


def list_inputs(
    names: Sequence[Path], structures: Path | None = None, id_column: str | None = None
) -> list[Input]:
    """Expand folders and patterns into files, and tables into their rows."""
    if structures and not any(map(is_table_file, names)):
        raise GnnzooError("--structures goes with a table whose rows name them; none was given")
    inputs: list[Input] = []
    for path in names:
        try:
            if is_table_file(path) and path.is_file():
                inputs += table_inputs(read_table(path), path.parent, structures, id_column)
            elif is_json_table(path):
                inputs += read_source(path, id_column=id_column).entries
            else:
                inputs += find_structure_files([path])
        except GnnzooError as error:
            if len(names) == 1:
                raise
            inputs.append(Entry(str(path), None, str(error)))
    return inputs


def table_inputs(
    table: Table, home: Path, structures: Path | None, id_column: str | None
) -> Sequence[Input]:
    if is_atom_table(table):
        return molecules_of(table)
    if is_pair_table(table):
        return Linker(structures, id_column).link("", table, home).entries
    return link_rows(table, home, structures, id_column, ())[1]


def useful_workers(inputs: Sequence[Input], most: int) -> int:
    return min(most, len(inputs) // CHUNK_ITEMS)


def stream_graphs(
    inputs: Sequence[Input], specs: set[GraphSpec], workers: int, pair_types: Sequence[str] = ()
) -> Iterator[Chunk]:
    return map_in_order(partial(_prepare, specs, pair_types), _groups(inputs), workers)


def stream_changed_graphs(
    inputs: Sequence[Input], specs: set[GraphSpec], change: Change, pair_types: Sequence[str] = ()
) -> Iterator[Chunk]:
    """One structure a chunk, in this process: `change` is slow, and may use torch."""
    for given in inputs:
        for entry in _entries(given):
            yield _prepare(specs, pair_types, ([change(entry)], 0))
        yield Chunk([], {}, 1)


def reason_for(error: Exception) -> str:
    """The note of a row whose structure raised `error`."""
    if isinstance(error, GnnzooError):
        return str(error)
    # On the CPU, torch reports a lack of memory as a plain RuntimeError.
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        return "it is too large for the memory that is free"
    return f"it failed with {type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _entries(item: Input) -> Iterable[Entry]:
    return read_entries(item) if isinstance(item, Path) else read_links([item])


def _groups(inputs: Sequence[Input]) -> Iterator[tuple[list[Input], int]]:
    group: list[Input] = []
    size = finished = 0
    for given in inputs:
        given_size = _size(given)
        is_large = isinstance(given, Path) and given_size > CHUNK_BYTES
        for item in read_entries(str(given)) if is_large else [given]:
            if len(group) >= CHUNK_ITEMS or size >= CHUNK_BYTES:
                yield group, finished
                group, size, finished = [], 0, 0
            group.append(item)
            size += _size(item) if is_large else given_size
        finished += 1
    yield group, finished


def _size(item: Input) -> int:
    if isinstance(item, Entry):
        return BYTES_PER_ATOM * len(item.material.sites) if item.material else 0
    path = item if isinstance(item, Path) else Path(item.path)
    try:
        return path.stat().st_size * (10 if path.suffix.lower() == ".gz" else 1)
    except (OSError, ValueError):
        return 0  # reading it will give the reason


def _prepare(specs: set[GraphSpec], types: Sequence[str], group: tuple[list[Input], int]) -> Chunk:
    items, finished = group
    entries = [entry for item in items for entry in _entries(item)]
    try:
        return Chunk(*_graphed(entries, specs, types), finished)
    except Exception:  # whatever one structure does, the others still get their graphs
        entries = [_tried_alone(entry, specs, types) for entry in entries]
        return Chunk(*_graphed(entries, specs, types), finished)


def _graphed(
    entries: list[Entry], specs: set[GraphSpec], types: Sequence[str]
) -> tuple[list[Entry], dict[GraphSpec, GraphedStructures]]:
    if types:
        entries = [
            replace(e, material=e.material and with_pairs(e.material, types)) for e in entries
        ]
    materials = [entry.material for entry in entries if entry.material]
    ordered = [orderings(material) for material in materials]
    build = partial(GraphedStructures.build, materials, ordered, pair_types=types)
    return entries, {spec: build(spec) for spec in specs if materials}


def _tried_alone(entry: Entry, specs: set[GraphSpec], types: Sequence[str]) -> Entry:
    try:
        _graphed([entry], specs, types)
    except Exception as error:
        return replace(entry, material=None, problem=reason_for(error))
    return entry
