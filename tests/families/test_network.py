"""Reading a fitted graph: stale equations, labelled draws, and each node's model."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.families.network import Network
from gbnx.fitting.summaries import format_equation


@pytest.fixture(scope="module")
def data():
    x, z, noise = np.random.default_rng(0).normal(size=(3, 500))
    return pd.DataFrame({"x": x + 50, "z": z + 100, "y": 2 * (x + 50) + z + 100 + noise})


@pytest.fixture
def model(data):
    return gbnx.fit(nx.DiGraph([("x", "y"), ("z", "y")]), data)


def query_mean(model, node="y"):
    return gbnx.query(model, node).mean[node]


def remove_edges(G, *edges):
    G = G.copy()
    G.remove_edges_from(edges)
    return G


def fit_single_parent(data, parent):
    return gbnx.fit(nx.DiGraph([(parent, "y")]), data)


CHANGES = {
    "subgraph": lambda G, data: G.subgraph(["x", "y"]),
    "one node": lambda G, data: G.subgraph(["y"]),
    "remove_edge": lambda G, data: remove_edges(G, ("z", "y")),
    "reverse": lambda G, data: G.reverse(),
    "compose": lambda G, data: nx.compose(
        fit_single_parent(data, "x"), fit_single_parent(data, "z")
    ),
    "as many parents": lambda G, data: remove_edges(CHANGES["compose"](G, data), ("z", "y")),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_graph_must_be_refitted(model, data, change):
    stale = CHANGES[change](model, data)
    for call in (
        query_mean,
        gbnx.summary,
        gbnx.total_effects,
        lambda G: format_equation(G, "y"),
        lambda G: gbnx.sample(G, 1),
        lambda G: gbnx.intervene(G, {"y": 0}),
        lambda G: gbnx.counterfactual(G, data, do={"y": 0}),
        lambda G: gbnx.predict(G, data),
        lambda G: gbnx.impute(G, data),
        lambda G: gbnx.log_likelihood(G, data),
    ):
        with pytest.raises(ValueError, match=r"changed since it was fitted.*Refit"):
            call(stale)
    assert query_mean(gbnx.fit(stale, data)) == pytest.approx(data["y"].mean())


@pytest.mark.parametrize("suffix", ["graphml", "json"])
def test_the_mark_survives_relabelling_and_files(model, data, tmp_path, suffix):
    gbnx.save(nx.relabel_nodes(model, {"x": "z", "z": 1, "y": ("y", 2)}), tmp_path / f"m.{suffix}")
    loaded = gbnx.load(tmp_path / f"m.{suffix}")
    assert gbnx.query(loaded).mean.tolist() == pytest.approx(data[list(model)].mean().tolist())
    loaded.remove_node(1)
    with pytest.raises(ValueError, match="Refit"):
        gbnx.query(loaded)


def test_changes_that_leave_every_equation_true(model, data):
    assert query_mean(model.subgraph(["x", "z"]), "x") == pytest.approx(data["x"].mean())
    assert query_mean(nx.compose(fit_single_parent(data, "x"), model)) == pytest.approx(
        data["y"].mean()
    )
    assert query_mean(gbnx.intervene(model, {"y": 3})) == 3
    model.edges["x", "y"]["coefficient"] += 1
    assert query_mean(model) == pytest.approx(data["y"].mean() + data["x"].mean())
    model.remove_edges_from(list(model.edges))
    del model.nodes["y"]["parent_set"]
    assert query_mean(model) == model.nodes["y"]["intercept"]


def test_a_model_stored_without_marks_answers(model, data):
    for attributes in (*model.nodes.values(), *model.edges.values()):
        del attributes["parent_set"]
    assert query_mean(model) == pytest.approx(data["y"].mean())


def test_a_drawing_shows_no_stale_equation(model, tmp_path):
    def render_page(G, **options):
        gbnx.draw(G, **options).save(tmp_path / "drawing.html")
        return (tmp_path / "drawing.html").read_text("utf-8")

    start, slope = (
        format_equation(model, "y")[:9],
        f"coefficient {model['x']['y']['coefficient']:.4g}",
    )
    subgraph_page = render_page(model.subgraph(["x", "y"]), coefficients=True)
    assert start in render_page(model)
    assert start not in subgraph_page
    assert format_equation(model, "x") in subgraph_page
    assert slope in subgraph_page
    assert slope not in render_page(model.reverse())
    with pytest.raises(ValueError, match="Refit"):
        gbnx.draw(model.reverse(), coefficients=True)


@pytest.mark.parametrize("names", [{"x": "w"}, {"x": "z", "z": "x"}])
def test_draws_follow_their_nodes(model, data, names):
    posterior = gbnx.posterior(model, data, draws=200, seed=0)
    slopes, before = posterior.coefficient["x", "y"], gbnx.summary(posterior)
    nx.relabel_nodes(posterior.model, {old: (new,) for old, new in names.items()}, copy=False)
    nx.relabel_nodes(posterior.model, {(new,): new for new in names.values()}, copy=False)
    x = names["x"]
    assert slopes.mean() == pytest.approx(2, abs=0.15)
    assert posterior.coefficient[x, "y"].tolist() == slopes.tolist()
    assert gbnx.total_effect(posterior, x, "y").tolist() == slopes.tolist()
    assert posterior.intercept[x].mean() == pytest.approx(50, abs=0.2)
    after = gbnx.summary(posterior)
    assert after.set_index("estimate")["lower"].to_dict() == pytest.approx(
        before.set_index("estimate")["lower"].to_dict()
    )
    posterior.model.remove_edge(x, "y")
    with pytest.raises(ValueError, match="Refit"):
        gbnx.query(posterior)


def test_a_posterior_is_refused_where_one_draw_would_be_used(model, data):
    posterior = gbnx.posterior(model, data, draws=2, seed=0)
    for call in (gbnx.total_effects, lambda model: gbnx.predict(model, data)):
        with pytest.raises(TypeError, match="not a Posterior"):
            call(posterior)


def test_the_node_models_give_the_joint_density(model, data):
    network, total = Network.from_model(model), 0
    for v in network.order:
        node_model = network.get_node_model(v)
        parent_values = data[list(node_model.parents)].to_numpy().T[:, None]
        total += node_model.log_density(data[node_model.node].to_numpy(), parent_values)[0]
    np.testing.assert_allclose(total, gbnx.log_likelihood(model, data))


def test_a_family_is_kept_until_its_node_is_held_constant(model, data):
    model = gbnx.fit(model, gbnx.Dataset(data.round(), kinds={"y": "count"}))
    network = Network.from_model(model)
    y = network.nodes.index("y")
    assert network.get_node_model(y).kind == "count"
    fixed_network = network.fix_nodes(np.array([y]), np.ones(1))
    assert (
        fixed_network.get_node_model(y).kind == "gaussian"
        and fixed_network.supports["y"].is_integer
    )
    assert not network.select_subnetwork(~network.build_mask([y])).families
