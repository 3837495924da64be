"""Read any number of inputs as a stream of small chunks of graphs. A bad one costs one row."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from gnnzoo.data.champs import Submission
from gnnzoo.data.entries import entry_of_formula, entry_of_object
from gnnzoo.data.graphed import NEEDS_STRUCTURE, GraphedStructures, make_graphs
from gnnzoo.data.inputs import InputKind, table_values
from gnnzoo.data.sources.inputs import entry_with_values, with_table_values
from gnnzoo.data.sources.linking import FileLink, Link, read_links
from gnnzoo.data.sources.reading import DataOptions, list_table, read_source
from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import PathLike
from gnnzoo.formats.json_table import is_json_table
from gnnzoo.formats.objects import is_formula_text, is_single
from gnnzoo.formats.paths import find_structure_files, read_entries
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.parallel import map_in_order
from gnnzoo.structures.material import Entry, Material
from gnnzoo.tables.cells import cell_text, is_missing
from gnnzoo.tables.reading import is_table_file


class TableRow(NamedTuple):
    """The structure that a table's row names, with the row's values of the further inputs."""

    link: Link
    values: Mapping[str, Any]


class GraphKind(NamedTuple):
    """All that a model's graphs depend on."""

    spec: GraphSpec
    pair_types: tuple[str, ...] = ()


# A file of any number of structures, a file of one, one as it was read, or a table's row.
Input = Path | FileLink | Entry | TableRow
CHUNK_ITEMS = 256
CHUNK_BYTES = 500_000  # of files; a larger file may hold any number of frames, so it is streamed
BYTES_PER_ATOM = 50


@dataclass(frozen=True)
class Chunk:
    """Some consecutive structures, with their graphs."""

    entries: list[Entry]
    graphs: dict[GraphKind, GraphedStructures]  # of the entries that have one, if any does
    problems: dict[GraphKind, dict[int, str]]  # by an entry's place: why its material has none
    finished_inputs: int  # how many inputs end in this chunk, for a progress bar

    def places(self, kind: GraphKind) -> list[int]:
        """Return the places of the entries that have a graph of this kind."""
        failed = self.problems[kind]
        return [k for k, entry in enumerate(self.entries) if entry.material and k not in failed]


def as_list(given: Any) -> list[Any]:
    """Return the items of a collection, or a list of just one path, model, structure or table."""
    return [given] if _is_data_frame(given) or is_single(given) else list(given)


def list_inputs(
    given: Any,
    structures: PathLike | None = None,
    id_column: str | None = None,
    formulas: bool = False,
    further: Mapping[str, InputKind] = {},
) -> tuple[list[Input], Submission | None]:
    """Expand folders and patterns into files, tables into their rows, and objects into entries.

    `given` is one of these or several. `structures` and `id_column` say where a table's structures
    are. With `formulas`, a table without structures and text that names no file give formulas.
    A table's columns of the `further` inputs go into the properties of its rows' materials.
    Returns the inputs, and the form of the answers if `given` is one table that asks for one.
    """
    items = as_list(given)
    is_series = hasattr(given, "iloc") and not _is_data_frame(given)
    labels = given.index if is_series else range(len(items))
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    if structures and not any([*map(is_table_file, paths), *map(_is_data_frame, items)]):
        raise GnnzooError(
            f"{option('structures')} goes with a table whose rows name them; none was given"
        )
    options = DataOptions(Path(structures) if structures else None, id_column, formulas=formulas)
    inputs: list[Input] = []
    submission = None
    for label, item in zip(labels, items, strict=True):
        if isinstance(item, Entry):
            inputs.append(item)
            continue
        if _is_data_frame(item):
            inputs += with_table_values(read_source(item, options, further), further).entries
            continue
        if formulas and (is_formula_text(item) or is_missing(item)):
            name = str(label) if is_series else cell_text(item)
            inputs.append(entry_of_formula(name, item))
            continue
        if not isinstance(item, str | os.PathLike):
            inputs.append(entry_of_object(str(label), item))
            continue
        if is_formula_text(item) and entry_of_formula("", item).material:
            inputs.append(Entry(str(item), None, f"there is no such file; {NEEDS_STRUCTURE}"))
            continue
        path = Path(item)
        try:
            if is_table_file(path) and path.is_file():
                links, submission, table = list_table(path, options, further)
                if further and table:
                    inputs += map(TableRow, links, table_values(table, further))
                else:
                    inputs += links
            elif is_json_table(path):
                source = read_source(path, replace(options, structures=None), further)
                inputs += with_table_values(source, further).entries
            else:
                inputs += find_structure_files([path])
        except GnnzooError as error:
            if len(items) == 1:
                raise
            inputs.append(Entry(str(path), None, str(error)))
    return inputs, submission if len(items) == 1 else None


