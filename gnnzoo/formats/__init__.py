"""Structure files and objects, read into `Material`s.

Each format has one reader file, and one line in `registry.py`, which says how to add another.
"""
