"""Trees refer to descriptors by their place, so a change to any would silently spoil saved files.

`stored/` holds a model of format 4 and its predictions, which are never to be written anew.
"""

import json
from pathlib import Path

import numpy as np
from ase.build import bulk

import gnnzoo

STORED = Path(__file__).parent / "stored"


def crystals():
    pairs = "NaCl", "MgO", "TiC", "GaAs", "ZnS", "LiH", "CsI", "LaN", "PbTe", "NiAl", "UC", "AgBr"
    forms = ("rocksalt", 5.2), ("zincblende", 5.8), ("cesiumchloride", 3.3)
    return [bulk(pair, form, a=a) for pair in pairs for form, a in forms]


def test_a_stored_file_gives_its_stored_predictions():
    model = gnnzoo.load(STORED / "trees.safetensors")
    table = gnnzoo.predict_table(model, crystals(), allow_unseen=True)
    expected = json.loads((STORED / "trees.json").read_text())
    for column, values in expected["columns"].items():
        np.testing.assert_allclose(table[column], values, rtol=1e-4, atol=1e-6)
    descriptors = model.embed(crystals(), allow_unseen=True)
    np.testing.assert_allclose(np.abs(descriptors).mean(axis=0), expected["sizes"], 2e-3, 1e-4)
