"""Every family through every public call, the commands and the report's What if?.

The table is x -> y -> z, in which y has the family under test. `Gamma` is defined here and entered
with `register_family` alone. To test a new built-in family, add its simulator to `SIMULATORS`.
"""

import json
from functools import cache
from types import SimpleNamespace

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import integrate, stats

import gbnx
from gbnx.cli import main
from gbnx.data.columns import DISCRETE, KINDS
from gbnx.families import registry
from gbnx.families.registry import FAMILIES, read_node_model
from tests.drawing.browser import chromium  # noqa: F401
from tests.report.what_if import ask_what_if

pytestmark = pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")

ROW_COUNT = 400
GRAPH = nx.DiGraph([("x", "y"), ("y", "z")])
TIERS = gbnx.Constraints(tiers=[["x"], ["y"], ["z"]])


class Gamma(gbnx.Family):
    kind, link, support = "gamma", "log", gbnx.Support(lower=0, is_open=True)
    has_dispersion = True

    def get_distribution(self, linear_predictor):
        dispersion = self.dispersion[0]
        return stats.gamma(1 / dispersion, scale=np.exp(linear_predictor) * dispersion)

    def get_glm_family(self):
        return sm.families.Gamma(sm.families.links.Log())


SIMULATORS = {
    "gaussian": lambda x, rng: rng.normal(x),
    "log": lambda x, rng: rng.lognormal(0.4 * x, 0.4),
    "sqrt": lambda x, rng: rng.normal(1.5 + 0.6 * x, 0.6).clip(0) ** 2,
    "binary": lambda x, rng: 1 * (rng.logistic(1.5 * x) > 0),
    "categorical": lambda x, rng: rng.gumbel(np.outer(x, [0, 1.2, 2.4])).argmax(axis=1),
    "ordinal": lambda x, rng: np.digitize(rng.logistic(1.5 * x), [-1, 1]),
    "count": lambda x, rng: rng.poisson(np.exp(1.5 + 0.45 * x) * rng.gamma(8, 1 / 8, len(x))),
    "gamma": lambda x, rng: rng.gamma(6, np.exp(0.4 * x) / 6),
}
TRANSFORMS = {"log": np.log, "sqrt": np.sqrt}


@pytest.fixture(scope="module", autouse=True)
def register_gamma():
    gbnx.register_family(Gamma)
    yield
    del FAMILIES["gamma"], KINDS["gamma"]


@cache
def build_case(kind):
    rng = np.random.default_rng(0)
    x = rng.normal(size=ROW_COUNT)
    y = SIMULATORS[kind](x, rng)
    signal = TRANSFORMS.get(kind, np.positive)(y)
    table = pd.DataFrame({"x": x, "y": y, "z": rng.normal(signal / signal.std())})
    data = gbnx.Dataset(table, kinds={"y": kind})
    model = gbnx.fit(GRAPH, data)
    low, high = np.quantile(y, [0.2, 0.8], method="nearest").tolist()
    return SimpleNamespace(
        kind=kind,
        table=table,
        data=data,
        model=model,
        family=read_node_model(model, "y"),
        low=low,
        high=high,
        true_effect=np.diff(TRANSFORMS.get(kind, np.positive)([low, high]))[0] / signal.std(),
        draws=gbnx.sample(model, 100_000, seed=0).astype(float),
    )


@pytest.fixture(params=SIMULATORS)
def case(request):
    return build_case(request.param)


def build_dataset(case, table=None, **options):
    return gbnx.Dataset(case.table if table is None else table, kinds={"y": case.kind}, **options)


def assert_close_to_fit(case, model, tolerance=1.5):
    """Check the kind, and that the parameters of y are within `tolerance` standard errors."""
    family = read_node_model(model, "y")
    errors = read_node_model(case.model, "y").std_errors
    if errors is None:  # A linear Gaussian node reads no errors.
        errors = case.model.edges["x", "y"]["std_error"]
    assert family.kind == case.kind
    assert (np.abs(family.parameters - case.family.parameters) < tolerance * errors).all()
    assert family.variance(np.zeros((1, 1))) == pytest.approx(
        case.family.variance(np.zeros((1, 1))), rel=0.3
    )


