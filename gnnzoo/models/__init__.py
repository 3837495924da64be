"""The encoder contract, the registry, and the architectures themselves in `zoo`."""
