"""The model that a run starts from."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from gnnzoo.predictor.model_file import MODEL_FILE
from gnnzoo.predictor.predictor import Predictor, load


@dataclass(frozen=True)
class Parent:
    path: Path
    model: Predictor

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None) -> "Parent | None":
        return None if path is None else cls(Path(path), load(path))

    @property
    def name(self) -> str:
        path = self.path.resolve()
        return path.parent.name if path.name == MODEL_FILE else path.stem

    @property
    def sha256(self) -> str:
        tensors = self.model.state_dict().values()
        return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
