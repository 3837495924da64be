"""From geometry to graphs: neighbour search, folding and triplets."""
