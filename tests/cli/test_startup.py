import os
import subprocess
import sys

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
