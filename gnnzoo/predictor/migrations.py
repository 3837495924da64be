"""What an older model file's card needs, to build the network that it was written for."""

from typing import Any

# Arguments that an architecture has gained, with the values that it had until then. A card lists
# every argument, so one that lacks these is older.
FORMER_ARGUMENTS: dict[str, dict[str, Any]] = {"origami": {"gate": False, "edge_sum": False}}


def migrated_arguments(architecture: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The stored `arguments`, completed for today's class of that architecture."""
    former = FORMER_ARGUMENTS.get(architecture, {})
    return arguments | {name: value for name, value in former.items() if name not in arguments}
