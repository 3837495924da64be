"""`gnnzoo show`: a picture of one structure's graph, as a model builds and reads it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from gnnzoo.data.graphed import graph_geometries
from gnnzoo.data.store import lone_batch
from gnnzoo.errors import GnnzooError, StructureError, option, prefixed, unknown
from gnnzoo.files import PathLike, WriteGuard
from gnnzoo.formats.objects import one_material
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.arguments import build_encoder
from gnnzoo.models.encoder import Encoder
from gnnzoo.models.registry import architectures, plugin_files
from gnnzoo.models.trial import describe_error, trial_run
from gnnzoo.predictor.domain import unseen_elements
from gnnzoo.predictor.inference import NOT_FINITE
from gnnzoo.predictor.locating import MODEL_FILE, pretrained
from gnnzoo.predictor.predictor import Predictor, load
from gnnzoo.progress import log
from gnnzoo.runs.parent import Parent
from gnnzoo.train.configure import configure
from gnnzoo.workflows.show.cell import CellGraph
from gnnzoo.workflows.show.oversmoothing import (
    Oversmoothing,
    measure_oversmoothing,
    smoothing_figure,
)
from gnnzoo.workflows.show.picture import graph_figure

PICTURE_FORMATS = ("png", "svg", "pdf")
Model = PathLike | Predictor | None


@dataclass(frozen=True)
class Inspection:
    """What `show` draws.

    Attributes:
        title: Names the structure and the model.
        graph: The structure's graph, whole and as the model gets it.
        likeness: The oversmoothing: how alike the atoms' features are after each layer.
    """

    title: str
    graph: CellGraph
    likeness: Oversmoothing

    def graph_figure(self, atoms: Sequence[int] = (), longest: float | None = None) -> Figure:
        """Return the picture of the graph, without the panel of oversmoothing.

        Args:
            atoms: Whose every edge to draw, counted from 0; up to four.
            longest: In the cell, draw every edge up to this length in angstroms.
        """
        return graph_figure(self.graph, self.title, atoms=atoms, longest=longest)

    def smoothing_figure(self) -> Figure:
        """Return the panel of oversmoothing as a figure of its own."""
        return smoothing_figure(self.likeness, self.title)


def show(
    structure: Any,
    model: Model = None,
    *,
    out: PathLike | None = None,
    atoms: Sequence[int] = (),
    longest: float | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    overwrite: bool = False,
) -> Figure:
    """Draw a structure's graph as a model sees it, and the model's oversmoothing.

    Args:
        structure: A pymatgen or ASE object, or a path.
        model: A loaded model, anything that `gnnzoo.load` takes, or an architecture's name for an
            untrained one. By default the default architecture, untrained.
        out: A .png, .svg or .pdf file to save the picture in.
        atoms: Whose every edge to draw, counted from 0; up to four. By default, an atom of each
            of the three largest classes.
        longest: In the cell, draw every edge up to this length in angstroms.
        config: A YAML file of settings, for an untrained model.
        settings: Settings by dotted key, for an untrained model.
        overwrite: Whether to replace an `out` that gnnzoo did not write.

    Returns:
        The picture.
    """
    guard = WriteGuard(overwrite, [structure, model, config, *plugin_files()])
    if out is not None:
        if Path(out).suffix[1:].lower() not in PICTURE_FORMATS:
            raise GnnzooError(f"the picture {out} must be a file that ends in .png, .svg or .pdf")
        guard.check(Path(out), "show")
    found = inspect(structure, model, config=config, settings=settings)
    figure = graph_figure(found.graph, found.title, found.likeness, atoms=atoms, longest=longest)
    if out is not None:
        with guard.replacing(Path(out), "show") as temporary:
            figure.savefig(temporary, format=Path(out).suffix[1:].lower(), dpi=130)
    return figure


def inspect(
    structure: Any,
    model: Model = None,
    *,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Inspection:
    """Return what `show` draws, as numbers and as separate figures.

    Args:
        structure: A pymatgen or ASE object, or a path.
        model: A loaded model, anything that `gnnzoo.load` takes, or an architecture's name for an
            untrained one. By default the default architecture, untrained.
        config: A YAML file of settings, for an untrained model.
        settings: Settings by dotted key, for an untrained model.
    """
    material = one_material(structure)
    if _is_architecture(model):
        name, encoder, spec = _untrained(str(model) if model else None, config, settings)
    elif config or settings:
        raise GnnzooError(
            "a trained model owns its settings, so it takes no "
            f"{option('settings', '--set')} or {option('config')}"
        )
    else:
        trained = model if isinstance(model, Predictor) else load(str(model))
        name, encoder, spec = trained.card.architecture, trained.encoder, trained.card.graph
        if not isinstance(model, Predictor):
            name = f"{_short_name(str(model), trained)} ({name})"
        if reason := unseen_elements(material, trained.card.elements):
            log.warning("Some features mean little: %s", reason)
    if spec.composition:
        raise GnnzooError(f"{name} reads only the formula, so it has no graph of atoms to show")
    is_path = isinstance(structure, str | os.PathLike)
    with prefixed(structure if is_path else material.formula, StructureError):
        first, *others = graph_geometries(material, spec)
        graph = CellGraph.build(first.geometry, spec)
        oversmoothing = _oversmoothing(encoder, graph)
    subject = f"{Path(structure).name}: {material.formula}" if is_path else material.formula
    ordering = f", the first of {1 + len(others)} orderings," if others else ""
    return Inspection(f"{subject}{ordering} as {name} sees it", graph, oversmoothing)


def _is_architecture(model: Model) -> bool:
    if not isinstance(model, str):
        return model is None
    is_saved = Path(model).is_file() or Path(model, MODEL_FILE).exists() or model in pretrained()
    if is_saved or model in architectures():
        return not is_saved
    if re.fullmatch(r"[\w-]+", model) and not Path(model).exists():
        error = unknown("model or architecture", model, [*pretrained(), *architectures()])
        raise GnnzooError(f"no such model file; {error}")
    return False


def _untrained(
    architecture: str | None, config: PathLike | None, settings: Mapping[str, Any] | None
) -> tuple[str, Encoder, GraphSpec]:
    with torch.random.fork_rng(devices=[]):
        resolved = configure(architecture, settings, config=config)
        torch.default_generator.manual_seed(resolved.train.seed)
        encoder = build_encoder(resolved.architecture, resolved.arguments, resolved.graph)
        trial_run(encoder, resolved.graph)  # lazy layers draw their weights now, under the seed
    return f"an untrained {resolved.architecture}", encoder, resolved.graph


def _short_name(source: str, model: Predictor) -> str:
    return source if source in pretrained() else Parent(source, model).name


def _oversmoothing(encoder: Encoder, cell: CellGraph) -> Oversmoothing:
    device = next(encoder.parameters(), torch.empty(0)).device
    graph = lone_batch(cell.packed, cell.spec).for_encoder().to(device)
    try:
        found = measure_oversmoothing(encoder, graph)
    except GnnzooError:
        raise
    except Exception as error:
        raise StructureError(f"{type(encoder).__name__} failed: {describe_error(error)}") from error
    if len(cell.geometry) > 1 and not np.isfinite(found.all_pairs).all():
        raise StructureError(NOT_FINITE)
    return found
