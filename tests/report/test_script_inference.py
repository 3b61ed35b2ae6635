"""The page's inference against the library's, on simulated networks with every kind of term."""

from dataclasses import dataclass
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import gbnx
from gbnx.data.columns import Support
from gbnx.data.levels import get_level_values
from gbnx.families.family import Family
from gbnx.families.registry import read_node_model
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.report.explorer import NetworkCatalog
from gbnx.report.script_tables import export_regression
from tests.inference.test_joint_lags import ARCS, series

TEMPLATES = Path(gbnx.__file__).parent / "report" / "templates"
QUERY_SCRIPT = """([network, evidence, interventions]) => {
    const generator = answerQueries([[network, new Map(evidence), new Map(interventions)]]);
    try {
        for (;;) { const { value, done } = generator.next(); if (done) return value[0]; }
    } catch (error) { if (error instanceof QueryError) return error.message; throw error; }
}"""


@pytest.fixture(scope="module")
def script(chromium):
    page = chromium.new_page()
    for name in ("regressions", "inference", "formatting"):
        page.add_script_tag(path=TEMPLATES / f"{name}.js")
    yield page
    page.close()


@pytest.fixture(scope="module")
def model():
    rng, n = np.random.default_rng(0), 1500
    site, e = rng.choice(3, n, p=[0.6, 0.37, 0.03]), rng.normal(size=(6, n))
    sick = (x := site + e[0]) + rng.logistic(size=n) > 1
    cost = np.exp(0.3 * x**2 / (1 + abs(x)) + 0.4 * e[1])
    y = np.sin(x) * (1 + site) + x * sick + np.log(cost) + (0.4 + 0.4 * sick) * e[2]
    grade = np.digitize(y + rng.logistic(size=n), [-1, 1, 3])
    frame = pd.DataFrame(
        {
            "site": np.array(["a", "b", "rare"])[site],
            "x": x,
            "sick": np.where(sick, "yes", "no"),
            "cost": cost,
            "y": y,
            "grade": np.array([1, 2, 5, 9])[grade],
            "visits": np.maximum(0.5 * grade + 0.5 * e[3], 0) ** 2,
            "days": np.floor(np.exp(0.15 * np.array([1, 2, 5, 9])[grade] + 0.5 * e[4] - 0.3)),
            "plan": np.array(list("pqr"))[
                (np.c_[0 * x, y / 2, sick - x] + rng.gumbel(size=(n, 3))).argmax(axis=1)
            ],
            "z": 2 * y + 0.05 * e[5],
        }
    )
    G = nx.empty_graph(frame, nx.DiGraph)
    G.add_edges_from([("site", "x"), ("x", "sick"), ("cost", "y"), ("y", "grade"), ("y", "z")])
    G.add_edges_from([("grade", "visits"), ("grade", "days"), ("y", "plan"), ("visits", "plan")])
    G.add_edges_from([("x", "cost"), ("x", "y"), ("x", "plan")], curved=True)
    G.add_edges_from([("site", "y"), ("sick", "plan"), ("sick", "y")], slopes_by_level=True)
    G.add_edge("sick", "y", sigma_by_level=True)
    kinds = {"cost": "log", "days": "log", "visits": "sqrt", "grade": "ordinal"}
    return gbnx.fit(G, gbnx.Dataset(frame, kinds=kinds))


def export_network(model):
    columns = dict.fromkeys(model)  # Only a tabulated family reads the values.
    return [export_regression(model, node, columns) for node in model]


def run_query(script, model, given, do):
    def encode_settings(values):
        return [
            [list(model).index(v), levels.index(x) if (levels := get_node_levels(model, v)) else x]
            for v, x in values.items()
        ]

    return script.evaluate(
        QUERY_SCRIPT, [export_network(model), encode_settings(given), encode_settings(do)]
    )


def test_each_regression_is_the_librarys_far_beyond_the_data(script, model):
    rng, codes, values = np.random.default_rng(1), [], {}
    for node in model:
        levels = get_node_levels(model, node)
        numbers = rng.normal(0, 5, 200) if node in "xyz" else rng.poisson(2, 200) * 1.5
        codes.append((rng.choice(len(levels), 200) if levels else numbers).tolist())
        values[node] = get_level_values(levels)[codes[-1]] if levels else numbers
    for node, regression in zip(model, export_network(model), strict=True):
        family = read_node_model(model, node)
        given = np.reshape([values[parent] for parent in family.parents], (-1, 200))
        actual = script.evaluate(
            """([regression, values]) => {
                const noise = Array(200).fill(1);
                const { probabilities, samples } = sampleNode(regression, values, noise);
                return probabilities?.map((row) => [...row]) ?? [...samples];
            }""",
            [regression, codes],
        )
        if get_node_levels(model, node):
            expected = family.compute_probabilities(given)
        else:
            expected = family.transform.inverse(
                family.compute_location(given) + family.compute_sigma(given)
            )
        np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-12, err_msg=node)


