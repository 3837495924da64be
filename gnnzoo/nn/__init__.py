"""Building blocks for encoders."""

from gnnzoo.nn.embedding import (
    ElementDescriptors,
    ElementEmbedding,
    binary_descriptors,
    oxidation_flags,
    standardised,
)
from gnnzoo.nn.gated import GatedConvolution
from gnnzoo.nn.harmonics import spherical_harmonics
from gnnzoo.nn.layers import EdgeLinear, ShiftedSoftplus, keep_variance, mlp
from gnnzoo.nn.norm import WeightedBatchNorm
from gnnzoo.nn.radial import GaussianBasis, cosine_envelope

__all__ = [
    "EdgeLinear",
    "ElementDescriptors",
    "ElementEmbedding",
    "GatedConvolution",
    "GaussianBasis",
    "ShiftedSoftplus",
    "WeightedBatchNorm",
    "binary_descriptors",
    "cosine_envelope",
    "keep_variance",
    "mlp",
    "oxidation_flags",
    "spherical_harmonics",
    "standardised",
]
