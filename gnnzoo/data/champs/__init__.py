"""The adapter for the files of CHAMPS, the Kaggle competition on NMR couplings.

It turns the competition's tables into an ordinary `Source` of molecules with pairs, adds the labels
of its auxiliary files, and writes its submissions. No other code knows their names or columns.
"""

from gnnzoo.data.champs.atom_table import ATOM_COLUMNS, is_atom_table, molecules_of
from gnnzoo.data.champs.auxiliary import AuxiliaryFile, read_auxiliary, with_auxiliary
from gnnzoo.data.champs.pair_table import (
    COUPLING,
    INDEX_COLUMNS,
    Submission,
    default_structures,
    is_pair_table,
    pair_source,
    refuse_misnamed_pairs,
)

__all__ = [
    "ATOM_COLUMNS",
    "COUPLING",
    "INDEX_COLUMNS",
    "AuxiliaryFile",
    "Submission",
    "default_structures",
    "is_atom_table",
    "is_pair_table",
    "molecules_of",
    "pair_source",
    "read_auxiliary",
    "refuse_misnamed_pairs",
    "with_auxiliary",
]
