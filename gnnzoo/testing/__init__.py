"""The conformance checks behind `gnnzoo check`."""
