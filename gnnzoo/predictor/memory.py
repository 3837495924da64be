"""Refuse a structure that would not fit in memory: the system may kill a process that tries."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from gnnzoo.data.graphed import GraphedStructures
from gnnzoo.errors import StructureError
from gnnzoo.predictor.network import Network

# At the peak, for each feature of each atom, edge and triplet. Forces keep that for every layer.
BYTES, BYTES_FOR_FORCES = 32, 96
ALWAYS_FITS = 500e6


def check_memory(network: Network, structures: GraphedStructures, graphs: np.ndarray) -> None:
    """Raise a StructureError if the largest of these graphs needs more memory than is free."""
    packed, card = structures.packed, network.card
    kinds = [f"{item}_counts" for item in ("atom", "edge", "triplet")]
    items = int(np.max(sum(packed[kind][graphs] for kind in kinds if kind in packed)))
    sizes = {name: size for name, size in card.arguments.items() if isinstance(size, int)}
    width, layers = sizes.get("width", network.embedding_width), sizes.get("depth", 3)
    per_feature = BYTES_FOR_FORCES * layers if card.graph.differentiable else BYTES
    needed = items * width * per_feature
    # A GPU that runs out raises an error by itself.
    if needed > ALWAYS_FITS and network.device.type == "cpu" and needed > (free := free_memory()):
        raise StructureError(
            f"it is too large: this model needs about {needed / 1e9:.1f} GB for it, and "
            f"{free / 1e9:.1f} GB are free; use a smaller cell, or more memory"
        )


def free_memory() -> int:
    """Return the bytes that this process may still take, within any container's or job's limit."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *(x - used.rss for x in _control_group_limits())]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - used.vms)
    return max(0, min(room))


def _control_group_limits() -> list[int]:
    """Return the memory limits of this process's Linux control groups, of version 1 or 2."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, name = line.split(":", 2)
            file = "memory.limit_in_bytes" if controller else "memory.max"
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # not there, or "max"
                    limits.append(int(Path("/sys/fs/cgroup", controller, folder, file).read_text()))
    return limits
