"""Refuse a dataset whose transforms would make a model learn something else than it predicts.

A training loop gets graphs after their transforms, and after any edit to `dataset.data`. But a
model file holds no transforms, so scaling, calibration and prediction get them as they were built.
"""

import numpy as np
import torch
from torch import Tensor

from gnnzoo.data.base_graph import PlainGraph, checked_batch
from gnnzoo.data.dataset import StructureDataset
from gnnzoo.errors import GnnzooError
from gnnzoo.graph.fields import LABEL_FIELDS
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.trial import encode_for_checks
from gnnzoo.progress import log

PROBED_GRAPHS = 8  # on which the encoder is run, to tell if it reads an added field


def check_edits(dataset: StructureDataset, encoder: Encoder) -> None:
    """Raise if the dataset's labels were edited, or if `encoder` reads a field that was added.

    A change to a built field only gets a warning, as it may be a random augmentation.
    """
    if dataset.is_packed:
        return
    changed: set[str] = set()
    with torch.random.fork_rng(devices=[]):  # a transform may draw random numbers
        for position, index in enumerate(dataset.graph_indices):
            built = dataset.store.batch(np.array([index]))
            edited = _as_plain(dataset, position)
            if any(_differs(built.get(name), edited.get(name)) for name in LABEL_FIELDS.values()):
                raise GnnzooError(
                    "the labels were changed by a transform or through dataset.data, but a model "
                    "takes its scale and intervals from those that the dataset was made with. "
                    "Give StructureDataset the labels that you want predicted; gnnzoo standardises "
                    "them itself, and gnnzoo.Target(log=True) learns their logarithm"
                )
            if _differs(built.get("inputs"), edited.get("inputs")):
                changed.add("inputs")
            changed |= {k for k, x in built.for_encoder().items() if _differs(x, edited.get(k))}
            if position % (len(dataset) // PROBED_GRAPHS + 1) == 0:
                _refuse_added_inputs(encoder, built, edited)
    if changed:
        log.warning(
            "A transform changes %s, but prediction and intervals use the graphs as they were "
            "built. Unless it is only an augmentation, the predictions will be wrong",
            ", ".join(sorted(changed)),
        )


def _as_plain(dataset: StructureDataset, position: int) -> PlainGraph:
    """Return a graph as a loader gets it, as a batch on the CPU."""
    graph = checked_batch(dataset[position], dataset.graph)
    return PlainGraph(graph.items(), origin=graph.origins).to("cpu")


def _refuse_added_inputs(encoder: Encoder, built: PlainGraph, edited: PlainGraph) -> None:
    added = [name for name, x in edited.items() if isinstance(x, Tensor) and name not in built]
    if not added:
        return
    without = PlainGraph({name: x for name, x in edited.items() if name not in added})
    first, second = (vars(encode_for_checks(encoder, graph)) for graph in (edited, without))
    if any(_differs(first[name], second[name], 1e-4) for name in ("atoms", "structure", "edges")):
        raise GnnzooError(
            f"the encoder reads {' or '.join(added)}, which a transform adds. A model file holds "
            "no transforms, so it would predict without that. Compute it in the encoder, or use "
            "gnnzoo.register_field and GraphSpec(fields=...)"
        )


def _differs(first: object, second: object, atol: float = 0) -> bool:
    """Return whether two fields differ by more than float32's rounding, or one is missing."""
    if not (isinstance(first, Tensor) and isinstance(second, Tensor)):
        return isinstance(first, Tensor) or isinstance(second, Tensor)
    if first.shape != second.shape:
        return True
    return not torch.allclose(first.double(), second.double(), 1e-6, atol, equal_nan=True)
