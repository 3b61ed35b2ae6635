"""Every kind of node and term, against statsmodels on raw designs and against quadrature."""

import json

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import integrate
from scipy.special import expit
from statsmodels.miscmodels.ordinal_model import OrderedModel

import gbnx
from gbnx.families.registry import is_linear_gaussian, read_node_model

KINDS = {"grade": "ordinal", "cost": "log", "count": "sqrt", "visits": "log"}
TARGETS = ["ill", "diet", "grade", "cost", "count", "visits", "y"]


@pytest.fixture(scope="module")
def table():
    """Simulated: a column of each kind, which depends on `x` and `site`."""
    rng, n = np.random.default_rng(0), 600
    x, site = rng.normal(size=n), rng.integers(3, size=n)
    signal = x + site / 2
    diet = (signal[:, None] * [0, 1, -1] + rng.gumbel(size=(n, 3))).argmax(axis=1)
    columns = {
        "x": x,
        "site": np.array(["A", "B", "C"])[site],
        "sex": rng.choice(["f", "m"], n),
        "ill": (signal + rng.logistic(size=n) > 0).astype(int),
        "diet": np.array(["fish", "meat", "veg"])[diet],
        "grade": np.digitize(signal + rng.logistic(size=n), [-1, 0, 2]),
        "cost": np.exp(signal + rng.normal(size=n) / 2),
        "count": rng.poisson(np.exp(signal / 2)),
        "visits": rng.poisson(np.exp(signal)),
        "y": x * site + rng.normal(size=n) * (1 + site),
    }
    return pd.DataFrame(columns)


def build_graph(node, parents=("x", "site"), **edges):
    G = nx.DiGraph([(parent, node) for parent in parents])
    for parent, attributes in edges.items():
        G.edges[parent, node].update(attributes)
    return G


def fit_node(table, node, *parents, **edges):
    return gbnx.fit(build_graph(node, *parents, **edges), gbnx.Dataset(table, kinds=KINDS))


def fit_statsmodels(table, node):
    X = pd.get_dummies(table[["x", "site"]], drop_first=True, dtype=float)
    if node == "grade":
        return OrderedModel(table[node], X, distr="logit").fit(method="newton", disp=False)
    X = sm.add_constant(X)
    if node in ("ill", "diet"):
        return (sm.Logit if node == "ill" else sm.MNLogit)(table[node], X).fit(disp=False)
    scale = {"cost": np.log, "count": np.sqrt, "visits": np.log1p, "y": np.positive}[node]
    return sm.OLS(scale(table[node]), X).fit()


@pytest.mark.parametrize("node", TARGETS)
def test_estimates_and_errors_are_those_of_statsmodels(table, node):
    model, expected = read_node_model(fit_node(table, node), node), fit_statsmodels(table, node)
    params, errors = np.ravel(expected.params), np.ravel(expected.bse)
    if node == "grade":
        cutpoints = expected.model.transform_threshold_params(params)[1:-1]
        assert model.parameters == pytest.approx([*cutpoints, *params[:3]], rel=1e-5)
        assert model.std_errors[[3, 4, 5, 0]] == pytest.approx(errors[:4], rel=1e-4)
    else:
        assert model.parameters == pytest.approx(params, rel=1e-7)
        assert model.std_errors == pytest.approx(errors, rel=1e-7)

    results = gbnx.regression(build_graph(node), gbnx.Dataset(table, kinds=KINDS), node)
    assert np.ravel(results.params) == pytest.approx(params, rel=1e-5)
    assert np.ravel(results.bse) == pytest.approx(errors, rel=1e-4)
    assert results.llf == pytest.approx(expected.llf)
    assert "site[B]" in str(results.summary())


@pytest.mark.parametrize("node", ["ill", "diet", "grade"])
def test_probabilities_are_those_of_statsmodels_and_draws_follow_them(table, node):
    model, expected = read_node_model(fit_node(table, node), node), fit_statsmodels(table, node)
    values = gbnx.Dataset(table).to_frame()
    parent_values = values[["x", "site"]].to_numpy().T
    assert model.log_density(values[node].to_numpy(), parent_values).sum() == pytest.approx(
        expected.llf
    )
    first_row = parent_values[:, :1].repeat(40_000, axis=1)
    shares = np.bincount(model.sample(first_row, np.random.default_rng(0)).astype(int)) / 40_000
    assert shares == pytest.approx(model.compute_probabilities(first_row)[:, 0], abs=0.01)


