"""The graph cache. A file's name is the hash of all that went into it, so it cannot be stale."""

import hashlib
from collections.abc import Sequence

from filelock import FileLock
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from gnnzoo.files import cache_folder, replacing
from gnnzoo.graph.building import build_graphs
from gnnzoo.graph.fields import Packed
from gnnzoo.graph.geometry import Geometry
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.progress import log

CACHE_FORMAT = 1  # raise it with any change to the graphs that a spec builds


def cached_graphs(geometries: Sequence[Geometry], spec: GraphSpec, workers: int = 1) -> Packed:
    digest = hashlib.sha256(f"{CACHE_FORMAT} {spec.key}".encode())
    for geometry in geometries:
        digest.update(geometry.to_bytes())
    path = cache_folder("graphs") / f"{digest.hexdigest()}.safetensors"
    path.parent.mkdir(parents=True, exist_ok=True)
    # The lock only saves work: a second run waits for the first one's graphs.
    with FileLock(path.with_suffix(".lock")):
        if path.exists():
            try:
                return load_file(path)
            except SafetensorError:
                log.warning("Rebuilding the damaged cache file %s", path)
        graphs = build_graphs(geometries, spec, workers)
        with replacing(path) as temporary:
            save_file(graphs, temporary)
        return graphs
