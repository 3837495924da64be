"""A user's data set, wherever it is stored, as rows of a structure and its labels."""
