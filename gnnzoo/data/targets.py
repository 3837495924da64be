"""Choose the targets of a data set."""

from gnnzoo.targets.target import POTENTIAL_TARGETS

__all__ = ["POTENTIAL_TARGETS"]
