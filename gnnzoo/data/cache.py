"""The graph cache. A file's name is the hash of all that went into it, so it cannot be stale."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from gnnzoo.data.graph_file import DamagedFileError, open_graphs, write_graphs
from gnnzoo.files import cache_folder
from gnnzoo.graph.building import build_chunks
from gnnzoo.graph.fields import Packed, join
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import log

CACHE_FORMAT = 5  # raise it with any change to the graphs that a spec builds


def cached_graphs(geometries: Sequence[Geometry], spec: GraphSpec, workers: int = 1) -> Packed:
    """Return the graphs of these geometries, which are built only if the cache lacks them."""
    return cached_arrays(spec.key, geometries, lambda: build_chunks(geometries, spec, workers))


def cached_arrays(
    key: str, geometries: Sequence[Geometry], chunks: Callable[[], Iterable[Packed]]
) -> Packed:
    """Return the joined `chunks`, mapped from their file; in memory if that cannot be written.

    `key` names all that they depend on besides the geometries.
    """
    digest = hashlib.sha256(f"{CACHE_FORMAT} {key}".encode())
    for geometry in geometries:
        digest.update(geometry.to_bytes())
    path = cache_folder("graphs") / f"{digest.hexdigest()}.safetensors"
    try:
        with suppress(FileNotFoundError, DamagedFileError):  # reading needs no right to write
            return open_graphs(path)
        return _build_once(path, chunks)
    except OSError as error:
        cause = error.strerror or error
        log.warning("Graphs are kept in memory, as %s cannot be used: %s", path.parent, cause)
        return join(chunks())


def _build_once(path: Path, chunks: Callable[[], Iterable[Packed]]) -> Packed:
    path.parent.mkdir(parents=True, exist_ok=True)
    # The lock only saves work: a second run waits for the first one's graphs.
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            try:
                return open_graphs(path)
            except DamagedFileError:
                log.warning("Rebuilding the damaged cache file %s", path)
        write_graphs(path, chunks())
        return open_graphs(path, verify=False)
