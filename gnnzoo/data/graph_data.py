"""Going away: use `gnnzoo.data.graph`."""

from gnnzoo.data.graph import Graph, as_batch


class GraphData(Graph):
    of = staticmethod(as_batch)
