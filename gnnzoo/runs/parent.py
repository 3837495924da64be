"""The model that a run starts from."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gnnzoo.data.labelled import LabelledData
from gnnzoo.data.splits.learned import seen_labels
from gnnzoo.files import PathLike
from gnnzoo.predictor.locating import MODEL_FILE, is_address
from gnnzoo.predictor.predictor import Predictor, load


@dataclass(frozen=True)
class Parent:
    """A model to fine-tune, and where it came from."""

    source: PathLike  # as the user gave it
    model: Predictor

    @classmethod
    def load(cls, source: PathLike | None) -> "Parent | None":
        """Return the parent at `source`, which is whatever `gnnzoo.load` takes; None for None."""
        return None if source is None else cls(source, load(source))

    @property
    def name(self) -> str:
        """What records call it: the name of its folder or file, or its address."""
        if is_address(self.source):
            return re.sub(r"(?<=//)[^/]*@|[?#].*", "", str(self.source))  # less any secret in it
        path = Path(self.source).resolve()
        return path.parent.name if path.name == MODEL_FILE else path.stem

    @property
    def sha256(self) -> str:
        """A hash of its weights."""
        tensors = self.model.state_dict().values()
        return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()

    def knows_task(self, name: str | None) -> bool:
        """Return whether its card says that it, or an ancestor, learned this Matbench task."""
        # A metal is a material without a gap, so either task gives away the other's labels.
        twins = ({"mp_gap", "mp_is_metal"}, {"expt_gap", "expt_is_metal"})
        alike = next((pair for pair in twins if name in pair), {name})
        return bool(alike & set(self.model.card.matbench_tasks))

    def learned_rows(
        self, data: LabelledData, workers: int = 1, *, relabelled: bool = True
    ) -> np.ndarray:
        """Return whether it, or an ancestor, has learned a label of each row. [rows] of bool

        With `relabelled`, a near-copy counts even where it has a label of its own.
        """
        card = self.model.card
        seen = seen_labels(card.learned, data, workers, relabelled=relabelled)
        learned = np.any(list(seen.values()), axis=0)
        # A file from before format 4 names its data and no rows, so any of them may be learned.
        same_data = not card.learned and card.data.get("sha256") == data.sha256()
        if not learned.any() and (same_data or self.knows_task(data.matbench_task)):
            return np.ones_like(learned)
        return learned
