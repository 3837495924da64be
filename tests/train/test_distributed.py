import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import load_file

from tests.samples import TINY_ARGUMENTS, read_csv, write_task

# Each process that runs the command loads this, and records its weights and what it writes.
SPY = """
import os, torch, gnnzoo.files
from gnnzoo.train.recorder import Recorder
rank = os.environ.get("LOCAL_RANK", "0")
end, sync = Recorder.on_train_end, os.fsync
def on_train_end(self, trainer, module):
    torch.save(module.model.state_dict(), f"{self.folder.name}-rank{rank}.pt")
    end(self, trainer, module)
Recorder.on_train_end = on_train_end
os.fsync = lambda file: open(f"wrote-{rank}", "w").close() or sync(file)
"""


def test_two_processes_agree_with_each_other_and_with_one(cli, tmp_path):
    write_task(tmp_path, count=40)
    Path("spy.py").write_text(SPY)
    bench = ["bench", "phonons", "--data-dir=.", "--folds=0,1", "--jobs=1", *TINY_ARGUMENTS]
    bench += ["--set=train.optimizer=sgd", "--set=train.batch_size=8", "--set=train.keep=best"]
    bench += ["--set=split.validation=0.25", "--set=train.accelerator=cpu"]
    assert cli(*bench, "--out=one").status == 0
    command = [sys.executable, "-m", "gnnzoo", *bench, "--plugin=spy.py", "--set=train.devices=2"]
    out = subprocess.check_output([*command, "--out=two"], text=True, timeout=300)

    assert out.count("this run") == 1
    assert [path.name for path in Path().glob("wrote-*")] == ["wrote-0"]
    for fold in ("fold_0", "fold_1"):
        first, second = (torch.load(f"{fold}-rank{rank}.pt") for rank in (0, 1))
        assert any("running_var" in name for name in first)
        torch.testing.assert_close(first, second, rtol=0, atol=0)
        one, two = (load_file(f"{run}/phonons/{fold}/model.safetensors") for run in ("one", "two"))
        torch.testing.assert_close(one, two, rtol=1e-3, atol=1e-5)
    ids = [[r["id"] for r in read_csv(run, "phonons/predictions.csv")] for run in ("one", "two")]
    assert ids[0] == ids[1]
    assert len(set(ids[1])) == 16
