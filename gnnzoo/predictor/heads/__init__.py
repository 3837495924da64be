"""The heads, which turn an encoder's features into targets, and which kind of target gets which."""

from collections.abc import Callable

from gnnzoo.models.registry import TREES
from gnnzoo.predictor.heads.classes import ClassesHead
from gnnzoo.predictor.heads.curve import CurveHead
from gnnzoo.predictor.heads.head import Encoded, Head, HeadOutput, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead, auxiliary_head
from gnnzoo.predictor.heads.pair import PairHead, SumHead
from gnnzoo.predictor.heads.potential import EnergyHead, ForcesHead, StressHead
from gnnzoo.predictor.heads.tensor import TensorHead
from gnnzoo.predictor.heads.trees import tree_head
from gnnzoo.targets.classes import Classes
from gnnzoo.targets.curve import Curve
from gnnzoo.targets.kind import Kind
from gnnzoo.targets.number import AuxiliaryAtomNumber
from gnnzoo.targets.pair import Pair, PairSum
from gnnzoo.targets.potential.kinds import Energy, Forces, Stress
from gnnzoo.targets.tensor import SymmetricTensor

__all__ = ["DenseHead", "Encoded", "Head", "HeadOutput", "HeadSetup", "make_head", "register_head"]

# A kind that is not listed gets the head of its nearest base class.
HEADS: dict[type, Callable[[HeadSetup], Head]] = {
    Kind: DenseHead,
    AuxiliaryAtomNumber: auxiliary_head,
    Classes: ClassesHead,
    Curve: CurveHead,
    SymmetricTensor: TensorHead,
    Energy: EnergyHead,
    Forces: ForcesHead,
    Stress: StressHead,
    Pair: PairHead,
    PairSum: SumHead,
}


def register_head(kind: type[Kind], head: Callable[[HeadSetup], Head]) -> None:
    """Give a kind of target a head of its own. Without one it gets a `DenseHead`.

    Args:
        kind: A subclass of `Kind`.
        head: A subclass of `Head`, or a function that builds one from a `HeadSetup`.
    """
    HEADS[kind] = head


def make_head(setup: HeadSetup) -> Head:
    """Return a new head for `setup.target`."""
    if setup.card.architecture == TREES:
        return tree_head(setup)
    build = next(HEADS[base] for base in type(setup.target.kind).__mro__ if base in HEADS)
    return build(setup)
