"""A file or package for each command, and what several commands share."""
