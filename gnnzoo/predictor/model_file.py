"""The model file: weights in safetensors, with the card as JSON in its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing
from gnnzoo.predictor.card import Card

FORMAT_VERSION = 3  # each version only adds keys, so older files read with their defaults


def write_model_file(path: Path, card: Card, weights: Mapping[str, Tensor]) -> None:
    document = {"format_version": FORMAT_VERSION, **card.model_dump(mode="json")}
    # Cloned, since safetensors refuses the shared storage of tied weights.
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, {"gnnzoo": json.dumps(document)}))


def read_model_file(path: Path) -> tuple[Card, dict[str, Tensor]]:
    if not path.is_file():
        raise GnnzooError("no such model file")
    try:
        with safe_open(path, framework="pt") as file:
            text = (file.metadata() or {}).get("gnnzoo")
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise GnnzooError(f"cut short, or not a safetensors file ({error})") from None
    if text is None:
        raise GnnzooError("a safetensors file, but not a gnnzoo model: it has no card")
    try:
        document = json.loads(text)
        version = int(document.pop("format_version"))
    except (ValueError, KeyError, TypeError, AttributeError):
        raise GnnzooError("its card is damaged") from None
    if version > FORMAT_VERSION:
        raise GnnzooError(
            f"its format is version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads; upgrade gnnzoo"
        )
    return Card.parse(document, "card"), weights
