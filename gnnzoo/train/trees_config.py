"""The settings of a run that grows trees. They stand outside `trees/`, which is slow to import."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import SerializerFunctionWrapHandler, model_serializer

from gnnzoo.errors import GnnzooError
from gnnzoo.models.encoder import Readout
from gnnzoo.train.config import RunConfig

STRUCTURE_GRAPH: dict[str, Any] = {
    "cutoff": 10.0,
    "neighbors": 24,
    "soft": True,
    "angles": 6,
    "fold": True,
}
FORMULA_GRAPH: dict[str, Any] = {"composition": True}


class TreesConfig(RunConfig):
    """A run's config in which `readout.*`, and all of `train.*` but the seed, have no meaning."""

    readout: Readout = Readout()

    @model_serializer(mode="wrap")
    def _without_unused_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Leave out the settings of networks, so that a run's `config.yaml` can be given again."""
        document = {key: value for key, value in serialize(self).items() if key != "readout"}
        return document | {"train": {"seed": self.train.seed}}

    def sized_for(self, rows: int) -> Self:
        """Return this config: trees have no epochs, batch size or members to fill in."""
        return self


def refuse_network_settings(sections: Mapping[str, Mapping[str, Any]]) -> None:
    """Raise a GnnzooError if the settings, by section, hold one that trees would ignore."""
    keys = [f"{section}.{key}" for section in ("train", "readout") for key in sections[section]]
    if unused := [key for key in keys if key != "train.seed"]:
        raise GnnzooError(
            f"{unused[0]} is a setting of networks, and the model is trees; leave it out, or "
            "choose a network, such as roost for formulas"
        )
