"""From a user's data set to graphs: its source, targets, usable rows, splits and dataset."""
