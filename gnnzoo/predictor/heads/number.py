"""The heads of plain numbers, of a structure or of each atom."""

from collections.abc import Mapping

from torch import Tensor, nn

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.elements import SYMBOLS
from gnnzoo.models.encoder import Readout
from gnnzoo.nn import ShiftedSoftplus
from gnnzoo.predictor.heads.head import Encoded, Head, HeadOutput, HeadSetup

ACTIVATIONS = {"softplus": nn.Softplus, "silu": nn.SiLU, "ssp": ShiftedSoftplus}


class DenseHead(Head):
    """Hidden layers and a linear map, on each structure's features or on each atom's.

    Args:
        setup: The target, and what it is predicted from.
        inputs: The width of the features that it reads; by default, that of the encoder's.
        outputs: The number of outputs; by default, one for each of the target's columns.
        readout: The shape of the hidden layers; by default, the card's.
    """

    def __init__(
        self,
        setup: HeadSetup,
        inputs: int | None = None,
        outputs: int | None = None,
        readout: Readout | None = None,
    ) -> None:
        super().__init__(setup)
        readout, trial = readout or setup.card.readout, setup.trial
        self._reads_atoms = setup.target.level == "atom"
        read = trial.atoms if self._reads_atoms or trial.structure is None else trial.structure
        widths = [inputs or read.shape[1]] + [readout.width] * readout.depth
        self.activation = ACTIVATIONS[readout.activation]()
        self.activate_input = readout.activate_input
        self.hidden = nn.ModuleList(nn.Linear(width, readout.width) for width in widths[:-1])
        self.output = nn.Linear(widths[-1], outputs or len(setup.target.kind.columns))

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput] = {}) -> HeadOutput:
        if not self._reads_atoms:
            return HeadOutput(*self.read(encoded.embedding))
        unfolded = encoded.batch["atom_class"]
        return HeadOutput(*(values[unfolded] for values in self.read(encoded.features.atoms)))

    def read(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs for `features` [rows, inputs], and the last hidden features."""
        if self.activate_input:
            features = self.activation(features)
        for layer in self.hidden:
            features = self.activation(layer(features))
        return self.output(features), features


class _ScaledByElement(Head):
    def _shift_and_scale(self, batch: BaseGraph) -> tuple[Tensor | float, Tensor | float]:
        table = self._group_table(SYMBOLS, batch)
        shift, scale = table[batch["z"][batch["atom_class"]]].split(1, dim=1)
        return shift, scale


class AuxiliaryHead(_ScaledByElement):
    """Passes on the encoder's own guess at an auxiliary target of atoms. It has no weights."""

    def forward(self, encoded: Encoded, needed: Mapping[Head, HeadOutput]) -> HeadOutput:
        guesses = encoded.features.auxiliary[self.target.name][encoded.batch["atom_class"], None]
        return HeadOutput(guesses, guesses)


class AuxiliaryDenseHead(_ScaledByElement, DenseHead):
    """Predicts an auxiliary target of atoms for which the encoder makes no guess."""


def auxiliary_head(setup: HeadSetup) -> Head:
    """Return the head of an auxiliary target of atoms."""
    is_guessed = setup.target.name in setup.trial.auxiliary
    return AuxiliaryHead(setup) if is_guessed else AuxiliaryDenseHead(setup)
