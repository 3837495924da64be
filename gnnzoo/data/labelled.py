"""Structures with their labels, checked and ready to become a dataset."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gnnzoo.data.graphed import distinct_rows, structure_bytes
from gnnzoo.data.inputs import FurtherInput, input_table
from gnnzoo.structures.material import Material
from gnnzoo.targets.target import Target


@dataclass(frozen=True)
class LabelledData:
    """The usable rows of a data set: an id, a structure and each target's label for every row."""

    name: str
    ids: Sequence[str]
    materials: Sequence[Material]
    labels: Mapping[Target, Sequence[Any]]
    parts: Sequence[str] | None = None  # the user's own split: train, validation or test
    matbench_task: str | None = None  # the task whose labels these are
    provenance: Mapping[str, Any] = field(default_factory=dict)
    fields: Sequence[str] = ()  # the plug-in fields that the model reads from the materials
    by_formula: bool = False  # whether a model is to see only the formula of each structure
    inputs: tuple[FurtherInput, ...] = ()  # the further inputs, whose values the materials hold

    @property
    def structure_count(self) -> int:
        """The number of rows, counting those that differ only in a further input as one."""
        return len(distinct_rows(self.materials, self.fields)[0] if self.inputs else self.ids)

    def sha256(self) -> str:
        """Return a hash of the content, which does not depend on where it is stored."""
        if "file_sha256" in self.provenance:  # unlike computed positions, equal on every machine
            return self.provenance["file_sha256"]
        digest = hashlib.sha256(repr((list(self.ids), self.parts)).encode())
        for material in self.materials:
            digest.update(structure_bytes(material, self.fields))
        digest.update(input_table(self.inputs, self.materials).tobytes())
        for target, labels in self.labels.items():
            digest.update(target.model_dump_json(exclude_none=True).encode())
            for values in target.kind.level.chunks(labels):
                digest.update(b"" if values is None else target.kind.encode(values).tobytes())
        return digest.hexdigest()
