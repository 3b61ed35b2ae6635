import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

KINDS = ["gaussian", "log", "zeros", "sqrt", "binary", "categorical", "ordinal"]


def fit_random_model(seed):
    """Fit a random graph, with random kinds and forms, to simulated rows."""
    rng, linear = np.random.default_rng(seed), gbnx.random_network(7, degree=3, seed=seed)
    z = gbnx.sample(linear, 400, seed=seed)
    z = (z - z.mean()) / z.std() + rng.normal(size=z.shape) / 2
    G, rows = nx.empty_graph(linear, nx.DiGraph), {}
    for node, kind in zip(G, rng.choice(KINDS, 7).tolist(), strict=True):
        positive_values, codes = np.exp(z[node] / 3), np.digitize(z[node], [-0.5, 0.5]) * 2 + 1
        rows[node] = {
            "log": positive_values,
            "zeros": np.maximum(positive_values - 0.7, 0),
            "sqrt": np.maximum(z[node] + 1, 0) ** 2,
            "binary": (z[node] > 0.3) * 1,
            "categorical": codes,
            "ordinal": codes,
        }.get(kind, z[node])
        G.nodes[node]["kind"] = "log" if kind == "zeros" else kind
    for tail, head in linear.edges:
        discrete = [G.nodes[v]["kind"] in KINDS[4:] for v in (tail, head)]
        forms = ["curved"] if not discrete[0] else ["slopes_by_level", "sigma_by_level"]
        forms = [] if all(discrete) else forms
        G.add_edge(tail, head, **{form: True for form in forms if rng.random() < 0.3})
    rows = pd.DataFrame(rows)
    return gbnx.fit(G, rows), rows, rng


@pytest.mark.parametrize("seed", range(8))
def test_random_questions_agree_with_brute_force(seed, brute_force):
    model, rows, rng = fit_random_model(seed)
    set_node, bounded, *observed = rng.permutation(list(model))[:4].tolist()
    case = rows.iloc[seed]
    given, do, low = (
        case[observed].to_dict(),
        {set_node: case[set_node]},
        rows[bounded].quantile(0.6),
    )
    low = rows[bounded][rows[bounded] >= low].min()
    reference = brute_force(model, given, do, size=200_000)
    reference.condition_on(reference.rows[bounded] >= low)
    for nodes in (None, *model):
        answer = gbnx.query(model, nodes, given=given | {bounded: (low, None)}, do=do)
        reference.assert_answer(answer)

    reference = brute_force(model, given, size=200_000)
    table = pd.DataFrame([given])
    assert abs(gbnx.log_likelihood(model, table)[0] - np.log(reference.density)) < 0.04
    means, stds = gbnx.predict(model, table, std=True)
    for node in set(model) - set(observed):
        if model.nodes[node]["kind"] != "categorical":
            tolerance = means.attrs["error"] * stds.at[0, node]
            reference.assert_mean(means.at[0, node], reference.rows[node], tolerance)