@pytest.mark.parametrize(
    ("given", "do"),
    [
        ({}, {}),
        ({}, {"site": "rare", "cost": 3}),
        ({"plan": "r", "grade": 9}, {"sick": "no"}),
        ({"visits": 0, "days": 0}, {}),
        ({"y": 1.5, "cost": 2}, {}),
        ({"x": 7}, {}),
    ],
)
def test_answers_are_those_of_query_within_the_stated_error(script, model, given, do):
    actual = dict(zip(model, run_query(script, model, given, do), strict=True))
    assert all(actual.pop(node)["isFixed"] for node in (*given, *do))
    expected = gbnx.query(model, list(actual), given=given, do=do)
    for node, estimate in actual.items():
        truth = (
            expected.probabilities(node) if get_node_levels(model, node) else expected.mean[node]
        )
        # The stated error is three standard errors, and these tests compare 90 figures.
        tolerance = 4 / 3 * np.array(estimate["errors"]) + expected.error * estimate["std"]
        assert (np.abs(np.array(estimate["means"]) - truth) <= tolerance).all(), node
        assert max(estimate["errors"]) < 0.1 * estimate["std"], node
    bounds = expected.quantile([0.018, 0.032, 0.968, 0.982])
    for node in actual.keys() & {"x", "cost", "y", "visits", "days"}:
        low, high = actual[node]["interval"]
        assert bounds[node].iloc[0] <= low <= bounds[node].iloc[1], node
        assert bounds[node].iloc[2] <= high <= bounds[node].iloc[3], node


def test_rare_evidence_gives_what_a_grid_does(script, model):
    # A cost of 60 is far beyond any simulated row. Only site and x are its ancestors.
    x, site = np.meshgrid(np.linspace(-25, 25, 5001), [0.0, 1.0, 2.0])
    weights = np.exp(
        read_node_model(model, "site").log_density(site, np.empty((0, *x.shape)))
        + read_node_model(model, "x").log_density(x, site[None])
        + read_node_model(model, "cost").log_density(np.full(x.shape, 60.0), x[None])
    )
    weights /= weights.sum()
    sites, estimate, *_ = run_query(script, model, {"cost": 60}, {})
    assert estimate["means"][0] == pytest.approx((weights * x).sum(), abs=estimate["errors"][0])
    assert sites["means"] == pytest.approx(weights.sum(axis=1), abs=max(sites["errors"]))
    assert max(sites["errors"]) < 0.05


@pytest.mark.parametrize("seed", [2, 3])
def test_sampling_finds_the_closed_form_under_much_and_rare_evidence(script, seed):
    model = gbnx.random_network(40, degree=3, seed=seed)
    case = gbnx.sample(model, 1, seed=seed).iloc[0]
    center = gbnx.query(model).mean
    given = (center + 2 * (case - center)).iloc[::3].to_dict()
    expected = gbnx.query(model, given=given)
    exact = run_query(script, model, given, {})
    np.testing.assert_allclose(
        [estimate["means"][0] for estimate in exact], expected.mean, atol=1e-9
    )
    np.testing.assert_allclose([estimate["std"] for estimate in exact], expected.std, atol=1e-9)

    model.add_node(
        "isolated", kind="log", intercept=0.0, sigma=0.1
    )  # This rules out the closed form.
    actual = run_query(script, model, given, {})[:-1]
    means, errors = (
        np.array([estimate[key][0] for estimate in actual]) for key in ("means", "errors")
    )
    assert (np.abs(means - expected.mean) <= 4 / 3 * errors + 1e-9).all()
    assert (errors <= 0.1 * expected.std + 1e-9).all()


