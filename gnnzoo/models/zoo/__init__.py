"""One file for each built-in architecture."""