def read_inputs(inputs: Iterable[Input]) -> list[Entry]:
    """Return an entry for each structure of the inputs, in order."""
    entries: list[Entry] = []
    read_once = cache(lambda link: read_links([link])[0])
    for item in inputs:
        if isinstance(item, TableRow):
            entries.append(entry_with_values(read_once(item.link), item.values))
        else:
            entries += read_entries(item) if isinstance(item, Path) else read_links([item])
    return entries


def useful_workers(inputs: Sequence[Input], most: int) -> int:
    """Return how many processes the inputs can keep busy building graphs, up to `most`."""
    return min(most, len(inputs) // CHUNK_ITEMS)


def stream_graphs(
    inputs: Sequence[Input], kinds: Collection[GraphKind], workers: int, share: bool = False
) -> Iterator[Chunk]:
    """Yield the inputs as chunks, in order. Only a few chunks are held at once.

    With `share`, the equal structures of a chunk get their graphs only once.
    """
    if sys.platform != "linux" and any(kind.spec.fields for kind in kinds):
        workers = 1  # workers are not forked there, so they would not know a plug-in's fields
    return map_in_order(partial(_read_chunk, kinds, share), _groups(inputs), workers)


def graph_chunk(entries: list[Entry], kinds: Collection[GraphKind], share: bool = False) -> Chunk:
    """Return the entries with a graph of each kind, or with the reason that one has none."""
    materials = {place: entry.material for place, entry in enumerate(entries) if entry.material}
    chunk = Chunk(entries, {}, {kind: {} for kind in kinds}, len(entries))
    for kind in kinds:
        problems = chunk.problems[kind]
        if not kind.spec.composition:
            problems |= {k: NEEDS_STRUCTURE for k, each in materials.items() if each.is_formula}
        rest = {place: each for place, each in materials.items() if place not in problems}
        if not rest:
            continue
        try:
            chunk.graphs[kind] = make_graphs(list(rest.values()), *kind, share=share)
        except Exception:  # whatever one structure does, the others still get their graphs
            problems |= {k: why for k, each in rest.items() if (why := _why_no_graph(each, kind))}
            if usable := [each for place, each in rest.items() if place not in problems]:
                chunk.graphs[kind] = make_graphs(usable, *kind)
    return chunk


def reason_for(error: Exception) -> str:
    """Return the note of a row whose structure raised `error`."""
    if isinstance(error, GnnzooError):
        return str(error)
    # On the CPU, torch reports a lack of memory as a plain RuntimeError.
    if isinstance(error, MemoryError) or re.search("out of memory|allocate memory", str(error)):
        return "it is too large for the memory that is free"
    return f"it failed with {type(error).__name__}: {' '.join(str(error).split())[:200]}"


def _is_data_frame(given: Any) -> bool:
    return hasattr(given, "columns") and hasattr(given, "iloc")


def _groups(inputs: Sequence[Input]) -> Iterator[tuple[list[Input], int]]:
    """Yield the items of each chunk, with the number of inputs that end in it."""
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
    """Return roughly how many bytes an input takes as text."""
    if isinstance(item, TableRow):
        item = item.link
    if isinstance(item, Entry):
        return BYTES_PER_ATOM * len(item.material.sites) if item.material else 0
    path = item if isinstance(item, Path) else Path(item.path)
    try:
        return path.stat().st_size * (10 if path.suffix.lower() in (".gz", ".bz2", ".xz") else 1)
    except (OSError, ValueError):
        return 0  # reading it will give the reason


def _read_chunk(kinds: Collection[GraphKind], share: bool, group: tuple[list[Input], int]) -> Chunk:
    items, finished = group
    return replace(graph_chunk(read_inputs(items), kinds, share), finished_inputs=finished)


def _why_no_graph(material: Material, kind: GraphKind) -> str:
    try:
        make_graphs([material], *kind)
    except Exception as error:
        return reason_for(error)
    return ""
