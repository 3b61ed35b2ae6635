import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbnx
from gbnx.graphs.arrays import from_matrix, to_matrix
from gbnx.graphs.extension import extend_to_dag
from tests.brute_force import (
    draw_true_constraints,
    find_colliders,
    list_equivalent_dags,
    obeys_constraints,
    read_pattern,
    to_arc_set,
)

dags = st.builds(
    gbnx.random_dag, st.integers(1, 6), degree=st.floats(0, 3), seed=st.integers(0, 10_000)
)


@settings(max_examples=200)
@given(dags, st.integers(0, 100))
def test_a_cpdag_is_the_union_of_its_class(G, seed):
    members = list(list_equivalent_dags(G))
    assert set(gbnx.cpdag(G).edges) == {arc for H in members for arc in H.edges}
    constraints = draw_true_constraints(G, seed)
    expected = {arc for H in members if obeys_constraints(H, constraints) for arc in H.edges}
    assert set(gbnx.cpdag(G, constraints=constraints).edges) == expected


def test_meeks_fourth_rule():
    G = nx.DiGraph(map(tuple, ["ux", "uw", "uv", "xw", "wv"]))
    result = gbnx.cpdag(G, constraints=gbnx.Constraints(required=[("x", "w"), ("w", "v")]))
    assert result.edges["u", "v"]["compelled"]
    assert not result.edges["u", "x"]["compelled"]


@pytest.mark.parametrize("learner", ["hc", "tabu", "mmhc"])
def test_cpdags_match_bnlearn(reference, dental_constraints, learner):
    for stored in (reference[learner]["unconstrained"], reference[learner]["constrained"]):
        G = nx.DiGraph(stored["arcs"])
        assert set(gbnx.cpdag(G).edges) == read_pattern(stored["cpdag"])
    assert set(gbnx.cpdag(G, constraints=dental_constraints).edges) == read_pattern(
        stored["cpdag_with_constraints"]
    )


@given(dags)
def test_an_extension_is_in_the_class(G):
    nodes = tuple(G)
    H = from_matrix(extend_to_dag(to_matrix(gbnx.cpdag(G).edges, nodes)), nodes)
    assert nx.is_directed_acyclic_graph(H)
    assert nx.utils.edges_equal(H.to_undirected().edges, G.to_undirected().edges)
    assert find_colliders(H) == find_colliders(G)


@given(dags)
def test_a_blanket_is_the_moral_neighborhood(G):
    for node, neighbors in nx.moral_graph(G).adjacency():
        assert gbnx.markov_blanket(G, node) == set(neighbors)
        assert gbnx.markov_blanket(gbnx.cpdag(G), node) == set(neighbors)


@given(st.integers(0, 10_000), st.booleans())
def test_distances_count_pairs(seed, as_class):
    G, H = (gbnx.random_dag(6, degree=3, seed=seed + i) for i in range(2))
    A, B = (nx.to_numpy_array(gbnx.cpdag(X) if as_class else X) for X in (G, H))
    assert gbnx.shd(G, H, cpdag=as_class) == ((A != B) | (A != B).T).sum() / 2
    difference = gbnx.compare(G, H)
    assert difference.true_positives == len(G.edges & H.edges)
    assert difference.false_positives == len(H.edges - G.edges)
    assert difference.false_negatives == len(G.edges - H.edges)


def test_invalid_graphs_raise_with_the_cause():
    with pytest.raises(ValueError, match="'a' -> 'b' -> 'a'"):
        gbnx.cpdag(nx.DiGraph(["ab", "ba"]))
    with pytest.raises(ValueError, match="only one has 'b', 'c'"):
        gbnx.shd(nx.DiGraph(["ab"]), nx.DiGraph(["ac"]))
    with pytest.raises(ValueError, match="'a' -> 'b' is forbidden"):
        gbnx.cpdag(nx.DiGraph(["ab"]), constraints=gbnx.Constraints(tiers=["b", "a"]))
    with pytest.raises(TypeError, match="DiGraph"):
        gbnx.cpdag(nx.Graph())


def test_model_strings_match_bnlearn(dental, dental_constraints, reference):
    stored = reference["hc"]["constrained"]
    assert (
        gbnx.to_model_string(gbnx.hill_climb(dental, constraints=dental_constraints))
        == stored["modelstring"]
    )
    assert set(gbnx.from_model_string(stored["modelstring"]).edges) == to_arc_set(stored["arcs"])


@given(st.lists(st.text("a []|:\\\n키", min_size=1), unique=True, max_size=5), st.integers(0, 99))
@pytest.mark.filterwarnings("ignore:Only gbnx can read")
def test_model_strings_round_trip_any_name(names, seed):
    G = gbnx.random_dag(names, seed=seed)
    assert nx.utils.graphs_equal(gbnx.from_model_string(gbnx.to_model_string(G)), G)


@pytest.mark.parametrize(
    ("text", "message"),
    [("[a][b|a", "character 4"), ("[a][a]", "two brackets"), ("[a|b]", "'b'"), ("[a|a]", "cycle")],
)
def test_invalid_model_strings_raise(text, message):
    with pytest.raises(ValueError, match=message):
        gbnx.from_model_string(text)


@pytest.mark.parametrize("shape", ["even", "hubs"])
def test_random_networks(shape):
    model = gbnx.random_network(200, degree=4, shape=shape, seed=1)
    assert nx.is_directed_acyclic_graph(model)
    assert model.number_of_edges() == 400
    assert all(0.25 <= abs(slope) <= 1 for *_, slope in model.edges(data="coefficient"))
    assert (max(dict(model.out_degree).values()) > 30) == (shape == "hubs")
    assert nx.utils.graphs_equal(model, gbnx.random_network(200, degree=4, shape=shape, seed=1))
    assert gbnx.random_dag(5, degree=99, shape=shape).number_of_edges() == 10
