"""Each target's shift and scale, from the training rows alone."""

import numpy as np
import torch

from gnnzoo.data.dataset import StructureDataset
from gnnzoo.elements import SYMBOLS
from gnnzoo.errors import GnnzooError
from gnnzoo.predictor.card import Scaling
from gnnzoo.predictor.scaler import learned
from gnnzoo.targets.target import Target


def fit_scaling(target: Target, train_set: StructureDataset) -> Scaling:
    labels = labels_in(train_set, target)
    if np.isnan(labels).all():
        raise GnnzooError(f"no training row has a value for {target.name!r}")
    if target.classes:
        return Scaling()
    materials = [train_set.structures.materials[row] for row in train_set.row_indices]
    if target.role in ("energy", "forces", "stress"):
        # One scale for all three, so that the weights of their losses compare real units.
        forces = [labels_in(train_set, t) for t in train_set.targets if t.role == "forces"]
        common = Scaling(scale=float(np.sqrt(np.nanmean(np.square(forces or 1.0)))) or 1.0)
        return with_references(common, train_set, labels) if target.role == "energy" else common

    sizes = torch.tensor([material.atom_count for material in materials])
    values = learned(target, torch.from_numpy(labels), sizes).numpy()
    shift, scale = float(np.nanmean(values)), float(np.nanstd(values)) or 1.0
    if target.level == "pair":
        names = np.concatenate([material.pairs.types for material in materials if material.pairs])
    elif target.role == "auxiliary" and target.level == "atom":
        names = np.array(SYMBOLS)[np.concatenate([m.sites.numbers for m in materials])]
    else:
        return Scaling(shift=shift, scale=scale)
    known = ~np.isnan(values)
    by_name = {name: values[known & (names == name)] for name in np.unique(names[known]).tolist()}
    groups = {name: (float(x.mean()), float(x.std()) or scale) for name, x in by_name.items()}
    return Scaling(shift=shift, scale=scale, groups=groups)


def with_references(scaling: Scaling, train_set: StructureDataset, energies: np.ndarray) -> Scaling:
    """Add to each element's reference energy its least-squares share of `energies`, a row each."""
    materials = [train_set.structures.materials[row] for row in train_set.row_indices]
    counts = np.array([np.bincount(m.sites.numbers, minlength=len(SYMBOLS)) for m in materials])
    known, sizes = ~np.isnan(energies), counts.sum(axis=1)
    shares = np.linalg.lstsq((counts / sizes[:, None])[known], (energies / sizes)[known], 1e-8)[0]
    groups = dict(scaling.groups)
    for number in np.flatnonzero(counts.any(axis=0)):
        before = groups.get(SYMBOLS[number], (0.0,))[0]
        groups[SYMBOLS[number]] = (before + float(shares[number]), scaling.scale)
    return scaling.model_copy(update={"groups": groups})


def labels_in(dataset: StructureDataset, target: Target) -> np.ndarray:
    """Those of its rows, or of their atoms or pairs, end to end."""
    join = np.stack if target.level == "structure" else np.concatenate
    return join([dataset.labels[target][row] for row in dataset.row_indices])