def test_every_built_in_family_is_tested():
    assert {*registry._BUILT_IN_KINDS, "gamma"} == SIMULATORS.keys()
    assert FAMILIES.keys() == KINDS.keys()


def test_the_density_integrates_to_the_cdf_the_mean_and_the_variance(case):
    family, parent_values, support = case.family, np.array([[-0.5]]), case.family.support

    def integrate_power(power, upper=np.inf):
        def evaluate_integrand(values):
            density = np.exp(family.log_density(np.ravel(values), parent_values))
            return values**power * density.reshape(np.shape(values))

        if support.levels or support.is_integer:
            values = np.arange(len(support.levels) or 500, dtype=float)
            return evaluate_integrand(values)[values <= upper].sum()
        atom = evaluate_integrand(np.zeros(1))[0] if support.contains(support.lower) else 0.0
        limits = max(support.lower, -50), min(upper, 100)
        return atom + integrate.tanhsinh(evaluate_integrand, *limits, minlevel=6).integral

    mean = family.mean(parent_values)
    assert integrate_power(0) == pytest.approx(1)
    assert integrate_power(0, 1.5) == pytest.approx(family.cdf(np.array([1.5]), parent_values))
    assert integrate_power(1) == pytest.approx(mean)
    assert integrate_power(2) == pytest.approx(family.variance(parent_values) + mean**2)


def test_the_quantile_function_inverts_the_cdf(case):
    family, probabilities = case.family, np.linspace(0.01, 0.99, 50)
    parent_values = np.linspace(-2, 2, 50)[None]
    quantiles = family.quantile(probabilities, parent_values)
    assert family.support.contains(quantiles).all()
    assert (family.cdf(quantiles + 1e-9, parent_values) >= probabilities).all()
    assert (family.cdf(quantiles - 1e-9, parent_values) < probabilities).all()
    assert family.inverse_survival(1 - probabilities, parent_values) == pytest.approx(quantiles)
    upper_tail = family.survival(quantiles, parent_values)
    assert family.cdf(quantiles, parent_values) + upper_tail == pytest.approx(1)
    assert family.cdf(np.array([-np.inf, np.inf]), np.zeros((1, 1))) == pytest.approx([0, 1])


def test_samples_have_the_mean_and_normal_quantile_residuals(case):
    family, parent_values = case.family, case.draws.x.to_numpy()[None]
    values, rng = case.draws.y.to_numpy(), np.random.default_rng(1)
    assert family.support.contains(values).all()
    assert stats.ttest_1samp(values - family.mean(parent_values), 0).pvalue > 0.001
    residuals = family.compute_quantile_residuals(values, parent_values, rng)
    assert stats.kstest(residuals, "norm").pvalue > 0.001
    assert family.sample(np.zeros((1, 1)), rng).shape == (1,)


def test_the_fit_reproduces_the_table(case):
    assert case.draws.mean().tolist() == pytest.approx(case.table.mean(), rel=0.03, abs=0.03)
    assert case.draws.std().tolist() == pytest.approx(case.table.std(), rel=0.1)


@pytest.mark.parametrize("method", ["ridge", "lasso", "robust", "bayes"])
def test_fit_by_every_method(case, method):
    assert_close_to_fit(case, gbnx.fit(GRAPH, case.data, method=method, seed=0), tolerance=2)