@pytest.mark.parametrize("node", ["cost", "count", "visits"])
def test_a_transformed_node_has_a_proper_distribution_in_the_users_units(table, node):
    model, parent_values = read_node_model(fit_node(table, node), node), np.array([[-1.0], [0.0]])

    def compute_density(value):
        return np.exp(model.log_density(np.array([value], float), parent_values))[0]

    assert compute_density(0) + integrate.quad(compute_density, 0, np.inf)[0] == pytest.approx(1)
    mean = integrate.quad(lambda value: value * compute_density(value), 0, np.inf)[0]
    assert model.mean(parent_values)[0] == pytest.approx(mean)
    assert compute_density(-1) == 0
    draws = model.sample(parent_values.repeat(100_000, axis=1), np.random.default_rng(0))
    assert draws.min() >= 0 and draws.mean() == pytest.approx(mean, rel=0.02)
    assert (draws == 0).mean() == pytest.approx(compute_density(0), abs=0.006)
    assert model.cdf(model.quantile(0.9, parent_values), parent_values) == pytest.approx(0.9)


def test_a_parent_enters_on_its_transform_unless_the_edge_says_otherwise(table):
    for edge, column in (({}, np.log(table.cost)), ({"scale": "gaussian"}, table.cost)):
        model = fit_node(table, "y", ["cost"], cost=edge)
        assert model.edges["cost", "y"]["coefficient"] == pytest.approx(
            np.polyfit(column, table.y, 1)[0]
        )
        assert is_linear_gaussian(model, "y") == bool(edge)
    on_logs = read_node_model(fit_node(table, "y", ["cost"]), "y")
    assert np.isfinite(on_logs.mean(np.zeros((1, 1)))).all()
    with pytest.raises(ValueError, match="'cost' is modelled on the log scale, so it cannot be -2"):
        on_logs.mean(np.array([[-2.0]]))


def test_the_spline_is_a_natural_spline(table):
    model = read_node_model(fit_node(table, "y", ["x"], x={"curved": True}), "y")
    knots = np.array(model.predictor.terms[0].knots)
    assert knots == pytest.approx(table.x.quantile([0.05, 0.35, 0.65, 0.95]), abs=0.1)

    def build_truncated_powers(x):
        d = np.maximum(x[:, None] - knots[:-1], 0) ** 3 - np.maximum(x - knots[-1], 0)[:, None] ** 3
        d /= knots[-1] - knots[:-1]
        return np.column_stack([np.ones(len(x)), x, d[:, :2] - d[:, 2:]])

    grid, expected = (
        np.linspace(-30, 30, 201),
        sm.OLS(table.y, build_truncated_powers(table.x.to_numpy())).fit(),
    )
    assert model.mean(grid[None]) == pytest.approx(expected.predict(build_truncated_powers(grid)))
    assert model.p_values[0] == pytest.approx(expected.f_pvalue, rel=1e-5, abs=0)


def test_a_spline_through_few_values_is_a_mean_per_value(table):
    model = read_node_model(
        gbnx.fit(build_graph("y", ["grade"], grade={"curved": True}), table), "y"
    )
    assert model.mean(np.arange(4.0)[None]) == pytest.approx(table.groupby("grade").y.mean())


def test_all_by_level_is_a_regression_for_each_combination(table):
    flags = {"slopes_by_level": True, "sigma_by_level": True}
    G = fit_node(table, "y", ["site", "x", "sex"], site=flags, sex=flags)
    reordered = nx.DiGraph()
    reordered.add_nodes_from(G.nodes(data=True))
    reordered.add_edges_from(reversed(list(G.edges(data=True))))
    model = read_node_model(reordered, "y")
    for _, rows in gbnx.Dataset(table).to_frame().groupby(["site", "sex"]):
        expected, parent_values = (
            smf.ols("y ~ x", rows).fit(),
            rows[list(model.parents)].to_numpy().T,
        )
        assert model.mean(parent_values) == pytest.approx(expected.fittedvalues.to_numpy())
        assert model.compute_sigma(parent_values) == pytest.approx(expected.scale**0.5)
    slopes = dict(zip(model.predictor.labels, model.coefficients[:, 0], strict=True))
    expected = smf.ols("y ~ site * sex * x", table).fit().params
    assert slopes["site[C]:sex[m]:x"] == pytest.approx(expected["site[T.C]:sex[T.m]:x"])


