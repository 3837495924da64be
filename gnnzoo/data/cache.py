"""The graph cache: packed graphs in files, written and read without holding them all in memory.

A file's name is the hash of all that went into it, so it cannot be stale.
"""

import hashlib
import json
import mmap
import shutil
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

import numpy as np
from filelock import FileLock

from gnnzoo.files import cache_folder, replacing
from gnnzoo.graph.building import build_chunks
from gnnzoo.graph.fields import Packed, item_axis, join
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import log
from gnnzoo.structures.geometry import Geometry

RESIDENT_BYTES = 200_000_000  # a file up to this size may stay in memory once it is read
_BLOCK_BYTES = 1 << 20
_DTYPES = {"I64": "<i8", "I32": "<i4", "I8": "|i1", "F32": "<f4", "F16": "<f2"}
_DTYPE_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


class DamagedFileError(Exception):
    """The file is not as `write_graphs` left it."""


class _Spool:
    """One field, growing in temporary files: one file for each row of an index [rows, items]."""

    def __init__(self, first: np.ndarray, axis: int, folder: Path, stack: ExitStack) -> None:
        self.dtype, self.shape, self.axis = first.dtype, list(first.shape), axis
        self.shape[axis] = 0
        rows = range(len(first) if axis else 1)
        self.files = [stack.enter_context(TemporaryFile(dir=folder)) for _ in rows]  # noqa: SIM115

    def append(self, values: np.ndarray) -> None:
        self.shape[self.axis] += values.shape[self.axis]
        for file, row in zip(self.files, values if self.axis else [values], strict=True):
            file.write(row.astype(self.dtype, casting="safe", copy=False).tobytes())


def write_graphs(path: Path, chunks: Iterable[Packed]) -> None:
    """Write the chunks end to end, as one set of packed graphs."""
    with ExitStack() as stack:
        spools: dict[str, _Spool] = {}
        for chunk in chunks:
            for name, values in chunk.items():
                if name not in spools:
                    spools[name] = _Spool(values, item_axis(name), path.parent, stack)
                spools[name].append(values)
        # With the widest types first, every array is aligned.
        spools = dict(sorted(spools.items(), key=lambda item: -item[1].dtype.itemsize))
        with replacing(path) as temporary, temporary.open("wb") as out:
            header = _header(spools)
            out.write(len(header).to_bytes(8, "little") + header)
            for file in (file for spool in spools.values() for file in spool.files):
                file.seek(0)
                shutil.copyfileobj(file, out, _BLOCK_BYTES)
                file.close()


def open_graphs(path: Path, verify: bool = True) -> Packed:
    """Return the file's arrays, mapped into memory. Raises `DamagedFileError`."""
    with path.open("rb") as file:
        try:
            # Copy-on-write, since torch refuses arrays that are read-only.
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
            data_start = 8 + int.from_bytes(mapped[:8], "little")
            entries = json.loads(mapped[8:data_start])
            checksums = entries.pop("__metadata__")
            graphs = {}
            for name, entry in entries.items():
                start, end = (data_start + offset for offset in entry["data_offsets"])
                if verify and str(_checksum(file, start, end, _seed(entry))) != checksums[name]:
                    raise DamagedFileError(path)
                graphs[name] = np.ndarray(entry["shape"], _DTYPES[entry["dtype"]], mapped, start)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise DamagedFileError(path) from None
    return graphs


def release_pages(array: np.ndarray) -> None:
    """Give back the memory that reading `array` took, if it is mapped from a large file."""
    mapped = array.base
    is_large_file = isinstance(mapped, mmap.mmap) and len(mapped) > RESIDENT_BYTES
    if is_large_file and hasattr(mmap, "MADV_DONTNEED"):  # Windows trims mapped pages by itself
        mapped.madvise(mmap.MADV_DONTNEED)  # type: ignore[union-attr]


def _header(spools: dict[str, _Spool]) -> bytes:
    entries, checksums, start = {}, {}, 0
    for name, spool in spools.items():
        sizes = [file.tell() for file in spool.files]
        entries[name] = {
            "dtype": _DTYPE_NAMES[spool.dtype.str],
            "shape": spool.shape,
            "data_offsets": [start, start + sum(sizes)],
        }
        checksum = _seed(entries[name])
        for file, size in zip(spool.files, sizes, strict=True):
            checksum = _checksum(file, 0, size, checksum)
        checksums[name], start = str(checksum), start + sum(sizes)
    text = json.dumps({"__metadata__": checksums, **entries}).encode()
    return text + b" " * (-len(text) % 8)


def _seed(entry: dict[str, Any]) -> int:
    """Return the start of an array's checksum, so that it covers the type and shape too."""
    return zlib.crc32(json.dumps(entry).encode())


def _checksum(file: IO[bytes], start: int, end: int, checksum: int) -> int:
    """Continue a CRC-32 over a range of the file."""
    file.seek(start)
    for place in range(start, end, _BLOCK_BYTES):
        checksum = zlib.crc32(file.read(min(_BLOCK_BYTES, end - place)), checksum)
    return checksum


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
