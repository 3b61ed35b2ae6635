"""The searches on simulated tables with categories, skew, outliers and nonlinear arcs."""

import io
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gbnx
from benchmarks import untidy
from gbnx.scores.local import score_parents
from gbnx.scores.samples import as_sample
from gbnx.scores.scoring import build_local_score
from gbnx.search.learner import prepare_search
from gbnx.search.recommended import Learn

pytestmark = pytest.mark.filterwarnings("ignore::gbnx.GbnxWarning")

SITE_LINKS = {frozenset(["site", "x"]), frozenset(["site", "y"])}


def get_links(G):
    return set(map(frozenset, G.edges))


def simulate_sites(rows=600, y=(0, 3, 5)):
    rng = np.random.default_rng(0)
    site, noise = rng.integers(3, size=rows), rng.normal(size=(3, rows))
    columns = {"x": 2 * site + noise[0], "y": np.take(y, site) + noise[1], "z": noise[2]}
    return pd.DataFrame({"site": np.array(list("ABC"))[site], **columns})


def test_the_kernels_agree_with_a_cholesky_factor():
    sample, rules = prepare_search(untidy.simulate_table("all", nodes=7)[1], None, "error")
    score = build_local_score(Learn().encode_sample(sample, rules), None, None)
    assert score.terms.width.max() > 2
    workspace, bits = score.allocate_workspace(7), 1 << np.arange(6)
    for v, row in enumerate(score.tabulate_scores(np.empty((7, 64)), None, 6)):
        others = np.delete(np.arange(7), v)
        expected = np.array([score(v, others[subset & bits > 0]) for subset in range(64)])
        assert row == pytest.approx(expected)
        assert score_parents(
            score.terms, v, others[45 & bits > 0], workspace, True
        ) == pytest.approx(row[45])
        assert workspace[0, others] == pytest.approx(expected[45 ^ bits] - expected[45], abs=1e-6)


def test_the_score_is_the_likelihood_of_statsmodels_and_obeys_the_graph():
    data = simulate_sites().assign(y=lambda d: np.exp(d.y))
    G = nx.DiGraph([("site", "y")])
    G.nodes["y"]["kind"] = "log"
    scores, counts = gbnx.score(G, data, "loglik", by_node=True), data.site.value_counts()
    fit = sm.OLS(np.log(data.y), pd.get_dummies(data.site, dtype=float)).fit()
    assert scores["y"] == pytest.approx(fit.llf - np.log(data.y).sum(), abs=0.02)
    assert scores["site"] == pytest.approx(counts @ np.log(counts / len(data)))


@pytest.mark.parametrize("name", ["learn", "hill_climb", "order_search", "exact_search", "mmhc"])
@pytest.mark.parametrize("y", [(0, 3, 5), (0, 2, 0)])
def test_a_category_is_one_node_that_separates_its_children(name, y):
    assert get_links(getattr(gbnx, name)(simulate_sites(y=y))) == SITE_LINKS


def test_missing_values_in_a_mixed_table():
    data = simulate_sites(y=(0, 2, 0))
    data = data.mask(np.random.default_rng(1).random(data.shape) < 0.15)
    assert get_links(gbnx.learn(data, missing="em")) == SITE_LINKS


def test_independent_columns_give_almost_no_arcs():
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(500, 8))
    noise[7] = 30
    assert gbnx.learn(noise).size() == 0
    assert gbnx.learn(rng.lognormal(size=(200, 50))).size() <= 2
    flags = rng.random((200, 50)) < 0.02
    assert gbnx.learn(flags[:, flags.any(axis=0)].astype(float)).size() <= 2


@pytest.mark.parametrize("rows", [5000, 30_000])
def test_more_rows_do_not_turn_misfit_into_links(rows):
    cases = [untidy.simulate_table("all", seed=seed, rows=rows) for seed in range(4)]
    assert sum(len(get_links(gbnx.learn(data)) ^ get_links(truth)) for truth, data in cases) <= 4


def test_many_rows_find_a_weak_link_between_nodes_that_are_far_apart():
    data = simulate_sites(100_000)
    data["w"] = 0.03 * data.z + np.random.default_rng(1).normal(size=len(data))
    assert get_links(gbnx.learn(data)) == SITE_LINKS | {frozenset("zw")}


