"""`gnnzoo import-cgcnn`: a checkpoint of the original CGCNN as a gnnzoo model file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError, option
from gnnzoo.files import PathLike, WriteGuard, file_sha256, read_json
from gnnzoo.graph.spec import GraphSpec
from gnnzoo.models.arguments import resolve_arguments
from gnnzoo.models.encoder import Readout
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.predictor import Predictor
from gnnzoo.targets.record import Scaling
from gnnzoo.targets.target import Target

_GAUSSIAN_STEP = 0.2  # angstroms between the centres of the original's Gaussians
_WEIGHT_NAMES = {  # the original's, and ours
    r"embedding": r"encoder.embedding",
    r"convs\.(\d+)\.fc_full": r"encoder.convolutions.\1.linear",
    r"convs\.(\d+)\.bn1": r"encoder.convolutions.\1.edge_norm",
    r"convs\.(\d+)\.bn2": r"encoder.convolutions.\1.atom_norm",
    r"conv_to_fc": r"readouts.0.hidden.0",
    r"fc_out": r"readouts.0.output",
}


def import_cgcnn(
    checkpoint: PathLike,
    atom_init: PathLike,
    out: PathLike,
    *,
    target: str | None = None,
    unit: str = "",
    cutoff: float = 8.0,
    neighbors: int = 12,
    overwrite: bool = False,
) -> Predictor:
    """Convert a checkpoint of the original CGCNN into a gnnzoo model file.

    A checkpoint records neither its graph nor its target, so give those that it was trained with.
    The defaults are the original's. No code in the checkpoint is run.

    Args:
        checkpoint: The `.pth.tar` file.
        atom_init: The `atom_init.json` that it was trained with.
        out: The model file to write.
        target: The name of what it predicts. The default is the checkpoint's file name.
        unit: The target's unit, such as `eV/atom`.
        cutoff: The radius of the neighbour search, in angstroms.
        neighbors: The most neighbours of each atom.
        overwrite: Replace `out` even if this function did not write it.

    Returns:
        The model, ready to predict.
    """
    checkpoint, out = Path(checkpoint), Path(out)
    guard = WriteGuard(overwrite, [checkpoint, atom_init])
    guard.check(out, "import-cgcnn")
    stored = _read_checkpoint(checkpoint)
    table, elements = _read_atom_init(Path(atom_init))
    graph = {"cutoff": cutoff, "neighbors": neighbors, "strict_cut": True, "fold": True}
    name = target or checkpoint.name.partition(".")[0].replace("-", "_")
    try:
        weights = {
            _renamed(key): value
            for key, value in stored["state_dict"].items()
            if not key.endswith("num_batches_tracked")
        }
        card = _card(stored, weights, GraphSpec.parse(graph, "graph"), Target(name=name, unit=unit))
        if card.arguments["descriptors"] != table.shape[1]:
            raise GnnzooError(
                f"it takes {card.arguments['descriptors']} features an element, "
                f"but {atom_init} has {table.shape[1]}"
            )
        source = {"imported_from": checkpoint.name, "file_sha256": file_sha256(checkpoint)}
        model = Predictor(card.model_copy(update={"elements": elements, "data": source}))
        model.load_state_dict(weights | {"encoder.embedding.table": table})
    except GnnzooError as error:
        raise GnnzooError(f"{checkpoint}: {error}") from None
    except (KeyError, TypeError, AttributeError, IndexError, ValueError, RuntimeError) as error:
        raise GnnzooError(
            f"{checkpoint}: not laid out as the original CGCNN's ({error!r})"
        ) from None
    with guard.replacing(out, "import-cgcnn") as temporary:
        model.save(temporary)
    return model.eval()


def _read_checkpoint(path: Path) -> Any:
    if not path.is_file():
        raise GnnzooError(f"{path}: no such file")
    # Checkpoints hold their best score as a NumPy number, under NumPy 1's name or NumPy 2's.
    scalar = np.float64(0).__reduce__()[0]
    numbers: list[Any] = [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype]
    numbers += [np.dtypes.Float64DType, np.dtypes.Float32DType]
    try:
        with torch.serialization.safe_globals(numbers):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # torch raises half a dozen kinds for a foreign file
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise GnnzooError(f"{path}: refused, since loading it would run {named[1]}") from None
        raise GnnzooError(f"{path}: cut short, or not a checkpoint of plain tensors") from None


def _read_atom_init(path: Path) -> tuple[Tensor, tuple[str, ...]]:
    """Return the features by atomic number, and the symbols of the elements that have any."""
    try:
        features = {int(number): values for number, values in read_json(path).items()}
        numbers = sorted(number for number in features if 0 < number < len(SYMBOLS))
        known = torch.tensor([features[number] for number in numbers], dtype=torch.float32)
        table = torch.zeros(len(SYMBOLS), known.shape[1])
    except (ValueError, AttributeError, TypeError, IndexError):
        raise GnnzooError(f"{path}: expected JSON with a list for each atomic number") from None
    table[numbers] = known
    return table, tuple(SYMBOLS[number] for number in numbers)


def _renamed(key: str) -> str:
    key = re.sub(r"^fcs\.(\d+)", lambda match: f"readouts.0.hidden.{int(match[1]) + 1}", key)
    for old, new in _WEIGHT_NAMES.items():
        key = re.sub(rf"^{old}\b", new, key)
    return key


def _card(stored: Mapping, weights: Mapping[str, Tensor], graph: GraphSpec, target: Target) -> Card:
    """Return the model's card, with the sizes that its weights show."""

    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, key)) for key in weights)

    width, descriptors = weights["encoder.embedding.weight"].shape
    gaussians = weights["encoder.convolutions.0.linear.weight"].shape[1] - 2 * width
    if abs((radius := (gaussians - 1) * _GAUSSIAN_STEP) - (graph.cutoff or 0)) > 1e-6:
        raise GnnzooError(
            f"its {gaussians} Gaussians, at the original's spacing, mean a radius of {radius:g} A; "
            f"if it was trained so, set {option('cutoff')} to {radius:g}"
        )
    if stored["args"]["task"] == "classification":
        target, scaling = target.model_copy(update={"classes": ("0", "1")}), Scaling()
    else:
        normalizer = stored["normalizer"]
        scaling = Scaling(shift=float(normalizer["mean"]), scale=float(normalizer["std"]))
    arguments = {
        "width": width,
        "depth": count(r"encoder\.convolutions\.\d+\.linear\.weight"),
        "gaussians": gaussians,
        "atom_input": "descriptors",
        "descriptors": descriptors,
    }
    return Card(
        architecture="cgcnn",
        arguments=resolve_arguments("cgcnn", arguments),
        graph=graph,
        readout=Readout(
            width=len(weights["readouts.0.hidden.0.weight"]),
            depth=count(r"readouts\.0\.hidden\.\d+\.weight"),
            activation="softplus",
            activate_input=True,
        ),
        targets=(target,),
        scalings=(scaling,),
        elements=(),
    )
