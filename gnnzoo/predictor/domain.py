"""What a model's training data covered."""

from gnnzoo.settings import Settings


class Domain(Settings):
    rows: int  # the training structures that it describes
