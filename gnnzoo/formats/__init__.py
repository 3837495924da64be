"""One reader for each format of structure file."""
