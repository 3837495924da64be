"""From atomic numbers to feature vectors."""

import json
from importlib.metadata import distribution
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from gnnzoo.elements import BLOCKS, OXIDATION_STATES, SYMBOLS, element_property

ElementVectors = Literal["descriptors", "matscholar"]
MATSCHOLAR_FILE = "matminer/utils/data_files/matscholar_els.json"


class ElementEmbedding(nn.Linear):
    """A linear map of one-hot elements, as a look-up. [atoms] -> [atoms, width]

    Args:
        width: The features of an atom.
    """

    def __init__(self, width: int) -> None:
        super().__init__(len(SYMBOLS), width)

    def forward(self, z: Tensor) -> Tensor:
        return self.weight.t().index_select(0, z) + self.bias


class ElementDescriptors(nn.Linear):
    """A linear map of each element's row of a table. [atoms] -> [atoms, width]

    The table is saved with the weights, so a model never depends on the packaged one.

    Args:
        width: The features of an atom.
        table: [119, any]: a row for each atomic number, such as `binary_descriptors()`.
    """

    table: Tensor

    def __init__(self, width: int, table: np.ndarray) -> None:
        super().__init__(table.shape[1], width)
        self.register_buffer("table", torch.tensor(table, dtype=torch.float32))

    def forward(self, z: Tensor) -> Tensor:
        return super().forward(self.table.index_select(0, z))


def element_vectors(name: ElementVectors) -> np.ndarray:
    """Return a fixed vector for each element, as a table [119, any] for `ElementDescriptors`.

    Unlike learned vectors, these carry over to elements that are rare in the training data.

    Args:
        name: "descriptors" for tabulated properties, as numbers and as bins, and oxidation states.
            "matscholar" for the standardised word vectors of Tshitoyan et al. (2019), as matminer
            holds them. Those are 0 for the elements after lawrencium.
    """
    return _word_vectors() if name == "matscholar" else _descriptors()


def standardised(*columns: np.ndarray) -> np.ndarray:
    """Return properties of the elements as z-scores [119, columns], with 0 for an unknown value.

    Args:
        *columns: Each [119], by atomic number, with NaN where it is unknown.
    """
    table = np.column_stack(columns)
    return np.nan_to_num((table - np.nanmean(table, axis=0)) / np.nanstd(table, axis=0))


def oxidation_flags() -> np.ndarray:
    """Return [119, 14]: for each element, which oxidation states from -5 to +8 are common."""
    return np.array([np.isin(np.arange(-5, 9), states) for states in OXIDATION_STATES])


def binary_descriptors(width: int = 92) -> np.ndarray:
    """Return [119, width]: for each element, one-hot bins of the nine properties of CGCNN.

    Args:
        width: The columns. There are 92 bins, which are cut or padded with zeros.
    """
    block = np.array(["spdf".find(name) if name else np.nan for name in BLOCKS])
    period = element_property("period")
    period[block == 3] += 2  # the f rows count as periods of their own
    table = np.hstack(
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
    return np.pad(table, ((0, 0), (0, width)))[:, :width]


def _descriptors() -> np.ndarray:
    counts = ("group", "period", "valence_electrons")
    plain = ("electronegativity", "covalent_radius", "electron_affinity")
    wide = ("mass", "ionization_energy", "molar_volume")
    numbers = standardised(
        *map(element_property, counts + plain),
        *(np.log(element_property(name)) for name in wide),
        element_property("mass") ** -0.5,  # as a vibration's frequency goes
    )
    return np.hstack([numbers, oxidation_flags(), binary_descriptors()])


def _word_vectors() -> np.ndarray:
    # Read as a file, since importing matminer takes seconds.
    vectors = json.loads(distribution("matminer").locate_file(MATSCHOLAR_FILE).read_text())
    unknown = [np.nan] * len(vectors["H"])
    return standardised(np.array([vectors.get(symbol, unknown) for symbol in SYMBOLS]))


def _bins(values: np.ndarray, count: int) -> np.ndarray:
    """Return one-hot flags of equal bins over the values' range; an unknown value is in none."""
    low, high = np.nanmin(values), np.nanmax(values)
    index = np.floor((values - low) / (high - low) * count).clip(max=count - 1)
    return index[:, None] == np.arange(count)
