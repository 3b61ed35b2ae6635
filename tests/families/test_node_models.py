import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gbnx
from gbnx.families.continuous import NormalFamily
from gbnx.families.registry import read_node_model

COLLIDER = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])


def test_the_models_of_the_nodes_make_up_the_joint_density(collider):
    G = nx.DiGraph([("a", "b"), ("a", "c"), ("b", "c")])
    fitted, table = gbnx.fit(G, collider), collider[list(G)]
    total, covariance = 0.0, table.cov().to_numpy()
    for node in G:
        model = read_node_model(fitted, node)
        total += model.log_density(table[node].to_numpy(), table[list(model.parents)].to_numpy().T)
    # Each variance has its own degrees of freedom.
    root = np.linalg.cholesky(covariance) * np.sqrt(199 / np.array([199, 198, 197]))
    assert total == pytest.approx(
        stats.multivariate_normal(table.mean(), root @ root.T).logpdf(table)
    )


def test_parameters_broadcast_over_their_draws():
    slopes = np.array([[1.0, 2.0], [10.0, 20.0]])[:, :, None]
    model = NormalFamily.from_equation(
        ("a", "b", "y"), np.array([[0.0], [5]]), slopes, np.array([[1.0], [3]])
    )
    draws = model.sample(np.ones((2, 2, 20_000)), np.random.default_rng(0))
    assert draws.mean(axis=1) == pytest.approx([11, 27], abs=0.1)
    assert draws.std(axis=1) == pytest.approx([1, 3], rel=0.03)


def test_a_node_without_noise_has_no_density():
    with pytest.raises(ValueError, match="'y' has no noise"):
        NormalFamily.from_equation(("y",), 1.0, np.empty(0), 0.0).log_density(
            np.ones(3), np.empty((0, 3))
        )


def test_an_unknown_kind_raises_an_error(collider):
    G = COLLIDER.copy()
    G.nodes["a"]["kind"] = "median"
    with pytest.raises(ValueError, match="'kind' of 'a' must be one of 'gaussian'"):
        gbnx.fit(G, collider)


@pytest.mark.parametrize("kind", ["gaussian", "log", "sqrt", "binary"])
@pytest.mark.parametrize("edge", [{}, {"curved": True}, {"scale": "log"}])
@pytest.mark.parametrize("flag", [None, "slopes_by_level", "sigma_by_level"])
def test_the_likelihood_of_one_parent_is_the_log_density_up_to_a_constant(kind, edge, flag):
    rng = np.random.default_rng(0)
    x, g = rng.lognormal(0, 0.5, 200), rng.integers(0, 3, 200)
    y = np.maximum(x + g + rng.normal(size=200) - 1, 0)  # Some are zero.
    table = pd.DataFrame({"x": x, "g": g, "y": y > 1 if kind == "binary" else y}).astype(float)
    G = nx.DiGraph([("x", "y", edge), ("g", "y", {flag: True} if flag else {})])
    model = read_node_model(
        gbnx.fit(G, gbnx.Dataset(table, kinds={"g": "categorical", "y": kind})), "y"
    )
    parent_values, values = table[list(model.parents)].to_numpy().T, table["y"].to_numpy()
    for j in range(2):
        permuted, likelihood = (
            parent_values.copy(),
            model.build_parent_likelihood(j, values, parent_values),
        )
        permuted[j] = rng.permutation(parent_values[j])
        expected = model.log_density(values, permuted) - model.log_density(values, parent_values)
        assert likelihood(permuted[j]) - likelihood(parent_values[j]) == pytest.approx(
            expected, abs=1e-9
        )
