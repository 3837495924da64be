"""The encoder contract, the registry, and one file for each architecture."""
