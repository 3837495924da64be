"""The inputs and outputs of simulation programs, parsed by ASE and then checked like any structure.

`table.py` lists them, and `ase_reader.py` holds the one call to ASE. A program has a file of its
own where its steps are read one at a time, or where ASE's result needs more than a small repair.
"""
