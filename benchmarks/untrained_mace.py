"""A MACE model with random weights, built as `mace_run_train` builds one."""

from collections.abc import Sequence

import numpy as np
import torch

from gnnzoo.workflows.potentials.universal import contained, import_mace


def untrained_mace(
    numbers: Sequence[int],
    cutoff: float,
    hidden: str = "128x0e + 128x1o",
    degree: int = 3,
    correlation: int = 3,
    dtype: torch.dtype = torch.float32,
    heads: Sequence[str] = ("Default",),
) -> torch.nn.Module:
    """The defaults are those of `mace_run_train`, but for its float64."""
    modules, irreps = import_mace("mace.modules"), import_mace("e3nn.o3").Irreps
    with contained(), torch.random.fork_rng(devices=[]):
        torch.set_default_dtype(dtype)
        torch.manual_seed(0)
        return modules.ScaleShiftMACE(
            r_max=cutoff,
            num_bessel=8,
            num_polynomial_cutoff=5,
            max_ell=degree,
            interaction_cls_first=modules.RealAgnosticInteractionBlock,
            interaction_cls=modules.RealAgnosticResidualInteractionBlock,
            num_interactions=2,
            num_elements=len(numbers),
            hidden_irreps=irreps(hidden),
            MLP_irreps=irreps("16x0e"),
            radial_MLP=[64, 64, 64],
            correlation=correlation,
            use_reduced_cg=False,
            gate=torch.nn.functional.silu,
            atomic_numbers=list(numbers),
            atomic_energies=np.zeros((len(heads), len(numbers))),
            avg_num_neighbors=28.0,
            atomic_inter_scale=[1.0] * len(heads),
            atomic_inter_shift=[0.0] * len(heads),
            heads=list(heads),
        )
