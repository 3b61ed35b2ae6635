"""Importing a library can take longer than all the work of a small command."""

import subprocess
import sys

import networkx as nx
import pytest

import gbnx

SCRIPT = """
import atexit, sys
from gbnx.cli import main
atexit.register(lambda: print("\\n" + " ".join(sys.modules)))
main(sys.argv[1:])
"""
ALWAYS_UNUSED = "matplotlib joblib rich statsmodels.api gbnx.report gbnx.search.orders"


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("--help", "numpy pandas networkx"),
        ("query model.json d --do a=1 --given b=0", "scipy numba statsmodels graphviz"),
        ("sample model.json -n 5", "scipy numba statsmodels graphviz"),
        ("draw model.json -o model.svg", "scipy numba statsmodels"),
        ("compare model.json model.json", "scipy.linalg statsmodels graphviz"),
        ("fit model.json table.csv -o again.json", "numba graphviz"),
        ("check model.json table.csv", "scipy.stats statsmodels graphviz"),
    ],
)
def test_a_small_command_imports_only_what_it_uses(tmp_path, collider, command, unused):
    collider.to_csv(table := tmp_path / "table.csv", index=False)
    gbnx.save(gbnx.fit(nx.DiGraph(["ac", "bc", "cd"]), collider), table.with_name("model.json"))
    words = [str(tmp_path / word) if "." in word else word for word in command.split()]
    process = subprocess.run([sys.executable, "-c", SCRIPT, *words], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    loaded = set(process.stdout.splitlines()[-1].split())
    assert "gbnx.cli" in loaded
    assert not loaded & {*ALWAYS_UNUSED.split(), *unused.split()}
