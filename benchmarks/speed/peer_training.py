"""Runs in the peers' environment: `peer_training.py SECONDS`.

It trains matgl's MEGNet, with its default sizes, on `train.json` for that much processor time, and
writes its epochs and its MAE on `test.json` to `peer.json`. Building the graphs is not counted.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from lightning import Callback, Trainer, seed_everything
from matgl.ext.pymatgen import Structure2Graph, get_element_list
from matgl.graph.data import MGLDataset, collate_fn_graph
from matgl.models import MEGNet
from matgl.utils.training import ModelLightningModule
from pymatgen.core import Structure
from torch.utils.data import DataLoader


class TimeLimit(Callback):
    def __init__(self, seconds: float) -> None:
        self.end = time.process_time() + seconds

    def on_train_epoch_end(self, trainer: Trainer, module: object) -> None:
        trainer.should_stop = time.process_time() > self.end


def read(name: str) -> tuple[list[Structure], np.ndarray]:
    cells, numbers, positions, labels = zip(*json.loads(Path(name).read_text()), strict=True)
    rows = zip(cells, numbers, positions, strict=True)
    return [Structure(*row, coords_are_cartesian=True) for row in rows], np.array(labels)


def main() -> None:
    seed_everything(0)
    (structures, labels), (tests, answers) = read("train.json"), read("test.json")
    elements, mean, spread = get_element_list(structures + tests), labels.mean(), labels.std()
    network = MEGNet(element_types=elements)
    graphs = MGLDataset(
        converter=Structure2Graph(elements, network.cutoff),
        structures=structures,
        labels={"y": ((labels - mean) / spread).tolist()},
        save_cache=False,
    )
    loader = DataLoader(graphs, 32, shuffle=True, collate_fn=collate_fn_graph)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
    limit = TimeLimit(float(sys.argv[1]))
    trainer = Trainer(accelerator="cpu", max_epochs=1000, callbacks=[limit], **quiet)
    trainer.fit(ModelLightningModule(network, loss="l1_loss"), loader)
    found = np.array([float(network.eval().predict_structure(structure)) for structure in tests])
    error = float(np.abs(found * spread + mean - answers).mean())
    Path("peer.json").write_text(json.dumps({"epochs": trainer.current_epoch, "mae": error}))


if __name__ == "__main__":
    main()
