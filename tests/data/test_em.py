import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import gbnx
from benchmarks.inputs import read_published_network, simulate_table
from gbnx import Moments


def mask_at_random(table, share, seed):
    return table.mask(np.random.default_rng(seed).random(table.shape) < share)


def test_em_maximises_the_likelihood_of_the_observed_cells(collider):
    table = mask_at_random(collider[["a", "c", "d"]], 0.3, seed=1).dropna(how="all")
    groups = [rows.dropna(axis=1) for _, rows in table.groupby([table[c].isna() for c in table])]

    def unpack_parameters(theta):
        factor = np.zeros((3, 3))
        factor[np.tril_indices(3)] = theta[3:]
        return theta[:3], factor @ factor.T

    def compute_loss(theta):
        mean, covariance = unpack_parameters(theta)
        indices = [table.columns.get_indexer(rows.columns) for rows in groups]
        return -sum(
            np.sum(
                stats.multivariate_normal(
                    mean[columns], covariance[np.ix_(columns, columns)]
                ).logpdf(rows)
            )
            for rows, columns in zip(groups, indices, strict=True)
        )

    mean, covariance = unpack_parameters(
        optimize.minimize(compute_loss, [0, 0, 0, 1, 0, 1, 0, 0, 1]).x
    )
    moments = Moments.from_table(table, missing="em")
    np.testing.assert_allclose(moments.mean, mean, atol=2e-3)
    np.testing.assert_allclose(moments.covariance * (1 - 1 / len(table)), covariance, rtol=2e-3)


def test_em_removes_the_bias_of_dropping_rows():
    x, noise = np.random.default_rng(0).normal(size=(2, 20_000))
    table = pd.DataFrame({"x": x, "y": np.where(x > 0, np.nan, x + noise)})
    assert Moments.from_table(table, missing="drop").mean["y"] < -0.7
    assert Moments.from_table(table, missing="em").mean["y"] == pytest.approx(0, abs=0.05)


def test_em_is_equivariant_to_units(collider):
    table = mask_at_random(collider, 0.2, seed=0)
    scaled = Moments.from_table(table * [1e-8, 1, 1e8, 1] + [0, 1e6, 0, 0], missing="em")
    expected = Moments.from_table(table, missing="em")
    np.testing.assert_allclose(scaled.correlation, expected.correlation, atol=1e-7)


def test_a_small_residual_variance_is_kept_when_no_row_is_complete():
    table = gbnx.sample(gbnx.random_network(40, seed=1), 600, seed=1)
    noise = 0.01 * np.random.default_rng(2).normal(size=600)
    table["t"] = table.x0 + table.x1 - table.x2 + noise
    moments = Moments.from_table(mask_at_random(table, 0.2, seed=3), missing="em")
    family = ["t", "x0", "x1", "x2"]
    precision = np.linalg.inv(moments.covariance.loc[family, family])
    assert precision[0, 0] ** -0.5 == pytest.approx(0.01, rel=0.15)
    with pytest.raises(ValueError, match=r"t = x0 \+ x1 - x2"):
        gbnx.learn(mask_at_random(table.assign(t=table.t - noise), 0.2, seed=3), missing="em")


def test_dropping_is_dropna(collider):
    table = mask_at_random(collider, 0.1, seed=0)
    assert gbnx.hill_climb(table, missing="drop").graph == gbnx.hill_climb(table.dropna()).graph


@pytest.mark.parametrize("learner", ["learn", "hill_climb", "pc"])
def test_imputed_values_do_not_add_false_edges(learner):
    complete = incomplete = 0
    for seed in range(20):
        table = pd.DataFrame(np.random.default_rng(seed).normal(size=(400, 12)))
        complete += len(getattr(gbnx, learner)(table).edges)
        incomplete += len(
            getattr(gbnx, learner)(mask_at_random(table, 0.4, seed), missing="em").edges
        )
    assert incomplete <= complete + 2 * np.sqrt(2 * complete + 1)


def test_missing_values_at_most_double_the_errors(shared):
    truth, complete, incomplete = read_published_network("ecoli70"), 0, 0
    for seed in range(5):
        table = simulate_table(truth, 1000, seed)
        complete += gbnx.shd(truth, gbnx.learn(table))
        incomplete += gbnx.shd(truth, gbnx.learn(mask_at_random(table, 0.2, seed), missing="em"))
    assert incomplete <= 2 * complete


def test_a_sparse_column_does_not_change_edges_among_complete_ones():
    table = gbnx.sample(gbnx.random_network(9, degree=4, seed=0), 140, seed=0)
    sparse = table.assign(odd=pd.Series(np.random.default_rng(0).normal(size=10)))
    G = gbnx.hill_climb(sparse, missing="em")
    assert set(G.subgraph(table).edges) == set(gbnx.hill_climb(table).edges)