def test_evidence_that_cannot_be_reached_is_refused(script, model):
    assert "too unlikely" in run_query(script, model, {"z": 1e6}, {})


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[
            ("0,5", 0.5),
            ("−1", -1),
            (" +.5 ", 0.5),
            ("1e3", 1000),
            ("0,500", 0.5),
            ("\uff11\uff12", 12),
        ],
        *[("1,234.5", 1234.5), ("1.234,5", 1234.5), ("1 000", 1000), ("1,000,000", 1e6)],
        *[("1.000", 1), ("\u0663\u066b\u0665", 3.5), ("1234,567", 1234.567)],
        *[(text, None) for text in ("abc", "1,000", "1,2,3", "1 2", "0x10", "1e999", "5 kg", "-")],
    ],
)
def test_typed_numbers(script, typed, value):
    actual = script.evaluate("parseNumber", typed)
    assert actual.get("value") == value
    assert ("error" in actual) == (value is None)


@pytest.mark.parametrize("kind", ["gaussian", "log"])
@pytest.mark.parametrize("mode", ["given", "do"])
def test_lags_are_correlated_unless_they_are_set(script, kind, mode):
    table = series(kind)
    model = gbnx.fit(nx.compose(nx.empty_graph(table.nodes, nx.DiGraph), nx.DiGraph(ARCS)), table)
    catalog = NetworkCatalog(model, table, ())
    indices = catalog.entries["networks"][catalog.add_network(model)]["regressions"]
    network = [catalog.entries["regressions"][k] for k in indices]
    values = [[table.nodes.index("a[t-1]"), 3]]
    actual = script.evaluate(
        QUERY_SCRIPT, [network, *([values, []] if mode == "given" else [[], values])]
    )
    assert len(actual) == len(table.nodes)
    expected = gbnx.query(model, ["delta", "b[t-1]"], **{mode: {"a[t-1]": 3}})
    for node in "delta", "b[t-1]":
        estimate = actual[table.nodes.index(node)]
        assert estimate["means"][0] == pytest.approx(
            expected.mean[node], abs=estimate["errors"][0] + 1e-6
        )
        assert estimate["std"] == pytest.approx(expected.std[node], rel=0.03)


@dataclass(frozen=True, eq=False, kw_only=True)
class GammaFamily(Family):
    """A skewed continuous family for which the script has no closed form."""

    support = Support(0.0, is_open=True)

    def get_distribution(self, linear_predictor):
        return stats.gamma(2.0, scale=np.exp(linear_predictor) / 2)


@pytest.mark.parametrize(
    ("family_name", "intercept", "evidence"),
    [("count", -3, 2), ("count", 0.5, 0), ("count", 7, 2500), ("gamma", 0, 4.0), ("gamma", 0, 0.1)],
)
def test_a_tabulated_family_agrees_with_quadrature(script, family_name, intercept, evidence):
    x = np.random.default_rng(0).normal(size=1000)
    counts = np.random.default_rng(1).negative_binomial(3, 3 / (3 + np.exp(intercept + 0.8 * x)))
    dataset = gbnx.Dataset(pd.DataFrame({"x": x, "y": counts}), kinds={"y": "count"})
    model = gbnx.fit(nx.DiGraph(["xy"]), dataset)
    family = read_node_model(model, "y")
    with pytest.MonkeyPatch.context() as patch:
        if family_name == "gamma":
            names = "predictor", "intercepts", "coefficients"
            family = GammaFamily("y", ("x",), **{name: getattr(family, name) for name in names})
            models = {"x": read_node_model(model, "x"), "y": family}
            patch.setattr("gbnx.report.script_tables.read_node_model", lambda _, node: models[node])
        network = [export_regression(model, node, {"x": x, "y": counts}) for node in "xy"]

    grid = np.linspace(-7, 7, 2801)
    prior = np.exp(read_node_model(model, "x").log_density(grid, np.empty((0, len(grid)))))
    _, marginal = script.evaluate(QUERY_SCRIPT, [network, [], []])
    expected = np.average(family.mean(grid[None]), weights=prior)
    assert marginal["means"][0] == pytest.approx(expected, abs=marginal["errors"][0])
    _, intervened = script.evaluate(QUERY_SCRIPT, [network, [], [[0, 1.3]]])
    bounds = family.quantile(np.array([0.025, 0.975]), np.full((1, 2), 1.3))
    assert intervened["interval"] == pytest.approx(bounds, rel=0.04)
    expected = family.mean(np.full((1, 1), 1.3)).item()
    assert intervened["means"][0] == pytest.approx(expected, abs=intervened["errors"][0])

    posterior = prior * np.exp(family.log_density(np.full(len(grid), evidence), grid[None]))
    parent, _ = script.evaluate(QUERY_SCRIPT, [network, [[1, evidence]], []])
    expected = np.average(grid, weights=posterior)
    assert parent["means"][0] == pytest.approx(expected, abs=parent["errors"][0])
    assert parent["errors"][0] < 0.05
