import enum
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import gnnzoo
from gnnzoo.models import registry
from gnnzoo.models.trial import encoder_fingerprint
from gnnzoo.models.zoo.schnet import SchNet
from tests.samples import TINY, salt_table, salts, write_task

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
    assert "plug-in file differs" in cli(*bench).err
    plugin.write_text(plugin.read_text().replace("silu", "tanh"))
    assert "computes other values" in cli(*predict, "--plugin", plugin).err

    del registry._registry["my_net"]
    assert re.search("unknown architecture 'my_net'.*--plugin", cli(*predict).err)


def test_the_manuals_encoder_of_formulas_checks_trains_and_predicts(cli):
    Path("my_mix.py").write_text(re.findall(r"```python\n(.*?)```", GUIDE.read_text(), re.S)[1])
    checked = cli("check", "my_mix", "--plugin", "my_mix.py")
    assert checked.status == 0 and re.search("formula multiple +passed", checked.out)

    shares = range(1, 40)
    table = {"formula": [f"Cu{x}Ni{40 - x}" for x in shares], "y": [x / 40 for x in shares]}
    settings = {"train.epochs": 30, "model.width": 8, "model.depth": 1}
    model = gnnzoo.fit(table, "y", "my_mix", settings=settings)
    assert model.predict(["CuNi3", "Cu3Ni"])["y"] == pytest.approx([0.25, 0.75], abs=0.05)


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


@pytest.mark.parametrize(
    ("forward", "message"),
    [
        (lambda self, g: g.mean_atoms(g.z[:, None].float()), r"\[atoms, width\]"),
        (lambda self, g: gnnzoo.Features(g.z[:, None], g.z[None]), r"\[structures, width\]"),
        (lambda self, g: g.charge, r"test_registry.py, line \d+: AttributeError"),
    ],
)
def test_a_faulty_forward_is_named_before_any_data_are_read(forward, message):
    gnnzoo.register("faulty")(type("Faulty", (gnnzoo.Encoder,), {"forward": forward}))
    with pytest.raises(gnnzoo.GnnzooError, match=message):
        gnnzoo.fit("no such file", model="faulty")


def test_arguments_arrive_as_their_types_say():
    class Mode(enum.Enum):
        PLAIN, FANCY = "plain", "fancy"

    @gnnzoo.register("wrapper")
    class Wrapper(SchNet):
        def __init__(self, mode: Mode = Mode.PLAIN, sizes=(8, 8), rate=0, act=torch.relu, **kwargs):
            super().__init__(**kwargs)
            self.given = (mode, sizes, rate, act)

    settings = {"model": {"mode": "fancy", "rate": 0.1, "width": 4}, "train.epochs": 1}
    model = gnnzoo.fit(salt_table(12), "y", "wrapper", settings=settings)
    assert model.encoder.given == (Mode.FANCY, (8, 8), 0.1, torch.relu)
    assert not model.card.graph.fold  # a subclass makes no promise of its own


def test_an_encoder_edited_in_a_notebook_gets_no_old_score():
    def define(gain):
        @gnnzoo.register("cell")
        class Cell(SchNet):
            def forward(self, graph):
                return gain * super().forward(graph)

        return gnnzoo.fit(salt_table(12), "y", "cell", settings=TINY)

    define(1), define(1)
    with pytest.raises(gnnzoo.GnnzooError, match="encoder's code differs"):
        define(2)


@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        (
            gnnzoo.GraphSpec(
                cutoff=8, neighbors=12, soft=True, angles=2, harmonics=2, triplets=True
            ),
            [71.2653, 2.801, -13.1943, 111.4364, -4.7266],
        ),
        (
            gnnzoo.GraphSpec(vectors=True, bonds=True),
            [94.1339, -132.7504, -65.3974, -102.4997, -12.6966],
        ),
    ],
)
def test_fingerprints_are_those_that_earlier_releases_stored(spec, stored):
    names = ["z", "batch", "edge_index", "edge_length", "atom_weight", "edge_weight"]
    names += ["edge_vector", "edge_fade", "edge_angles", "edge_harmonics", "triplet_index"]
    names += ["triplet_cosine", "triplet_weight", "edge_bond", "angle_index", "dihedral_index"]

    class Echo(gnnzoo.Encoder):
        def forward(self, graph):
            fields = [getattr(graph, name) for name in names]
            values = torch.cat([x.flatten().float() for x in fields if x is not None])
            return values.expand(len(graph.z), -1)

    assert encoder_fingerprint(Echo(), spec) == pytest.approx(stored, abs=1e-3)
