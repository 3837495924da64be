import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gnnzoo
from gnnzoo.models import registry
from tests.samples import salts, write_task

GUIDE = Path(__file__).parents[2] / "docs" / "new-architecture.md"
pytestmark = pytest.mark.usefixtures("private_registry")


@pytest.fixture
def plugin(tmp_path):
    """The manual's example, as a user would save it."""
    path = tmp_path / "my_net.py"
    path.write_text(re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[1])
    return path


def test_the_manuals_architecture_checks_trains_and_predicts(plugin, cli, tmp_path):
    assert len(plugin.read_text().splitlines()) < 40
    assert cli("check", "my_net", "--plugin", plugin).status == 0
    assert "my_net" in cli("--plugin", plugin, "list").out

    write_task(tmp_path)
    bench = ["bench", "phonons", "--model=my_net", "--plugin", plugin, "--data-dir=.", "--out=out"]
    bench += ["--folds=0,1", "--jobs=2", "--set=train.epochs=2", "--set=model.width=8"]
    assert cli(*bench).status == 0
    summary = json.loads(Path("out/phonons/summary.json").read_text())
    assert summary["config"]["model"]["width"] == 8
    assert summary["config"]["graph"]["fold"] is False

    salts(1)[0].write("a.cif")
    predict = ["predict", "out/phonons/fold_0/model.safetensors", "a.cif"]
    assert float(cli(*predict, "--plugin", plugin).rows[0]["last phdos peak"]) > 0

    plugin.write_text(plugin.read_text() + "# edited\n")
    assert "source file differs" in cli(*bench).err

    del registry._registry["my_net"]
    assert re.search("unknown architecture 'my_net'.*--plugin", cli(*predict).err)


def test_an_entry_point_registers(plugin, tmp_path):
    package = tmp_path / "outside-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[gnnzoo.models]\nmy_net = my_net:MyNet\n")
    listing = subprocess.check_output([sys.executable, "-m", "gnnzoo", "list"], text=True)
    assert "my_net" in listing


def test_a_failing_plugin_names_its_line(cli):
    Path("bad.py").write_text("import gnnzoo\n1 / 0\n")
    result = cli("list", "--plugin", "bad.py")
    assert result.status == 2
    assert "bad.py, line 2: ZeroDivisionError" in result.err


def test_a_built_in_name_cannot_be_taken():
    with pytest.raises(gnnzoo.GnnzooError, match="taken"):
        gnnzoo.register("cgcnn")(type("Other", (gnnzoo.Encoder,), {}))


def test_an_encoder_that_pools_is_told_the_shape():
    @gnnzoo.register("pooling")
    class Pooling(gnnzoo.Encoder):
        def forward(self, graph):
            return graph.mean_atoms(graph.z[:, None].float())

    assert "[atoms, width]" in gnnzoo.check("pooling")[0].detail
