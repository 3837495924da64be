"""Readers and sources, the dataset, splits and batching."""
