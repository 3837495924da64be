"""The head of a classification."""

from torch import Tensor
from torch.nn import functional

from gnnzoo.data.base_graph import BaseGraph
from gnnzoo.predictor.heads.head import ErrorLoss, HeadSetup
from gnnzoo.predictor.heads.number import DenseHead


class ClassesHead(DenseHead):
    """Its outputs are the logits of the classes, and its values their probabilities."""

    def __init__(self, setup: HeadSetup) -> None:
        super().__init__(setup, outputs=len(setup.target.classes))

    def decode(self, outputs: Tensor, batch: BaseGraph) -> Tensor:
        return outputs.to(batch["cell_size"].dtype).softmax(dim=1)

    def loss(
        self, outputs: Tensor, labels: Tensor, batch: BaseGraph, error_loss: ErrorLoss
    ) -> Tensor:
        return functional.cross_entropy(outputs, labels.long(), reduction="none")

    def metric(self, outputs: Tensor, labels: Tensor, batch: BaseGraph) -> Tensor:
        return outputs.argmax(dim=1) == labels
