"""The model that a run starts from."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from gnnzoo.files import PathLike
from gnnzoo.predictor.locating import MODEL_FILE, is_address
from gnnzoo.predictor.predictor import Predictor, load


@dataclass(frozen=True)
class Parent:
    source: PathLike  # as the user gave it
    model: Predictor

    @classmethod
    def load(cls, source: PathLike | None) -> "Parent | None":
        return None if source is None else cls(source, load(source))

    @property
    def name(self) -> str:
        if is_address(self.source):
            return re.sub(r"(?<=//)[^/]*@|[?#].*", "", str(self.source))  # less any secret in it
        path = Path(self.source).resolve()
        return path.parent.name if path.name == MODEL_FILE else path.stem

    @property
    def sha256(self) -> str:
        tensors = self.model.state_dict().values()
        return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()
