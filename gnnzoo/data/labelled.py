"""Structures with their labels, checked and ready to become a dataset."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gnnzoo.errors import GnnzooError
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target


@dataclass(frozen=True)
class LabelledData:
    name: str
    ids: Sequence[str]
    materials: Sequence[Material]
    labels: Mapping[Target, Sequence[Any]]
    parts: Sequence[str] | None = None  # the user's own split: train, validation or test
    matbench_task: str | None = None  # the task whose labels these are
    provenance: Mapping[str, Any] = field(default_factory=dict)

    def sha256(self) -> str:
        """A hash of the content, which does not depend on where it is stored."""
        if "file_sha256" in self.provenance:  # unlike computed positions, equal on every machine
            return self.provenance["file_sha256"]
        digest = hashlib.sha256(repr((list(self.ids), self.parts)).encode())
        for material in self.materials:
            digest.update(material.sites.to_bytes())
            if material.occupancies is not None:
                digest.update(material.occupancies.tobytes())
            for array in material.pairs or ():
                digest.update(array.tobytes())
        for target, labels in self.labels.items():
            digest.update(target.model_dump_json(exclude_none=True).encode())
            for values in [labels] if target.level == "structure" else labels:
                digest.update(b"" if values is None else target.encode(values).tobytes())
        return digest.hexdigest()


def encoded(target: Target, labels: Sequence[Any], materials: Sequence[Material]) -> Any:
    """Return the labels as numbers: one array, or for atoms and pairs one for each material."""
    if len(labels) != len(materials):
        raise GnnzooError(
            f"{target.name!r} has {len(labels)} labels for {len(materials)} structures"
        )
    if target.level == "structure":
        return target.encode(labels)
    arrays = []
    for row, (values, material) in enumerate(zip(labels, materials, strict=True)):
        count = material.count(target.level)
        arrays.append(target.encode([None] * count if values is None else values))
        if len(arrays[-1]) != count:
            raise GnnzooError(
                f"{target.name!r} has {len(values)} labels for the {count} {target.level}s of "
                f"row {row}"
            )
    return arrays
