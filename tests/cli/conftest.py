from types import SimpleNamespace

import networkx as nx
import pytest

import gbnx
from gbnx.cli import main


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys, collider):
    """Run a command in a directory that holds table.csv, and model.json: y = 1 + 2 x + noise."""
    monkeypatch.chdir(tmp_path)
    collider.to_csv("table.csv", index=False)
    model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    model.add_node("x", intercept=0.0, sigma=1.0)
    model.add_node("y", intercept=1.0, sigma=1.0)
    gbnx.save(model, "model.json")

    def run_command(*arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert stop.value.code == code, err
        return SimpleNamespace(out=out, err=err)

    return run_command
