"""Structures and properties from the Materials Project, into a file that training reads."""
