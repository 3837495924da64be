"""Building blocks for encoders."""

from gnnzoo.nn.embedding import (
    ElementDescriptors,
    ElementEmbedding,
    binary_descriptors,
    element_vectors,
    oxidation_flags,
    standardised,
)
from gnnzoo.nn.harmonics import edge_harmonics
from gnnzoo.nn.layers import EdgeLinear, ShiftedSoftplus, keep_variance, mlp
from gnnzoo.nn.moments import Moments
from gnnzoo.nn.norm import WeightedBatchNorm
from gnnzoo.nn.radial import GaussianBasis, cosine_envelope
from gnnzoo.nn.sparse import WeightedSums

__all__ = [
    "EdgeLinear",
    "ElementDescriptors",
    "ElementEmbedding",
    "GaussianBasis",
    "Moments",
    "ShiftedSoftplus",
    "WeightedBatchNorm",
    "WeightedSums",
    "binary_descriptors",
    "cosine_envelope",
    "edge_harmonics",
    "element_vectors",
    "keep_variance",
    "mlp",
    "oxidation_flags",
    "standardised",
]
