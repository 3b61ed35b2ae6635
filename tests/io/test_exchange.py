"""Interoperability of stored networks with other programs."""

import json

import networkx as nx
import pytest

import gbnx


def test_igraph_round_trip_with_mixed_int_and_float_attributes(tmp_path):
    igraph = pytest.importorskip("igraph")
    G = nx.DiGraph([("a", "b")])
    nx.set_node_attributes(G, {"a": 1, "b": 1.5}, "sigma")
    gbnx.save(G, path := str(tmp_path / "g.graphml"))
    assert igraph.Graph.Read_GraphML(path).vs["sigma"] == [1, 1.5]
    igraph.Graph.TupleList([("x", "y")], directed=True).write_graphml(path)
    assert list(gbnx.load(path).edges) == [("x", "y")]


def test_graph_id_and_numbered_labels_round_trip(tmp_path):
    G = nx.DiGraph(id="trial")
    G.add_node("n0", name="dose")
    gbnx.save(G, path := tmp_path / "g.graphml")
    assert nx.utils.graphs_equal(gbnx.load(path), G)


def test_json_key_links_is_accepted(tmp_path):
    stored = nx.node_link_data(nx.DiGraph([("a", "b")]), edges="links")
    (path := tmp_path / "g.json").write_text(json.dumps(stored))
    assert list(gbnx.load(path).edges) == [("a", "b")]


@pytest.mark.filterwarnings("error")
def test_a_backslash_in_a_model_string_is_read_and_written_as_in_bnlearn():
    text = r"[a\b][y|a\b]"  # From bnlearn's modelstring.
    assert gbnx.to_model_string(nx.DiGraph([(r"a\b", "y")])) == text
    assert list(gbnx.from_model_string(text).edges) == [(r"a\b", "y")]


@pytest.mark.parametrize("name", ["a:b", "a[1]", "a|b", "a\\", r"a\\b", r"a\:"])
def test_a_model_string_that_bnlearn_cannot_read_issues_a_warning(name):
    with pytest.warns(gbnx.GbnxWarning, match="Only gbnx can read"):
        text = gbnx.to_model_string(nx.DiGraph([(name, "y")]))
    assert list(gbnx.from_model_string(text).edges) == [(name, "y")]