def test_all_by_level_is_the_conditional_gaussian_fit_of_bnlearn(shared):
    """The figures are from bn.fit and logLik, on the complete rows."""
    penguins, node = pd.read_csv(shared / "data" / "penguins.csv").dropna(), "body_mass_g"
    flags = {"slopes_by_level": True, "sigma_by_level": True}
    G = build_graph(node, ["species", "sex", "flipper_length_mm"], species=flags, sex=flags)
    model = read_node_model(gbnx.fit(G, penguins), node)
    cells = gbnx.Dataset(penguins).to_frame()[[*model.parents, node]].to_numpy().T
    assert model.log_density(cells[-1], cells[:-1]).sum() == pytest.approx(-2345.2941888, rel=1e-9)
    sigmas = [261.7258615, 325.7706600, 281.1344187, 274.7883833, 248.0191558, 298.0604978]
    assert model.sigmas == pytest.approx(sigmas, rel=1e-8)


def test_noise_by_level_with_shared_slopes_is_weighted_least_squares(table):
    model = read_node_model(fit_node(table, "y", site={"sigma_by_level": True}), "y")
    weights = table.site.map(dict(zip("ABC", model.sigmas**-2, strict=True)))
    expected = smf.wls("y ~ x + site", table, weights=weights).fit()
    assert expected.scale == pytest.approx(1)
    assert model.coefficients[0, 0] == pytest.approx(expected.params["x"])
    assert model.std_errors[1] == pytest.approx(expected.bse["x"])


def test_a_level_with_one_row_gets_the_shared_slope_and_noise(table):
    rare = table.assign(site=["D", *table.site[1:]])
    model = read_node_model(
        fit_node(rare, "y", site={"slopes_by_level": True, "sigma_by_level": True}), "y"
    )
    assert model.sigmas[0] < model.sigmas[3] < model.sigmas[2]
    assert np.isfinite(model.log_density(np.zeros(1), np.array([[3.0], [3.0]]))).all()


def test_risks_follow_a_logistic_curve():
    rng = np.random.default_rng(1)
    dose = rng.normal(size=1000) * 1.5
    data = pd.DataFrame({"dose": dose, "ill": rng.binomial(1, expit(-2 + 1.5 * dose))})
    risks = read_node_model(gbnx.fit(build_graph("ill", ["dose"]), data), "ill").mean(
        np.array([[-2.0, 0, 3]])
    )
    assert risks == pytest.approx([0.007, 0.12, 0.92], abs=0.03)
    assert risks[0] == pytest.approx(0.007, abs=0.005)


def test_a_rare_treatment_is_binary_and_its_effect_a_linear_slope():
    rng = np.random.default_rng(0)
    t = (np.arange(4000) < 200).astype(int)
    G = gbnx.fit(
        build_graph("y", ["t"]), pd.DataFrame({"t": t, "y": 3 * t + rng.normal(size=4000)})
    )
    assert read_node_model(G, "t").compute_probabilities(np.empty((0, 1)))[:, 0] == pytest.approx(
        [0.95, 0.05]
    )
    assert is_linear_gaussian(G, "y") and "kind" not in G.nodes["y"]
    assert read_node_model(G, "y").mean(np.ones((1, 1))) == pytest.approx(3, abs=0.2)


@pytest.mark.parametrize("kind", ["binary", "categorical", "ordinal"])
def test_perfect_separation_gets_finite_estimates(table, kind):
    cut = np.digitize(table.x, [0] if kind == "binary" else [-1, 0, 1])
    data = gbnx.Dataset(table.assign(cut=cut), kinds={"cut": kind})
    model = read_node_model(gbnx.fit(build_graph("cut", ["x"]), data), "cut")
    assert model.separated and np.abs([model.parameters, model.std_errors]).max() < 50
    assert (
        model.compute_probabilities(table.x.to_numpy()[None]).argmax(axis=0) == cut
    ).mean() > 0.95
    with pytest.raises(ValueError, match="separate its levels"):
        gbnx.regression(build_graph("cut", ["x"]), data, "cut")


@pytest.mark.parametrize("node", TARGETS)
def test_no_fit_depends_on_a_parents_origin_or_unit(table, node):
    original = read_node_model(fit_node(table, node, x={"curved": True}), node)
    shifted = read_node_model(
        fit_node(table.assign(x=table.x * 1e5 + 1e11), node, x={"curved": True}), node
    )
    assert shifted.parameters == pytest.approx(original.parameters, rel=1e-6)
    rescaled = read_node_model(fit_node(table.assign(x=table.x * 1e-9 + 1e-4), node), node)
    linear = read_node_model(fit_node(table, node), node)
    assert rescaled.coefficients[0] * 1e-9 == pytest.approx(linear.coefficients[0], rel=1e-6)


