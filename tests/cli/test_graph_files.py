from pathlib import Path

import pytest

import gbnx


@pytest.mark.parametrize("format", ["csv", "json", "table"])
def test_the_arcs_that_learn_prints_are_a_graph(run_command, format):
    printed = run_command("learn", "table.csv", "-o", "graph.dagitty", "--format", format).out
    Path("arcs.txt").write_text(printed)
    G = gbnx.load("arcs.txt")
    assert G.edges and set(G.edges) == set(gbnx.load("graph.dagitty").edges)
    assert run_command("fit", "arcs.txt", "table.csv").out


def test_a_drawing_and_inline_dagitty_are_graphs(run_command):
    run_command("draw", "model.json", "-o", "model.dot")
    assert run_command("compare", "model.dot", "dag { x -> y }").out == "from,to,status\nx,y,same\n"


def test_fit_saves_only_where_the_parameters_are_kept(run_command):
    refused = run_command("fit", "model.json", "table.csv", "-o", "model.dagitty", code=1)
    assert "must end in .graphml or .json" in refused.err
