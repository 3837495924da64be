"""Add a tiny model file, with its predictions, for each architecture that the tests lack one of.

Files that exist are never rewritten: they stand for those that users hold.
"""

import json
import tempfile
from pathlib import Path

import gnnzoo
from gnnzoo.predictor.model_file import FORMAT_VERSION

STORED = Path(__file__).parents[1] / "tests" / "predictor" / "stored"
SETTINGS = {
    "model": {"width": 4, "depth": 1},
    "readout": {"width": 4},
    "train": {"epochs": 20},
    "split": {"validation": 0, "test": 0},
}
FURTHER_SETTINGS = {"origami": {"model.edge_width": 4}, "alignn": {"model.input_width": 4}}


def main() -> None:
    structures = gnnzoo.read_structures(STORED / "structures.xyz")
    table = {"structure": structures, "y": [10 + row**2 for row in range(len(structures))]}
    for name in gnnzoo.architectures():
        path = STORED / f"v{FORMAT_VERSION}" / f"{name}.safetensors"
        if path.exists():
            continue
        with tempfile.TemporaryDirectory() as out:
            settings = SETTINGS | FURTHER_SETTINGS.get(name, {})
            model = gnnzoo.fit(table, "y", name, out=out, settings=settings)
        model.save(path)
        predictions = {key: values.tolist() for key, values in model.predict(structures).items()}
        path.with_suffix(".json").write_text(json.dumps(predictions) + "\n")


if __name__ == "__main__":
    main()
