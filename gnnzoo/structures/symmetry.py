"""A crystal's point group, in the Cartesian axes that its author gave it."""

import warnings

import numpy as np

from gnnzoo.structures.contacts import SAME_POSITION, close_pairs, position_groups
from gnnzoo.structures.material import Material

SYMMETRY_TOLERANCE = 0.01  # A; well above the rounding of a file's coordinates


def point_group(material: Material) -> np.ndarray:
    """Return the rotations and reflections [operations, 3, 3] that map a crystal onto itself.

    Mixed sites are equal if they hold the same occupancies. Anything but a crystal that repeats
    along all three axes gets only the identity.
    """
    import spglib  # only tensors need it

    sites, identity = material.sites, np.eye(3)[None]
    if not all(sites.periodic):
        return identity
    fractions = sites.positions @ np.linalg.inv(sites.cell)
    places, species = _places_and_species(material, fractions)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        # A supercell's lattice may lack operations that the crystal has.
        primitive = spglib.standardize_cell(
            (sites.cell.tolist(), places.tolist(), species.tolist()),
            to_primitive=True,
            no_idealize=True,
            symprec=SYMMETRY_TOLERANCE,
        )
        found = spglib.get_symmetry(primitive, SYMMETRY_TOLERANCE) if primitive else None
    if not primitive or not found:
        return identity
    axes = np.asarray(primitive[0]).T
    # Within the tolerance, the lattice may be a little strained, and the operations with it.
    left, _, right = np.linalg.svd(axes @ found["rotations"] @ np.linalg.inv(axes))
    return left @ right


def symmetrised(tensor: np.ndarray, material: Material) -> np.ndarray:
    """Return the part of a 3 by 3 `tensor` that has the symmetry of the crystal `material`."""
    operations = point_group(material)
    return (operations @ tensor @ operations.swapaxes(1, 2)).mean(axis=0)


def _places_and_species(material: Material, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each distinct position, and a number that is equal where two hold the same."""
    numbers = material.sites.numbers
    if material.occupancies is None:
        return fractions, numbers
    groups = position_groups(len(numbers), close_pairs(material.sites, SAME_POSITION))
    _, firsts, groups = np.unique(groups, return_index=True, return_inverse=True)
    contents = np.zeros((len(firsts), numbers.max() + 1))
    np.add.at(contents, (groups, numbers), material.occupancies)
    return fractions[firsts], np.unique(contents.round(3), axis=0, return_inverse=True)[1].ravel()