@pytest.mark.parametrize("design", ["weights", "groups", "time"])
def test_fit_under_every_design(case, design):
    options = {
        "weights": {"weights": 1 + np.arange(ROW_COUNT) % 2},
        "groups": {"groups": np.arange(ROW_COUNT) // 20},
        "time": {"time": np.arange(ROW_COUNT)},
    }[design]
    model = gbnx.fit(GRAPH, build_dataset(case, **options))
    assert_close_to_fit(case, model)
    rows = gbnx.summary(model).query("node == 'y' and parent == 'x'")
    assert (rows.p_value < 1e-4).all() and len(rows)


@pytest.mark.parametrize("groups", [None, np.arange(ROW_COUNT) // 20], ids=["rows", "groups"])
def test_fit_with_missing_values(case, groups):
    table = case.table.mask(np.random.default_rng(1).random(case.table.shape) < 0.08)
    data = build_dataset(case, table, missing="em", groups=groups)
    assert_close_to_fit(case, gbnx.fit(GRAPH, data, missing="em", seed=0))


def test_fit_with_splines(case):
    G = nx.DiGraph([("x", "y", {"curved": True}), ("y", "z", {"curved": case.kind != "binary"})])
    gain = gbnx.log_likelihood(gbnx.fit(G, case.data), case.table).sum()
    assert -1 < gain - gbnx.log_likelihood(case.model, case.table).sum() < 10


def test_summary_and_regression_show_the_stored_slope(case):
    edge, summary = case.model.edges["x", "y"], gbnx.summary(case.model, standardised=True)
    slopes = json.loads(edge.get("coefficients", "null")) or [edge["coefficient"]]
    rows = summary.query("node == 'y' and parent == 'x'")
    assert rows.estimate.tolist() == pytest.approx(slopes)
    assert rows.standardised.between(0.3, 1).all()
    assert f"{slopes[0]:.4g} x" in str(summary.equations)
    results = gbnx.regression(GRAPH, case.data, "y")
    assert np.ravel(results.params.loc["x"]) == pytest.approx(slopes, rel=1e-4)
    assert np.ravel(results.bse.loc["x"]) == pytest.approx(rows.std_error, rel=0.05)


@pytest.mark.parametrize("suffix", [".json", ".graphml"])
def test_save_load_and_refit(case, suffix, tmp_path):
    gbnx.save(case.model, tmp_path / f"model{suffix}")
    loaded = gbnx.load(tmp_path / f"model{suffix}")
    expected = gbnx.log_likelihood(case.model, case.table).tolist()
    assert gbnx.log_likelihood(loaded, case.table).tolist() == pytest.approx(expected)
    assert_close_to_fit(case, gbnx.fit(loaded, case.table), tolerance=1e-3)


def test_queries_match_forward_sampling(case):
    draws, tolerance = case.draws, {"rel": 0.03, "abs": 0.03}
    marginal = gbnx.query(case.model)
    assert marginal.mean["z"] == pytest.approx(draws.z.mean(), **tolerance)
    assert marginal.probability(
        {"y": (None, case.low)} if case.kind != "categorical" else {"y": 0}
    ) == pytest.approx((draws.y <= case.low).mean(), abs=0.01)
    cut = float(draws.z.median())
    upstream = gbnx.query(case.model, "x", given={"z": (cut, None)})
    assert upstream.mean["x"] == pytest.approx(draws.x[draws.z > cut].mean(), **tolerance)
    # Bayes' rule, by importance sampling from the prior of x.
    x = draws.x.to_numpy()
    weights = np.exp(case.family.log_density(np.array([case.high], float), x[None]))
    conditional = gbnx.query(case.model, "x", given={"y": case.high})
    assert conditional.mean["x"] == pytest.approx(np.average(x, weights=weights), **tolerance)
    sampled = gbnx.sample(case.model, 4000, given={"y": case.high}, seed=0)
    assert sampled.x.mean() == pytest.approx(conditional.mean["x"], abs=0.06)


def test_interventions_and_total_effects(case):
    low, high = (gbnx.query(case.model, "z", do={"y": y}).mean["z"] for y in (case.low, case.high))
    effect = gbnx.total_effect(case.model, "y", "z", contrast=(case.low, case.high))
    assert effect == pytest.approx(high - low) == pytest.approx(case.true_effect, abs=0.3)
    intervened = gbnx.intervene(case.model, {"y": case.high})
    assert gbnx.query(intervened, "z").mean["z"] == pytest.approx(high)
    means = [gbnx.sample(case.model, 20_000, do={"x": x}, seed=0).z.mean() for x in (0, 1)]
    indirect = gbnx.total_effect(case.model, "x", "z", contrast=(0, 1))
    assert indirect == pytest.approx(means[1] - means[0], abs=0.04)
    contrasts = {"x": (0, 1), "y": (case.low, case.high)}
    effects = gbnx.total_effects(case.model, contrasts=contrasts)
    assert effects.loc["x", "z"] == pytest.approx(indirect, abs=0.02)


def test_counterfactuals(case):
    observed = {"x": 0.0, "y": case.low, "z": 1.0}
    effect = gbnx.total_effect(case.model, "y", "z", contrast=(case.low, case.high))
    assert gbnx.counterfactual(case.model, observed, do={"y": case.high})["z"] == pytest.approx(
        1 + effect
    )
    if case.kind == "categorical":
        with pytest.raises(ValueError, match="levels have no order"):
            gbnx.counterfactual(case.model, observed, do={"x": 1.0})
    else:
        assert gbnx.counterfactual(case.model, observed, do={"x": 0.0})["z"] == pytest.approx(1)
        assert gbnx.counterfactual(case.model, observed, do={"x": 1.0})["z"] > 1.05


def test_predict_impute_and_log_likelihood(case):
    rows = case.table.head(20)
    x, y = rows.x.to_numpy(), rows.y.to_numpy(float)
    if case.kind != "categorical":
        predicted = gbnx.predict(case.model, rows, "y", predictors="parents")
        assert predicted.y.tolist() == pytest.approx(case.family.mean(x[None]), rel=0.02, abs=0.01)
    # Bayes' rule for one row, by importance sampling from the distribution of y given x.
    draws = case.family.sample(np.zeros((1, 50_000)), np.random.default_rng(0))
    weights = np.exp(read_node_model(case.model, "z").log_density(np.array([1.0]), draws[None]))
    imputed = gbnx.impute(case.model, pd.DataFrame({"x": [0.0], "y": np.nan, "z": 1.0})).y.item()
    mean = np.average(draws, weights=weights)
    if case.kind in DISCRETE:
        assert imputed == np.bincount(draws.astype(int), weights).argmax()
    else:
        assert imputed == pytest.approx(
            round(mean) if case.family.support.is_integer else mean, rel=0.02, abs=0.01
        )
    joint, marginal = (gbnx.log_likelihood(case.model, rows[c]) for c in (["x", "y"], ["x"]))
    assert (joint - marginal).tolist() == pytest.approx(case.family.log_density(y, x[None]))
    assert np.isfinite(gbnx.log_likelihood(case.model, rows[["z"]])).all()


def test_posterior_queries(case):
    posterior = gbnx.posterior(GRAPH, case.data, draws=200, seed=0)
    expected = gbnx.query(case.model, "z", do={"x": 1.0}).mean["z"]
    answer = gbnx.query(posterior, "z", do={"x": 1.0})
    assert answer.mean["z"] == pytest.approx(expected, abs=0.05)
    assert 0.02 < answer.mean_draws["z"].std() < 0.15


LEARNERS = (
    "learn hill_climb order_search exact_search pc mmhc grow_shrink iamb fast_iamb inter_iamb"
)


@pytest.mark.parametrize("learner", LEARNERS.split())
def test_learners_find_the_edges_and_keep_the_kind(case, learner):
    G = getattr(gbnx, learner)(case.data, constraints=TIERS)
    assert set(G.edges) == set(GRAPH.edges)
    assert (
        read_node_model(gbnx.fit(G, case.table if learner == "learn" else case.data), "y").kind
        == case.kind
    )


def test_scores_tests_and_resampling(case):
    assert gbnx.score(GRAPH, case.data) > gbnx.score(nx.create_empty_copy(GRAPH), case.data)
    assert gbnx.score_change(GRAPH, gbnx.RemoveEdge("y", "z"), case.data) < -20
    assert gbnx.independence_test(case.data, "x", "y").p_value < 1e-10
    assert gbnx.independence_test(case.data, "x", "z", ["y"]).p_value > 0.01
    assert set(gbnx.learn_markov_blanket(case.data, "y")) == {"x", "z"}
    assert not gbnx.check_graph(GRAPH, case.data).rejected
    strengths = gbnx.bootstrap(case.data, constraints=TIERS, replicates=5, seed=0, n_jobs=1)
    assert set(gbnx.average(strengths, threshold=0.9).edges) == set(GRAPH.edges)


def test_cross_validation(case):
    validation = gbnx.cross_validate(case.data, GRAPH, folds=3, runs=1, seed=0, n_jobs=1)
    expected = gbnx.log_likelihood(case.model, case.table).mean()
    assert validation.log_likelihood == pytest.approx(expected, abs=0.1)


def test_effect_estimates(case):
    options = {"structure": GRAPH, "seed": 0, "n_jobs": 1}
    effect = gbnx.estimate_effect(case.data, "y", "z", contrast=(case.low, case.high), **options)
    assert abs(effect.estimate - case.true_effect) < 3 * effect.std_error < 0.6
    assert gbnx.estimate_effect(case.data, "x", "y", **options).p_value < 0.001
    mediation = gbnx.mediation(case.data, "x", "z", through="y", replicates=20, **options)
    assert abs(mediation.direct.estimate) < mediation.indirect.estimate / 2


def test_drawings_and_plots(case):
    assert "<svg" in gbnx.draw(case.model, standardised=True, intervals=True)._repr_svg_()
    assert gbnx.plot.edge(case.model, case.data, "x", "y").has_data()
    assert gbnx.plot.edge(case.model, case.data, "y", "z").has_data()
    assert gbnx.plot.correlations(case.data).has_data()
    assert gbnx.plot.box(case.data, "z", "y").has_data()
    assert gbnx.plot.scatter(case.data, "x", "y").has_data()
    if case.kind not in DISCRETE:
        assert gbnx.plot.residuals(case.model, case.data, "y").has_data()
        assert gbnx.plot.qq(case.model, case.data, "y").has_data()
    plt.close("all")


def test_commands(case, tmp_path, monkeypatch, capsys):
    def run_command(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        output, errors = capsys.readouterr()
        assert stop.value.code == 0, errors
        return output

    monkeypatch.chdir(tmp_path)
    case.table.to_csv("table.csv", index=False)
    table = f"table.csv --kinds y={case.kind} --no-time --no-groups"
    run_command(f"learn {table} -o graph.json")
    assert gbnx.load("graph.json").to_undirected().edges == GRAPH.to_undirected().edges
    run_command(f"fit [x][y|x][z|y] {table} -o model.json")
    assert_close_to_fit(case, gbnx.load("model.json"), tolerance=1e-3)
    expected = gbnx.query(case.model, "z", do={"y": case.high}).mean["z"]
    assert f"{expected:.6f}"[:4] in run_command(f"query model.json z --do y={case.high!r}")
    run_command("sample model.json -n 50 --seed 0 -o draws.csv")
    assert case.family.support.contains(pd.read_csv("draws.csv").y).all()
    run_command("draw model.json -o network.svg")
    run_command(f"check model.json {table}")
    run_command(f"effect {table} x z --graph model.json")


def test_the_reports_what_if_matches_query(case, tmp_path, chromium):  # noqa: F811
    path = tmp_path / "report.html"
    gbnx.write_report(case.data, path, graph=GRAPH, replicates=2, folds=2, runs=1, n_jobs=1)
    for scenario, node in (({"do": {"x": 1}}, "z"), ({"given": {"y": case.high}}, "x")):
        answer = ask_what_if(chromium, path, **scenario)[node]
        expected = gbnx.query(case.model, node, **scenario)
        assert answer["mean"] == pytest.approx(expected.mean[node], abs=answer["error"] + 0.02)
        assert answer["std"] == pytest.approx(expected.std[node], rel=0.05)
