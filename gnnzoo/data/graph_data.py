"""Graphs as PyG's `Data`."""

from typing import Any, Self

from torch_geometric.data import Data

from gnnzoo.graph.fields import FIELDS


class GraphData(Data):
    """One graph, or a batch of them. The fields are those of `gnnzoo.graph.fields`."""

    @classmethod
    def of(cls, fields: dict[str, Any]) -> Self:
        """As `GraphData(**fields)`, without its look-up for a setter of each field."""
        data = cls()
        data._store._mapping.update(fields, num_nodes=len(fields["z"]))
        return data

    def __inc__(self, key: str, value: Any, *args: Any, **kwargs: Any) -> Any:
        # PyG would add the atom count to every field with "index" in its name.
        if key not in FIELDS or key == "batch":
            return super().__inc__(key, value, *args, **kwargs)
        return {"atom": len(self.z), "edge": len(self.edge_length)}.get(
            FIELDS[key].points_to or "", 0
        )
