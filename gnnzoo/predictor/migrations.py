"""What an older model file's card needs, to build the network that it was written for."""

from contextlib import suppress
from typing import Any

from gnnzoo.errors import GnnzooError
from gnnzoo.models.arguments import resolve_arguments
from gnnzoo.models.registry import BUILT_IN, get_architecture

# Arguments that an architecture has gained, with the values that it had until then. A card lists
# every argument, so one that lacks these is older.
FORMER_ARGUMENTS: dict[str, dict[str, Any]] = {"origami": {"gate": False, "edge_sum": False}}


def migrated_arguments(architecture: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the stored `arguments`, completed for today's class of that architecture."""
    former = FORMER_ARGUMENTS.get(architecture, {})
    if architecture not in BUILT_IN:
        with suppress(GnnzooError):  # a card can be read without its plug-in
            former = _of_base_classes(architecture, arguments)
    return arguments | {name: value for name, value in former.items() if name not in arguments}


def _of_base_classes(plugin: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """Return the former arguments that a plug-in inherits from a built-in architecture."""
    accepted = resolve_arguments(plugin, arguments)
    return {
        name: value
        for base, former in FORMER_ARGUMENTS.items()
        if issubclass(get_architecture(plugin), get_architecture(base))
        for name, value in former.items()
        if name in accepted
    }
