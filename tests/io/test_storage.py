import json
import os
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbnx
from gbnx.families.registry import read_node_model
from tests.graphs.test_outlier_attribute import (
    OUTLIER_ROWS,
    assert_no_outlier_cell,
    find_outlier_rows,
    simulate_patients,
)

STORED = Path(__file__).parent / "stored"
for_each_format = pytest.mark.parametrize("suffix", [".graphml", ".json"])


def build_small_model():
    G = nx.DiGraph(learner="hill_climb", rows=143, score_value=-12.5)
    G.add_node("키", intercept=0.1, sigma=1.0, method="ols")
    G.add_node(7, intercept=-1e-300, sigma=1 / 3)
    G.add_node(("visit", 2), intercept=1.7e9, sigma=0.0)
    G.add_edge("키", 7, coefficient=2.0, compelled=False)
    G.add_edge(7, ("visit", 2), coefficient=-0.25, compelled=True, strength=0.85)
    return G


def describe_graph(G):
    """Return the text of all attributes of a graph, with their types."""
    nodes = [(node, sorted(data.items())) for node, data in G.nodes(data=True)]
    arcs = [(u, v, sorted(data.items())) for u, v, data in G.edges(data=True)]
    return repr((type(G), sorted(G.graph.items()), nodes, arcs))


@for_each_format
def test_files_of_version_1_still_load(suffix):
    """Never rewrite these files: add new ones beside them for a new version."""
    assert describe_graph(gbnx.load(STORED / f"version-1{suffix}")) == describe_graph(
        build_small_model()
    )


@for_each_format
def test_a_model_of_version_1_with_levels_answers_as_before(suffix):
    """The release wrote it, with attributes of the user's own whose names now have a meaning."""
    G = gbnx.load(STORED / f"version-1-levels{suffix}")
    assert G.nodes["ill"]["levels"] == '["no", "yes"]' and "level_1" not in G.nodes["ill"]
    assert G.nodes["dose"]["user_kind"] == "log" and G.edges["dose", "ill"]["user_curved"] is True
    answer = gbnx.query(G, given={"ill": 1})
    assert answer.mean["dose"] == pytest.approx(0.517244948842139, rel=1e-12)


@for_each_format
def test_files_of_version_2_still_load(suffix):
    G = gbnx.load(STORED / f"version-2{suffix}")
    row = {"site": 1, "dose": 2, "ill": 1, "grade": 3, "y": 0.5}
    models = [read_node_model(G, node) for node in row]
    log_densities = [
        m.log_density(np.array([row[m.node]], float), np.c_[[row[p] for p in m.parents]] * 1.0)[0]
        for m in models
    ]
    assert log_densities == pytest.approx(
        [-1.14990558306, -1.63289118813, -0.39933482543, -1.00272270355, -0.94547477296], rel=1e-9
    )
    assert models[0].levels == ("A", "B", "키")


@for_each_format
@pytest.mark.parametrize("name", ["version-2-outliers", "version-3"])
def test_a_model_with_outliers_refits_to_its_stored_estimates(tmp_path, name, suffix):
    table, loaded = simulate_patients(), gbnx.load(STORED / f"{name}{suffix}")
    assert_no_outlier_cell(str(loaded.nodes(data=True)))
    gbnx.save(loaded, path := tmp_path / f"again{suffix}")
    assert_no_outlier_cell(path.read_text("utf-8"))
    for G in loaded, gbnx.load(path):
        assert find_outlier_rows(G, table) == OUTLIER_ROWS
        refitted = gbnx.fit(G, table.sample(frac=1, random_state=0))
        for key in "coefficient", "std_error":
            expected = nx.get_edge_attributes(loaded, key)
            assert nx.get_edge_attributes(refitted, key) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("version", "name"), [(1, "user_dispersion"), (2, "user_dispersion"), (3, "dispersion")]
)
def test_an_older_attribute_named_dispersion_stays_the_users(tmp_path, version, name):
    G = nx.DiGraph(gbnx_format=version)
    G.add_node("x", dispersion="wide")
    nx.write_graphml(G, tmp_path / "old.graphml")
    assert gbnx.load(tmp_path / "old.graphml").nodes["x"] == {name: "wide"}


def test_a_version_2_model_that_networkx_read_is_saved_without_its_cells(tmp_path):
    G = nx.read_graphml(STORED / "version-2-outliers.graphml")
    assert find_outlier_rows(G, simulate_patients()) == OUTLIER_ROWS
    gbnx.save(G, tmp_path / "model.json")
    assert_no_outlier_cell((tmp_path / "model.json").read_text("utf-8"))
    assert "MRN-700007" in G.nodes["bmi"]["outliers"]  # The input is not mutated.


@for_each_format
def test_a_newer_version_is_refused(tmp_path, suffix):
    text = (STORED / f"version-1{suffix}").read_text(encoding="utf-8")
    newer = text.replace('"gbnx_format": 1', '"gbnx_format": 4').replace(">1</data", ">4</data")
    (path := tmp_path / f"new{suffix}").write_text(newer, encoding="utf-8")
    with pytest.raises(ValueError, match=r"format version 4.*Upgrade gbnx"):
        gbnx.load(path)


