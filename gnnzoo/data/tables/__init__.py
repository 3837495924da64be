"""Tables as people save them: CSV, TSV and xlsx in, columns of untouched cells out."""
