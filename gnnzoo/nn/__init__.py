"""Building blocks for encoders."""

from gnnzoo.nn.embedding import ElementDescriptors, ElementEmbedding
from gnnzoo.nn.layers import EdgeLinear, ShiftedSoftplus
from gnnzoo.nn.norm import WeightedBatchNorm
from gnnzoo.nn.radial import GaussianBasis, cosine_envelope

__all__ = [
    "EdgeLinear",
    "ElementDescriptors",
    "ElementEmbedding",
    "GaussianBasis",
    "ShiftedSoftplus",
    "WeightedBatchNorm",
    "cosine_envelope",
]
