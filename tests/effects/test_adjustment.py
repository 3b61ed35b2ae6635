"""Effects through a back door, against regressions, a peer, NHEFS and simulated truths."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from scipy.special import softmax

import gbnx
from benchmarks.effect_designs import DESIGNS, build_tiered_study

ARC = nx.DiGraph([("x", "y")])
TRIANGLE = nx.DiGraph([("z", "x"), ("z", "y"), ("x", "y")])
COVARIATES = [
    "sex",
    "race",
    "age",
    "education",
    "smokeintensity",
    "smokeyrs",
    "exercise",
    "active",
    "wt71",
]


@pytest.fixture
def table():
    z, e, f = np.random.default_rng(0).normal(size=(3, 300))
    return pd.DataFrame({"z": z, "x": z + e, "y": 0.5 * (z + e) + z + f})


def estimate_xy_effect(data, structure=TRIANGLE, **options):
    return gbnx.estimate_effect(data, "x", "y", structure=structure, seed=0, **options)


def test_linear_effect_matches_ols_with_hc2_errors(table):
    effect, fit = estimate_xy_effect(table), smf.ols("y ~ x + z", table).fit(cov_type="HC2")
    assert (effect.estimate, effect.std_error) == pytest.approx((fit.params["x"], fit.bse["x"]))
    assert effect.draws.std() == pytest.approx(effect.std_error, rel=0.05)
    shuffled = estimate_xy_effect(
        table.sample(frac=1, random_state=0).iloc[:, ::-1] * [1e-9, 1, 1e12]
    )
    assert shuffled.interval == pytest.approx(1e-9 * np.array(effect.interval), rel=1e-6, abs=0)


def test_moments_give_the_classical_interval(table):
    effect, fit = (
        estimate_xy_effect(gbnx.Moments.from_table(table)),
        smf.ols("y ~ x + z", table).fit(),
    )
    assert effect.interval == pytest.approx(tuple(fit.conf_int().loc["x"]))
    assert effect.robustness_value == pytest.approx(estimate_xy_effect(table).robustness_value)


def test_two_levels_have_welchs_standard_error():
    x = np.repeat(["no", "yes"], [40, 9])
    y = np.random.default_rng(0).normal(size=49) * np.where(x == "yes", 3, 1)
    effect = estimate_xy_effect(pd.DataFrame({"x": x, "y": y}), ARC)
    welch = stats.ttest_ind(y[40:], y[:40], equal_var=False)
    assert effect.contrast == ("no", "yes")
    assert effect.estimate / effect.std_error == pytest.approx(welch.statistic)


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
@pytest.mark.parametrize("name", DESIGNS)
def test_simulated_designs_cover_the_true_effect(name):
    studies = [DESIGNS[name](np.random.default_rng(seed)) for seed in range(6)]
    effects = [study.estimate_effect() for study in studies]
    truth = studies[0].truth
    assert sum(low <= truth <= high for low, high in (e.interval for e in effects)) >= 4
    assert abs(np.mean([(e.estimate - truth) / e.std_error for e in effects])) < 3 / 6**0.5


def test_weak_confounders_are_all_kept():
    covered = []
    for seed in range(40):
        study = DESIGNS["12 weak confounders, 500 rows"](np.random.default_rng(seed))
        effect = study.estimate_effect()
        covered.append(effect.interval[0] < 0.3 < effect.interval[1])
        assert len(effect.adjusted_for) == 12
    assert sum(covered) >= 35


def test_selected_terms_leave_little_nonlinear_confounding():
    biases = []
    for seed in range(60):
        study = DESIGNS["Nonlinear confounding, 1,000 rows"](np.random.default_rng(seed))
        true_terms = "I(z0**2) + np.sin(2 * z1) + np.abs(z2) + z3:z4"
        oracle = smf.ols(f"y ~ x + {true_terms}", study.frame).fit().params["x"]
        effect = study.estimate_effect()
        biases.append((effect.estimate - oracle) / effect.std_error)
    assert abs(np.mean(biases)) < 0.15


def test_terms_of_a_tall_table_are_selected_on_a_subsample():
    rng = np.random.default_rng(0)
    z = rng.normal(size=(45_000, 15))
    x = z[:, 0] ** 2 + rng.normal(size=len(z))
    y = 0.3 * x + z[:, 0] ** 2 + rng.normal(size=len(z))
    effect = build_tiered_study(z, x, y, 0.3).estimate_effect()
    assert (effect.estimate, effect.rows) == (pytest.approx(0.3, abs=0.015), 45_000)


def test_irrelevant_covariates_are_dropped_from_wide_tables():
    study = DESIGNS["4 confounders among 300, 200 rows"](np.random.default_rng(0))
    selected = set(study.estimate_effect().adjusted_for)
    assert {"z0", "z1", "z2", "z3"} <= selected and len(selected) < 12


@pytest.fixture
def nhefs():
    source = pytest.importorskip("causaldata", reason="NHEFS comes from the package causaldata")
    return source.nhefs_complete.load_pandas().data[[*COVARIATES, "qsmk", "wt82_71"]]


def estimate_quitting_effect(rows):
    constraints = gbnx.Constraints(tiers=[COVARIATES, "qsmk", "wt82_71"])
    return gbnx.estimate_effect(rows, "qsmk", "wt82_71", constraints=constraints)


def test_nhefs_matches_published_estimate(nhefs):
    for rows in nhefs, nhefs.astype(float):
        assert estimate_quitting_effect(rows).estimate == pytest.approx(3.45, abs=0.15)


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
def test_nhefs_subsamples_match_ols_in_bias_and_width(nhefs):
    samples = [nhefs.sample(400, random_state=seed) for seed in range(40)]
    effects = [estimate_quitting_effect(rows) for rows in samples]
    formula = f"wt82_71 ~ qsmk + {' + '.join(COVARIATES)}"
    fits = [smf.ols(formula, rows).fit(cov_type="HC2") for rows in samples]
    slopes, intervals = (
        np.mean([f.params["qsmk"] for f in fits]),
        [f.conf_int().loc["qsmk"] for f in fits],
    )
    assert np.mean([effect.estimate for effect in effects]) == pytest.approx(slopes, abs=0.2)
    assert (
        np.ptp([e.interval for e in effects], axis=1).mean()
        < 1.15 * np.ptp(intervals, axis=1).mean()
    )
    assert sum(effect.interval[0] < 0 for effect in effects) <= 4


@pytest.mark.parametrize(
    ("values", "contrast"),
    [
        (range(1, 8), (4, 5)),
        ([10, 20, 40, 80], (10, 40)),
        ([0] * 40 + [5, 9, 30], (0, 9)),
        (np.linspace(0.0101, 0.0501, 400), (0.02, 0.04)),
        (np.linspace(-3, 3, 400), (0, 1)),
        (["b", "c", "a"], ("a", "b")),
        ([3, 8], (3, 8)),
    ],
)
def test_default_contrast_uses_observed_values(values, contrast):
    x = np.tile(list(values), 400 // len(values))
    frame = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(size=len(x))})
    assert estimate_xy_effect(frame, ARC).contrast == contrast


def test_categorical_cause_and_outcome_give_risk_differences():
    rng = np.random.default_rng(0)
    z = rng.normal(size=4000)

    def draw_levels(compute_log_odds, names):
        return np.array(names)[
            (compute_log_odds + rng.gumbel(size=compute_log_odds.shape)).argmax(axis=1)
        ]

    def compute_log_odds(x):
        return np.column_stack([0 * z, z + (x == "C"), (x == "B") - z])

    x = draw_levels(np.outer(z, [0, 0.5, -0.5]), ["A", "B", "C"])
    frame = pd.DataFrame({"z": z, "x": x, "y": draw_levels(compute_log_odds(x), ["p", "q", "r"])})
    truth = (softmax(compute_log_odds("C"), axis=1) - softmax(compute_log_odds("B"), axis=1)).mean(
        axis=0
    )
    effect = estimate_xy_effect(frame, contrast=("B", "C"), outcome_level="q")
    assert effect.by_level.estimate.to_numpy() == pytest.approx(truth, abs=0.035)
    assert effect.by_level.estimate.sum() == pytest.approx(0, abs=1e-12)
    assert effect.estimate == effect.by_level.estimate["q"]
    assert "from B to C changes the probability of y = q" in repr(effect)
    with pytest.raises(ValueError, match="'D' is not a level of 'x'"):
        estimate_xy_effect(frame, contrast=("A", "D"))


def test_nonlinear_effect_depends_on_contrast(table):
    nonlinear_table = table.assign(y=table.y + table.x**2)
    for contrast, truth in ((-1, 0), -0.5), ((0, 1), 1.5):
        assert estimate_xy_effect(nonlinear_table, contrast=contrast).estimate == pytest.approx(
            truth, abs=0.15
        )


def test_borderline_quadratic_term_is_model_averaged(table):
    square = smf.ols("I(x**2) ~ x + z", table).fit().resid
    noise = smf.ols("y ~ x + z + I(x**2)", table).fit()
    slope = 2.5 * noise.bse.iloc[-1] - noise.params.iloc[-1]  # This makes its t equal 2.5.
    nonlinear_table = table.assign(y=table.y + slope * square)
    linear_fit, quadratic_fit = (
        smf.ols(f"y ~ z + x{extra_terms}", nonlinear_table).fit()
        for extra_terms in ("", " + I(x**2)")
    )
    expected = (linear_fit.params["x"] + quadratic_fit.params.iloc[-2:].sum()) / 2
    assert estimate_xy_effect(nonlinear_table, contrast=(0, 1)).estimate == pytest.approx(expected)


def test_threshold_at_zero_dose_is_selected(table):
    dose = (table.x > 0) * np.random.default_rng(1).uniform(1, 20, len(table))
    y = 2 * (dose > 0) + 0.1 * dose + table.y - 0.5 * table.x
    low, high = estimate_xy_effect(table.assign(x=dose, y=y), contrast=(0, 1)).interval
    assert 1.4 < low < 2.1 < high < 2.8


@pytest.mark.parametrize("size", [5, 200])
def test_interval_under_separation_reaches_one(size):
    x = np.repeat([0, 1], size)
    low, high = estimate_xy_effect(pd.DataFrame({"x": x, "y": x}), ARC).interval
    assert 0 < low < 0.025 ** (1 / size) and high == 1  # Beyond the exact bound for one arm.


def test_missing_values_in_unused_columns_drop_no_rows(table):
    with_descendant = table.assign(later=table.y.where(table.y < 0))
    constraints = gbnx.Constraints(tiers=["z", "x", "y", "later"])
    effect = estimate_xy_effect(
        with_descendant, gbnx.learn, constraints=constraints, missing="drop"
    )
    assert (effect.rows, effect.estimate) == (
        300,
        pytest.approx(estimate_xy_effect(table).estimate),
    )


def test_poor_overlap_warns(table):
    assert not estimate_xy_effect(table).cautions
    with pytest.warns(gbnx.GbnxWarning, match="hardly overlap"):
        estimate_xy_effect(table.assign(x=table.z > 0.05 * table.x))
    with pytest.warns(gbnx.GbnxWarning, match="extrapolation"):
        estimate_xy_effect(table, contrast=(0, 50))


def test_collinear_cause_raises(table):
    constraints = gbnx.Constraints(tiers=["z", "x", "y"])
    with pytest.raises(ValueError, match="'x' never varies apart from 'z'"):
        estimate_xy_effect(table.assign(x=2 * table.z), gbnx.learn, constraints=constraints)


def test_outlier_row_is_dropped_with_warning(table):
    with_outlier = table.copy()
    with_outlier.loc[17, "z"] = 500
    with pytest.warns(gbnx.GbnxWarning, match="outlier in 'z': row 17"):
        assert estimate_xy_effect(with_outlier).interval == pytest.approx(
            estimate_xy_effect(table.drop(17)).interval
        )


@pytest.mark.parametrize("size", [1, 10])
def test_single_treated_group_gets_pooled_variance(size):
    rng, group = np.random.default_rng(0), np.repeat(np.arange(20), size)
    y = rng.normal(size=20)[group] + rng.normal(size=20 * size)
    table = pd.DataFrame({"x": 1.0 * (group == 0), "y": y})
    classical = smf.ols("y ~ x", table.groupby(group).mean()).fit().bse["x"]
    design = {"groups": group} if size > 1 else {"weights": np.ones(20)}  # CR2, or HC2.
    data = gbnx.Dataset(table, kinds="gaussian", **design)
    effect = estimate_xy_effect(data, ARC)
    assert effect.std_error == pytest.approx(classical, rel=0.1)


def test_weights_and_groups_give_statsmodels_estimates(table):
    table = table.assign(w=1 + np.arange(300) % 4, g=np.arange(300) // 5)
    weighted = smf.wls("y ~ x + z", table, weights=table.w).fit(cov_type="HC2")
    effect = estimate_xy_effect(gbnx.Dataset(table, weights="w"))
    assert (effect.estimate, effect.std_error) == pytest.approx(
        (weighted.params["x"], weighted.bse["x"])
    )
    fixed = smf.ols("y ~ x + z + C(g)", table).fit()
    effect = estimate_xy_effect(gbnx.Dataset(table.drop(columns="w"), groups="g"))
    assert effect.estimate == pytest.approx(fixed.params["x"])


def test_rows_with_intervention_on_mediator_are_dropped():
    x, e, f = np.random.default_rng(0).normal(size=(3, 2000))
    m = np.where(is_intervened := np.arange(2000) % 2 == 0, e, x + e)
    data = gbnx.Dataset(pd.DataFrame({"x": x, "m": m, "y": m + f}), intervened={"m": is_intervened})
    effect = estimate_xy_effect(data, nx.path_graph("xmy", nx.DiGraph))
    assert (effect.estimate, effect.rows) == (pytest.approx(1, abs=0.1), 1000)


@pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")
def test_independent_random_walks_have_no_effect():
    rejection_count = 0
    for seed in range(30):
        random_walks = np.random.default_rng(seed).normal(size=(200, 2)).cumsum(axis=0)
        frame = pd.DataFrame(random_walks, pd.date_range("2020", periods=200), ["x", "y"])
        rejection_count += estimate_xy_effect(frame, ARC).p_value < 0.05
    assert rejection_count <= 4


def test_missing_categories_are_imputed():
    rng = np.random.default_rng(0)
    site = rng.integers(3, size=2000)
    x = rng.random(2000) < 0.25 + 0.25 * site
    y = x + np.array([0, 3, 2])[site] + rng.normal(size=2000)
    frame = pd.DataFrame({"z": np.array(list("ABC"))[site], "x": np.where(x, "yes", "no"), "y": y})
    frame[["z", "x"]] = frame[["z", "x"]].mask(rng.random((2000, 2)) < 0.3 * (y > 2)[:, None])
    effect = estimate_xy_effect(frame, missing="em")
    assert (effect.estimate, effect.rows) == (pytest.approx(1, abs=0.12), 2000)


def test_error_between_two_groups_is_at_least_that_of_independent_rows(table):
    table = table.assign(x=np.arange(300) % 2)
    independent = smf.ols("y ~ x + z", table).fit(cov_type="HC2").bse["x"]
    effect = estimate_xy_effect(gbnx.Dataset(table, groups=table.x.to_numpy()))
    assert effect.std_error > 0.99 * independent


def test_cause_that_is_rounded_time_is_not_adjusted_for_time(table):
    days = np.arange(300)
    table = table.assign(x=(days / 365.25).round(4))
    effect = estimate_xy_effect(gbnx.Dataset(table, time=days, lags=0), contrast=(0, 0.5))
    assert effect.estimate == pytest.approx(smf.ols("y ~ x + z", table).fit().params["x"] / 2)


@pytest.mark.parametrize("levels", [(3, 7), (0, 1)])
def test_interval_of_a_two_valued_outcome_ignores_the_order_of_its_levels(table, levels):
    values = np.where(table.y > 0, levels[1], levels[0])
    ascending, descending = (
        estimate_xy_effect(table.assign(y=pd.Categorical(values, order, ordered=True)))
        for order in (levels, levels[::-1])
    )
    assert descending.interval == pytest.approx(ascending.interval)