def test_text_ratings_are_one_node_each():
    words = ["never", "seldom", "sometimes", "often", "always"]
    chain = np.random.default_rng(0).normal(size=(500, 3)).cumsum(axis=1)
    data = pd.DataFrame({j: pd.qcut(chain[:, j], 5, labels=words) for j in range(3)})
    G = gbnx.learn(data)
    assert get_links(G) == {frozenset([0, 1]), frozenset([1, 2])}
    assert set(dict(G.nodes(data="kind")).values()) == {"ordinal"}
    assert get_links(gbnx.learn(data.astype(str))) == get_links(G)


def test_a_parabola_is_found_only_where_splines_are_selected():
    x, noise = np.random.default_rng(3).normal(size=(2, 250))
    data = pd.DataFrame({"x": np.r_[x, -x]}).assign(y=lambda d: d.x**2 + np.r_[noise, noise[::-1]])
    assert not gbnx.hill_climb(data).edges
    assert not gbnx.learn(gbnx.Dataset(data, kinds="gaussian")).edges
    for G in gbnx.learn(data), gbnx.hill_climb(gbnx.Dataset(data, kinds="auto")):
        assert list(G.edges(data="compelled")) == [("x", "y", False)]


def test_a_gaussian_table_keeps_the_gaussian_score():
    for seed in range(5):
        sample, rules = prepare_search(
            untidy.simulate_table("gaussian", seed=seed, nodes=50)[1], None, "error"
        )
        assert Learn().encode_sample(sample, rules).blocks is None


def test_a_wrapped_learner_receives_the_kinds():
    x, noise = np.random.default_rng(3).normal(size=(2, 2000))
    data = pd.DataFrame({"x": x, "y": np.abs(x).clip(0, 1) + noise / 2})
    run = partial(gbnx.bootstrap, learner=lambda rows: gbnx.learn(rows), replicates=3, seed=0)
    assert run(data).strength.min() == 1
    assert run(gbnx.Dataset(data, kinds="gaussian")).strength.max() < 1


def test_order_and_units_do_not_matter():
    truth, data = untidy.simulate_table("all", nodes=16)
    G, transformed = gbnx.learn(data), data.sample(frac=1, random_state=0).iloc[:, ::-1].copy()
    numbers = transformed.select_dtypes("number").columns
    transformed[numbers] *= np.logspace(-6, 6, len(numbers))
    assert set(gbnx.learn(transformed).edges(data="compelled")) == set(G.edges(data="compelled"))
    assert len(get_links(G) ^ get_links(truth)) <= 3


def test_moments_from_chunks_that_lack_levels():
    data = simulate_sites(y=(0, 2, 0)).sort_values("site", ascending=False)
    data["grade"] = pd.qcut(data.z + data.x, 4, labels=list("dcba"))
    moments = gbnx.Moments.from_chunks(data.iloc[i : i + 70] for i in range(0, len(data), 70))
    chunked, unchunked = (as_sample(source, "error").blocks for source in (moments, data))
    assert chunked.moments.matrix == pytest.approx(unchunked.moments.matrix)
    assert set(gbnx.hill_climb(moments).edges) == set(gbnx.hill_climb(data).edges)
    with pytest.raises(ValueError, match="'site'"):
        gbnx.fit(nx.DiGraph([("site", "x")]), moments)


def test_the_average_keeps_the_attributes_through_a_file():
    data = simulate_sites().assign(
        w=lambda d: np.exp(d.z**2 + np.random.default_rng(5).normal(size=600))
    )
    strengths = gbnx.bootstrap(data, replicates=10, seed=0)
    G = gbnx.average(pd.read_csv(io.StringIO(strengths.to_csv(index=False))))
    assert G.nodes["site"] == {"kind": "categorical", "levels": '["A", "B", "C"]'}
    assert G.nodes["w"]["kind"] == "log"
    assert G.edges["z", "w"]["curved"] is True


def test_a_shared_link_is_scored_on_the_levels_not_the_codes():
    data = simulate_sites(y=(0, 2, 0))[["site", "y", "z"]]
    strengths = gbnx.bootstrap(data, partial(gbnx.hill_climb), replicates=4, seed=0)
    G = gbnx.average(strengths.assign(strength=0.3, direction=0.5))
    assert get_links(G) == {frozenset(["site", "y"])}
