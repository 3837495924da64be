"""Checks and timings on a GPU, which need only the checkout. Run `python -m benchmarks.gpu`."""
