"""Spreadsheets and delimited text, in and out."""