def test_columns_never_observed_together_get_no_arc(collider):
    table = collider.assign(a=collider.a.where(collider.index < 100))
    table["b"] = collider.a.where(collider.index >= 100)
    assert not gbnx.hill_climb(table, missing="em").to_undirected().has_edge("a", "b")


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (lambda t: np.nan, "no observed value in 'odd'"),
        (lambda t: np.where(t.index % 2, 0.1, np.nan), "'odd' is constant"),
        (lambda t: t.a + t.b, r"odd = a \+ b"),
    ],
)
def test_a_degenerate_column_is_named(collider, column, message):
    with pytest.raises(ValueError, match=message):
        gbnx.hill_climb(mask_at_random(collider.assign(odd=column), 0.1, seed=0), missing="em")


def test_a_resample_may_lack_a_column(collider):
    table = collider.assign(rare=collider.a.where(collider.index < 2) ** 2)
    strengths = gbnx.bootstrap(table, gbnx.hill_climb, replicates=20, missing="em", seed=0)
    assert strengths.set_index(["from", "to"]).strength["c", "d"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_column_observed_only_in_a_tail_gets_the_slope_of_the_complete_rows(seed):
    x, noise = np.random.default_rng(seed).normal(size=(2, 50_000))
    table = pd.DataFrame({"y": np.where(x > 2.5, 2 * x + noise / 2, np.nan), "x": x})
    model = gbnx.fit(nx.DiGraph([("x", "y")]), table, missing="em")
    complete = stats.linregress(table.dropna().x, table.dropna().y)
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(complete.slope, abs=1e-3)
    assert model.edges["x", "y"]["std_error"] == pytest.approx(complete.stderr, rel=0.05)


def test_columns_observed_in_opposite_tails_get_separate_slopes():
    x, e, f, g = np.random.default_rng(0).normal(size=(4, 20_000))
    table = pd.DataFrame({"x": x, "high": 2 * x + e / 2, "low": f / 2 - x, "other": x + g})
    table = table.mask(np.column_stack([x > 9, x < 2.3, x > -2.3, np.arange(len(x)) % 5 == 0]))
    covariance = Moments.from_table(table, missing="em").covariance
    for name in ("high", "low"):
        rows = table[["x", name]].dropna()
        complete = stats.linregress(rows.x, rows[name])
        slope = covariance.x[name] / covariance.x["x"]
        assert slope == pytest.approx(complete.slope, abs=complete.stderr / 4)


def test_em_warns_if_it_does_not_converge():
    """The only missing value is in a row of leverage near 1, so each step barely moves it."""
    rng = np.random.default_rng(0)
    x = np.r_[-99999, rng.normal(40, 7, 287)]
    table = pd.DataFrame({"x": x, "y": np.r_[np.nan, x[1:] / 6 + rng.normal(size=287)]})
    with pytest.warns(gbnx.GbnxWarning, match="EM.*'y'.*not converged"):
        moments = Moments.from_table(table, missing="em")
    assert moments.mean["x"] == pytest.approx(x.mean())


def test_row_order_is_irrelevant_if_a_column_is_constant_where_another_is_observed():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(1000, 4)).cumsum(axis=1))
    table["rare"] = 1.0 * (table.index < 20)
    table[3] = table[3].where(table.index >= 800)
    table[1] = table[1].mask(rng.random(1000) < 0.2)
    first, second = (
        Moments.from_table(table.sample(frac=1, random_state=seed), missing="em") for seed in (0, 1)
    )
    np.testing.assert_allclose(first.correlation, second.correlation, atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_repeats_of_a_few_complete_rows_do_not_let_the_estimate_collapse(seed):
    """As in a resample. Five distinct rows lie in a plane, where the likelihood has no bound."""
    rng = np.random.default_rng(seed)
    cells = rng.normal(size=(25, 6))
    cells[np.arange(5, 25), rng.integers(6, size=20)] = np.nan
    moments = Moments.from_table(pd.DataFrame(cells[[*range(5)] * 3 + [*range(25)]]), missing="em")
    assert np.linalg.eigvalsh(moments.covariance)[0] > 1e-3


def test_a_column_observed_at_one_value_of_a_binary_column_gets_no_arc_from_it():
    rng = np.random.default_rng(0)
    smoker = rng.random(800) < 0.4
    cigarettes = smoker * rng.gamma(4, 5, 800)
    packs = np.where(smoker, np.sqrt(cigarettes) + 0.1 * rng.normal(size=800), np.nan)
    table = pd.DataFrame({"smoker": smoker, "cigarettes": cigarettes, "packs": packs})
    links = gbnx.learn(table, missing="em").to_undirected()
    assert links.has_edge("cigarettes", "packs") and not links.has_edge("smoker", "packs")