@for_each_format
def test_a_round_trip_changes_nothing(tmp_path, suffix):
    G = build_small_model()
    gbnx.save(G, path := tmp_path / f"model{suffix.upper()}")
    assert (
        describe_graph(gbnx.load(path)) == describe_graph(G) == describe_graph(build_small_model())
    )


def test_networkx_reads_both_formats(tmp_path):
    G = gbnx.random_network(6, seed=1)
    gbnx.save(G, tmp_path / "m.graphml")
    gbnx.save(G, tmp_path / "m.json")
    for H in (
        nx.read_graphml(tmp_path / "m.graphml"),
        nx.node_link_graph(json.loads((tmp_path / "m.json").read_text())),
    ):
        assert dict(H.nodes) == dict(G.nodes) and dict(H.edges) == dict(G.edges)
        assert H.graph["gbnx_format"] == 3


def test_files_written_by_networkx_load(tmp_path):
    G = gbnx.random_network(6, seed=1)
    nx.write_graphml(G, tmp_path / "m.graphml")
    (tmp_path / "m.json").write_text(json.dumps(nx.node_link_data(G)), encoding="utf-16")
    for name in ("m.graphml", "m.json"):
        assert describe_graph(gbnx.load(tmp_path / name)) == describe_graph(G)


text_values = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cn"]))
scalars = st.one_of(text_values, st.integers(), st.floats(allow_nan=False))


@for_each_format
@given(
    labels=st.lists(
        scalars | st.tuples(scalars, scalars), min_size=2, max_size=5, unique_by=(str, hash)
    ),
    value=scalars | st.booleans(),
)
def test_any_scalar_label_and_value_round_trips(tmp_path_factory, suffix, labels, value):
    G = nx.path_graph(labels, nx.DiGraph)
    nx.set_edge_attributes(G, value, "note")
    gbnx.save(G, path := tmp_path_factory.getbasetemp() / f"any{suffix}")
    assert describe_graph(gbnx.load(path)) == describe_graph(G)


@for_each_format
def test_numpy_scalars_become_built_in(tmp_path, suffix):
    G = nx.DiGraph([(np.int64(1), np.str_("b"), {"coefficient": np.float32(0.5)})])
    gbnx.save(G, path := tmp_path / f"m{suffix}")
    assert describe_graph(gbnx.load(path)) == describe_graph(
        nx.DiGraph([(1, "b", {"coefficient": 0.5})])
    )


@for_each_format
def test_labels_are_never_evaluated(tmp_path, suffix):
    names = ["__import__('os').getcwd()", "(1, 2)", "1", "</graphml>"]
    gbnx.save(nx.path_graph(names, nx.DiGraph), path := tmp_path / f"m{suffix}")
    assert list(gbnx.load(path)) == names


@pytest.mark.parametrize(
    ("arc", "name", "message"),
    [
        ((frozenset("a"), "b"), "m.json", "label frozenset"),
        ((((1, 2), 3), "b"), "m.graphml", "flat tuples"),
        ((1, "1"), "m.graphml", "cannot tell 1 from '1'"),
        (("a\x01", "b"), "m.graphml", "cannot hold the character"),
        (("a", "b", {"draws": [1]}), "m.json", "'draws' of 'a' -> 'b'.*list"),
        (("a", "b", {"source": "a paper"}), "m.json", "'source'.*Rename"),
        (("a", "b"), "m.pickle", "End it in .graphml or .json"),
    ],
)
def test_what_cannot_round_trip_is_refused(tmp_path, arc, name, message):
    (path := tmp_path / name).write_text("old")
    with pytest.raises(ValueError, match=message):
        gbnx.save(nx.DiGraph([arc]), path)
    assert path.read_text() == "old"


def test_a_full_disk_leaves_the_old_file(tmp_path, monkeypatch):
    def fail_with_no_space(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "m.json").write_text("old")
    monkeypatch.setattr(os, "fsync", fail_with_no_space)
    with pytest.raises(OSError, match="No space"):
        gbnx.save(build_small_model(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"a,b\n1,2\n",
        b"[1]",
        b"[" * 100_000,
        b"\x80\x04\x95",
        b"<html></html>",
        b'{"nodes": [1], "edges": []}',
        b'{"nodes": [{"id": "a"}], "edges": [{"source": "a"}]}',
        b'{"nodes": [{"id": "a"}], "edges": [{"source": "a", "target": "b"}]}',
        b'{"directed": false, "nodes": [], "edges": []}',
        (STORED / "version-1.graphml").read_bytes()[:900],
    ],
    ids=lambda content: repr(content[:20]),
)
def test_a_damaged_file_is_named(tmp_path, content):
    (path := tmp_path / "broken.json").write_bytes(content)
    with pytest.raises(ValueError, match=r"Cannot load .*broken\.json"):
        gbnx.load(path)