def test_the_user_decides_then_the_graph_then_the_dtype(table):
    G = build_graph("cost", ["x", "ill"], x={"curved": True})
    assert gbnx.fit(G, table).nodes["ill"]["kind"] == "binary"
    G.nodes["cost"]["kind"] = "log"
    assert gbnx.fit(G, table).nodes["cost"]["kind"] == "log"
    assert gbnx.fit(G, gbnx.Dataset(table, kinds={"cost": "sqrt"})).nodes["cost"]["kind"] == "sqrt"
    numbers = gbnx.Dataset(table[list(G)], kinds="gaussian")
    linear = gbnx.fit(gbnx.fit(G, table), numbers)
    assert all(is_linear_gaussian(linear, node) for node in G)
    expected = smf.ols("cost ~ x + ill", table).fit().params["x"]
    assert linear.edges["x", "cost"]["coefficient"] == pytest.approx(expected)
    assert linear.edges["x", "cost"].keys() == {"coefficient", "std_error", "parent_set"}


def test_a_refit_keeps_the_graphs_order_of_levels(table):
    order = ["veg", "fish", "meat"]
    first = gbnx.fit(build_graph("diet"), gbnx.Dataset(table, kinds={"diet": order}))
    assert json.loads(first.nodes["diet"]["levels"]) == order
    assert gbnx.fit(first, table).nodes["diet"] == first.nodes["diet"]
    with pytest.raises(ValueError, match="'soup' is not a level of 'diet'"):
        gbnx.fit(first, table.replace("veg", "soup"))


@pytest.mark.parametrize("suffix", [".json", ".graphml"])
def test_equations_survive_storing_and_relabelling(table, tmp_path, suffix):
    G = nx.compose_all(build_graph(node, site={"slopes_by_level": True}) for node in TARGETS)
    G = gbnx.fit(G, gbnx.Dataset(table, kinds=KINDS))
    gbnx.save(nx.relabel_nodes(G, str.upper), tmp_path / f"m{suffix}")
    loaded = gbnx.load(tmp_path / f"m{suffix}")
    for node in G:
        stored, reloaded = read_node_model(G, node), read_node_model(loaded, node.upper())
        assert stored.equation_levels == reloaded.equation_levels
        for name in ("parameters", "auxiliary", "std_errors"):
            np.testing.assert_array_equal(getattr(stored, name), getattr(reloaded, name))


def test_a_model_can_be_written_by_hand():
    G = nx.DiGraph([("dose", "ill", {"coefficient": 2.0})])
    G.add_node("dose", kind="log", intercept=0.0, sigma=1.0)
    G.add_node("ill", kind="binary", intercept=-1.0)
    assert read_node_model(G, "ill").mean(np.array([[np.e]])) == pytest.approx(expit(1))
    G.add_node("ill", kind="ordinal", levels="[1, 2, 3]", cutpoints="[0]")
    with pytest.raises(ValueError, match="cutpoints of 'ill' must be a JSON list of 2"):
        read_node_model(G, "ill")


@pytest.mark.parametrize(
    ("G", "message"),
    [
        (build_graph("y", x={"slopes_by_level": True}), "'x' is gaussian and has no levels"),
        (build_graph("y", site={"scale": "log"}), "levels of 'site' have no order"),
        (build_graph("y", x={"scale": "log"}), "'x' is modelled on the log scale"),
        (build_graph("y", ["site", "copy"]), "'copy' is constant or follows from the others"),
        (build_graph("ill", ["site", "copy"]), "'copy' is constant or follows from the others"),
    ],
)
def test_an_invalid_specification_is_named(table, G, message):
    with pytest.raises(ValueError, match=message):
        gbnx.fit(G, table.assign(copy=table.site))


def test_an_unknown_level_is_named(table):
    data = gbnx.Dataset(table, kinds={"grade": "categorical"})
    with pytest.raises(ValueError, match="7 is not a level of 'grade'"):
        read_node_model(gbnx.fit(build_graph("y", ["grade"]), data), "y").mean(np.array([[7.0]]))


def test_moments_raise_an_error_where_rows_are_needed(table):
    with pytest.raises(ValueError, match=r"'site' is not one.*pass the table itself"):
        gbnx.fit(build_graph("y", ["site"]), gbnx.Moments.from_table(table))
    with pytest.raises(ValueError, match="'site' is categorical"):
        gbnx.gibbs_regression(table[["x", "site"]], table.y)
    moments = gbnx.Moments.from_table(table[["x", "y"]])
    with pytest.raises(ValueError, match="'y' needs the rows themselves"):
        gbnx.fit(build_graph("y", ["x"], x={"curved": True}), moments)
