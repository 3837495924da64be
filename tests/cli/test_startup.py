import os
import subprocess
import sys
from pathlib import Path

import gnnzoo


def test_help_imports_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "gnnzoo", "bench", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "--folds" in process.stdout
    assert "typer" in imported
    assert not imported & {"torch", "numpy"}


def test_every_public_name_resolves():
    assert all(callable(getattr(gnnzoo, name)) for name in gnnzoo.__all__)


def test_a_shell_gets_completions():
    asked = {
        "_GNNZOO_COMPLETE": "complete_bash",
        "COMP_WORDS": "gnnzoo predict form",
        "COMP_CWORD": "2",
    }
    command = [sys.executable, "-m", "gnnzoo"]
    process = subprocess.run(command, env=os.environ | asked, capture_output=True, text=True)
    assert process.stdout.split() == ["formation-energy"]


def test_a_usage_error_has_status_2(cli):
    assert cli("predict").status == 2


def test_listing_and_scoring_import_no_pyg():
    Path("a.xyz").write_text(
        '2\nLattice="0 2.7 2.7 2.7 0 2.7 2.7 2.7 0" energy=-10.8\nSi 0 0 0\nSi 1.35 1.35 1.35\n'
    )
    program = (
        "import sys, gnnzoo.cli; gnnzoo.cli.models.list_architectures(); "
        "gnnzoo.evaluate('silicon-potential', 'a.xyz'); gnnzoo.show('a.xyz@0'); "
        "print('torch_geometric' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "graphconv" in output and output.split()[-1] == "False"
