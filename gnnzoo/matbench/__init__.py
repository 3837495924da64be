"""Matbench v0.1: tasks, folds, scores and the submission file."""
