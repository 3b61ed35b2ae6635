"""Structure learning with count nodes, as parents and as children."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

pytestmark = pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")


def simulate_count_network(seed, node_count=12, row_count=1000):
    """Return a DAG and its table, in which every third node is negative binomial."""
    rng = np.random.default_rng(seed)
    truth, columns = gbnx.random_dag(node_count, degree=2.5, seed=seed), {}
    kinds = dict.fromkeys(list(truth)[::3], "count")
    for node in nx.topological_sort(truth):
        predictor = np.zeros(row_count)
        for parent in truth.pred[node]:
            standardized = (columns[parent] - columns[parent].mean()) / columns[parent].std()
            predictor += rng.choice([-1, 1]) * rng.uniform(0.5, 1) * standardized
        if node in kinds:
            mean = rng.uniform(1, 6) * np.exp(0.4 * predictor)
            columns[node] = rng.negative_binomial(5, 5 / (5 + mean))
        else:
            columns[node] = rng.normal(predictor)
    return truth, gbnx.Dataset(pd.DataFrame(columns)[list(truth)], kinds=kinds)


def count_wrong_links(G, truth):
    return len(set(map(frozenset, G.edges)) ^ set(map(frozenset, truth.edges)))


def test_learn_recovers_networks_with_count_nodes_and_keeps_their_kind():
    wrong_count = link_count = 0
    for seed in range(6):
        truth, data = simulate_count_network(seed)
        G = gbnx.learn(data)
        assert {node for node, kind in G.nodes(data="kind") if kind == "count"} == set(
            data.stated_kinds
        )
        wrong_count += count_wrong_links(G, truth)
        link_count += truth.size()
    assert wrong_count <= 0.1 * link_count


@pytest.mark.parametrize("learner", [gbnx.learn, gbnx.hill_climb, gbnx.pc])
def test_every_route_to_a_graph_keeps_the_kind(learner):
    _, data = simulate_count_network(0, node_count=6)
    averaged = gbnx.average(gbnx.bootstrap(data, learner, replicates=5, seed=0))
    for G in learner(data), averaged:
        assert {node for node, kind in G.nodes(data="kind") if kind == "count"} == set(
            data.stated_kinds
        )


def test_a_count_separates_its_parent_from_its_child():
    p_values = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=300)
        y = rng.poisson(np.exp(1 + 0.6 * x))
        table = pd.DataFrame({"x": x, "y": y, "z": rng.normal(y / 2)})
        data = gbnx.Dataset(table, kinds={"y": "count"})
        p_values.append(gbnx.independence_test(data, "x", "z", "y").p_value)
    assert np.mean(np.less(p_values, 0.05)) <= 0.1
