"""The layers that bring further inputs, such as a temperature, to an encoder's features.

They come after the encoder, so every architecture can have them, and one pass of the encoder serves
a crystal at all its temperatures.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.data.inputs import FurtherInput, category_code
from gnnzoo.errors import GnnzooError

CONTEXT_WIDTH = 32
HIDDEN_WIDTH = 128


class InputColumns(nn.Module):
    """Scales a batch's further inputs. It has no weights. [rows, inputs] -> [rows, columns]

    A number gives a column that runs from -1 to 1 over its `scale`, and if that is wide, a second
    one for its logarithm. A category gives a column of 0 or 1 for each value that it can take.
    """

    codes: Tensor

    def __init__(self, inputs: Sequence[FurtherInput]) -> None:
        super().__init__()
        self.inputs = tuple(inputs)
        codes = [category_code(name) for each in inputs for name in each.categories]
        self.register_buffer("codes", torch.tensor(codes, dtype=torch.int64), persistent=False)

    @property
    def meanings(self) -> list[tuple]:
        """What each column stands for. Two models' columns of equal meaning hold equal values."""
        meanings: list[tuple] = []
        for each in self.inputs:
            forms = ("linear", "logarithm")[: 1 + each.has_logarithm]
            parts = each.categories if each.kind == "category" else forms
            meanings += [(each.name.casefold(), each.scale, part) for part in parts]
        return meanings

    def forward(self, batch: BaseGraph) -> Tensor:
        """Return the columns of the batch's rows, as float32."""
        names = tuple(each.name for each in self.inputs)
        if (found := batch.origins[0].inputs) != names:
            raise GnnzooError(
                f"the model takes the inputs {list(names)}, but these graphs have {list(found)}; "
                "make the dataset with StructureDataset(..., inputs=model.card.inputs)"
            )
        codes = self.codes.split([len(each.categories) for each in self.inputs])
        columns = []
        for each, values, own in zip(self.inputs, batch["inputs"].split(1, 1), codes, strict=True):
            if each.kind == "category":
                columns.append(values.long() == own)
                continue
            low, high = each.scale
            columns.append(_between(values, low, high))
            if each.has_logarithm:  # outside the domain, a value need not be positive
                logarithms = values.clamp(min=low / 100).log()
                columns.append(_between(logarithms, math.log(low), math.log(high)))
        return torch.cat([column.float() for column in columns], dim=1)


class Conditioner(nn.Module):
    """Adds to features what the further inputs make of them. Untrained, it adds nothing.

    Args:
        columns: The width of the scaled inputs.
        widths: The width of the features that it changes, by what they belong to, such as "atoms".
    """

    def __init__(self, columns: int, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.first = nn.Linear(columns, CONTEXT_WIDTH)
        self.blocks = nn.ModuleDict({name: _FilmBlock(width) for name, width in widths.items()})

    def forward(self, name: str, features: Tensor, columns: Tensor) -> Tensor:
        """Return `features` [rows, widths[name]] under each row's inputs [rows, columns]."""
        return self.blocks[name](features, functional.silu(self.first(columns.to(features.dtype))))

    @torch.no_grad()
    def take_weights(self, source: "Conditioner", places: Sequence[int | None]) -> None:
        """Copy the weights of `source`. `places` has its column for each of ours, or None."""
        self.first.bias.copy_(source.first.bias)
        for ours, theirs in enumerate(places):
            self.first.weight[:, ours] = 0 if theirs is None else source.first.weight[:, theirs]
        for name in self.blocks.keys() & source.blocks.keys():
            self.blocks[name].load_state_dict(source.blocks[name].state_dict())


class _FilmBlock(nn.Module):
    """A residual layer whose hidden features are scaled and shifted by a context (FiLM)."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, HIDDEN_WIDTH)
        self.film = nn.Linear(CONTEXT_WIDTH, 2 * HIDDEN_WIDTH)
        self.output = nn.Linear(HIDDEN_WIDTH, width, bias=False)
        nn.init.zeros_(self.output.weight)  # so a parent's heads start as they were

    def forward(self, features: Tensor, context: Tensor) -> Tensor:
        gain, shift = self.film(context).chunk(2, dim=1)
        hidden = torch.addcmul(shift, self.hidden(features), 1 + gain)
        return features + self.output(functional.silu(hidden))


def _between(values: Tensor, low: float, high: float) -> Tensor:
    """Return `values` scaled so that `low` is -1 and `high` is 1; or 0 if the two are equal."""
    return (values - (low + high) / 2) * (2 / (high - low) if high > low else 0)
