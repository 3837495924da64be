"""The model file: weights in safetensors, with the card and a checksum as JSON in its metadata."""

import base64
import hashlib
import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook

from gnnzoo.errors import GnnzooError
from gnnzoo.files import replacing
from gnnzoo.models.registry import BUILT_IN
from gnnzoo.predictor.card import Card
from gnnzoo.predictor.migrations import migrated_arguments

FORMAT_VERSION = 4  # each version only adds keys, so older files read with their defaults
FIRST_WITH_CHECKSUM = 4
LEARNED = "card.learned.{}"  # a tensor of bytes, which as text would be a third larger
BLOCK_BYTES = 4096  # what a disk or a download loses at a time
DAMAGED = "it is damaged: {}; copy or download it again"
OVERSIZED = "its card describes a far larger network than its weights hold"


def write_model_file(path: Path, card: Card, weights: Mapping[str, Tensor]) -> None:
    """Write a card and its weights, replacing `path` only once the new file is complete."""
    document = {"format_version": FORMAT_VERSION, **card.model_dump(mode="json")}
    # Cloned, since safetensors refuses the shared storage of tied weights.
    tensors = {name: tensor.cpu().contiguous().clone() for name, tensor in weights.items()}
    for index, record in enumerate(document["learned"]):
        packed = bytearray(base64.b64decode(record.pop("packed")))
        tensors[LEARNED.format(index)] = torch.frombuffer(packed, dtype=torch.uint8)
    document["checksum"] = _checksum(document, tensors)
    with replacing(path) as temporary:
        temporary.write_bytes(save(tensors, {"gnnzoo": json.dumps(document)}))


def is_model_file(path: Path) -> bool:
    """Return whether `path` is a safetensors file with a card."""
    try:
        with safe_open(path, framework="pt") as file:
            return "gnnzoo" in (file.metadata() or {})
    except SafetensorError:
        return False


def read_model_file(path: Path) -> tuple[Card, dict[str, Tensor]]:
    """Return the card and the weights of a model file, after checking that it is undamaged."""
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
        version = int(document["format_version"])
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        raise GnnzooError("its card is damaged") from None
    if version > FORMAT_VERSION:
        raise GnnzooError(
            f"its format is version {version}, newer than the {FORMAT_VERSION} that this "
            "release reads; upgrade gnnzoo"
        )
    recorded = document.pop("checksum", None)
    has_checksum = version >= FIRST_WITH_CHECKSUM or recorded is not None
    if has_checksum and recorded != _checksum(document, weights):
        raise GnnzooError(DAMAGED.format("its card and weights do not match their checksum"))
    del document["format_version"]
    with suppress(KeyError, TypeError):  # an older file has them in its card, or has none
        for index, record in enumerate(document["learned"]):
            packed = weights.pop(LEARNED.format(index)).numpy().tobytes()
            record["packed"] = base64.b64encode(packed).decode()
    card = Card.parse(document, "card")
    card = card.model_copy(
        update={"arguments": migrated_arguments(card.architecture, card.arguments)}
    )
    # A plug-in may hold weights that start at zero and are never trained.
    if not has_checksum and card.architecture in BUILT_IN:
        _check_for_holes(weights)
    return card, weights


@contextmanager
def no_larger_than(card: Card, weights: Mapping[str, Tensor]) -> Iterator[None]:
    """Refuse a card whose network, to be built within this block, would dwarf its weights.

    Sizes that no such file could have are refused before the block. Beyond those, torch announces
    each parameter before it fills it, so building stops before the memory is touched.
    """
    stored = sum(tensor.numel() for tensor in weights.values())
    sizes = [card.readout.width, *(max(c.width**2, c.types) for c in card.intervals.values())]
    if card.architecture in BUILT_IN:
        sizes += [value for value in card.arguments.values() if isinstance(value, int)]
    if max(sizes) > stored + 1000:
        raise GnnzooError(OVERSIZED)
    # The room to spare is for a layer that is built and then replaced, and leaves a small
    # mismatch to the message that names the tensor.
    values, tensors, thread = 4 * stored + 10**6, 4 * len(weights) + 100, threading.get_ident()

    def count(module: nn.Module, name: str, parameter: nn.Parameter) -> None:
        nonlocal values, tensors
        if threading.get_ident() == thread and not nn.parameter.is_lazy(parameter):
            values, tensors = values - parameter.numel(), tensors - 1
            if min(values, tensors) < 0:
                raise GnnzooError(OVERSIZED)

    with register_module_parameter_registration_hook(count):
        yield


def _checksum(document: Mapping[str, Any], tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        if tensor.numel():  # an empty one may have no stride to view it by
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _check_for_holes(weights: Mapping[str, Tensor]) -> None:
    """Refuse a file without a checksum if a matrix has a stretch of zeros, unlike any learned."""
    for name, tensor in weights.items():
        if tensor.dim() == 2 and name.endswith(".weight") and "embedding" not in name:
            zeros = bytes(BLOCK_BYTES // 2)  # a lost block may lie across two tensors
            if zeros in tensor.view(torch.uint8).numpy().tobytes():
                raise GnnzooError(DAMAGED.format(f"a stretch of {name} is all zeros"))
