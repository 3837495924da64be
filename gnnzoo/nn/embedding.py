"""From atomic numbers to feature vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.elements import BLOCKS, SYMBOLS, element_property


class ElementEmbedding(nn.Linear):
    """A linear map of one-hot elements, as a look-up. [atoms] -> [atoms, width]"""

    def __init__(self, width: int) -> None:
        super().__init__(len(SYMBOLS), width)

    def forward(self, z: Tensor) -> Tensor:
        return self.weight.t().index_select(0, z) + self.bias


class ElementDescriptors(nn.Linear):
    """A linear map of 92 binary properties of the element. [atoms] -> [atoms, width]

    The table is saved with the weights, so a model never depends on the packaged one.
    """

    table: Tensor

    def __init__(self, width: int, features: int = 92) -> None:
        super().__init__(features, width)
        table = torch.from_numpy(_binary_descriptors()).float()
        self.register_buffer("table", functional.pad(table, (0, features - table.shape[1])))

    def forward(self, z: Tensor) -> Tensor:
        return super().forward(self.table.index_select(0, z))


def _binary_descriptors() -> np.ndarray:
    """One-hot bins of the nine properties that CGCNN uses. [119, 92]"""
    block = np.array(["spdf".find(name) if name else np.nan for name in BLOCKS])
    period = element_property("period")
    period[block == 3] += 2  # the f rows count as periods of their own
    return np.hstack(
        [
            _bins(element_property("group"), 18),
            _bins(period, 9),
            _bins(element_property("electronegativity"), 10),
            _bins(element_property("covalent_radius"), 10),
            _bins(element_property("valence_electrons").clip(max=11), 11),
            _bins(np.log(element_property("ionization_energy")), 10),
            _bins(element_property("electron_affinity"), 10),
            _bins(block, 4),
            _bins(np.log(element_property("molar_volume")), 10),
        ]
    )


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Equal bins over the values' range; an unknown value is in none."""
    low, high = np.nanmin(values), np.nanmax(values)
    index = np.floor((values - low) / (high - low) * count).clip(max=count - 1)
    return index[:, None] == np.arange(count)
