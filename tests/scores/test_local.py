"""The interface between scores and searches."""

from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from benchmarks import designs
from gbnx.scores.gaussian import SCORES
from gbnx.scores.local import score_parents
from gbnx.scores.samples import as_sample
from gbnx.scores.scoring import build_local_score
from tests.brute_force import build_named_score, simulate_table

SCORE_BASED = [gbnx.learn, gbnx.exact_search, gbnx.order_search, gbnx.hill_climb, gbnx.mmhc]

bic_from_rows = gbnx.FromRows(build_named_score)


@gbnx.FromRows
def t_test_from_rows(rows):
    moments = gbnx.Moments.from_table(rows)
    return lambda x, y, given: gbnx.independence_test(moments, x, y, given).p_value


@pytest.mark.parametrize("name", [*SCORES, bic_from_rows])
def test_gains_are_differences_of_penalised_scores(name):
    rng = np.random.default_rng(0)
    base_score = build_local_score(as_sample(simulate_table(7, 60, 0)[1], "error"), name, None)
    by_count, by_arc = rng.random(7), rng.random((7, 7))
    score, parents = base_score.add_penalties(by_count, by_arc), np.array([1, 4, 5])
    expected = base_score(2, parents) - by_count[:3].sum() - by_arc[2, parents].sum()
    workspace = score.allocate_workspace(3)
    search = score.bind_kernel(lambda *arguments: score_parents(*arguments))
    kernel_score = search(2, parents, workspace, True)
    assert (kernel_score, score(2, parents)) == pytest.approx((expected, expected))
    for u in (0, 1, 3, 4, 5, 6):
        assert workspace[0, u] == pytest.approx(score(2, np.setxor1d(parents, [u])) - expected)


@pytest.mark.parametrize("learner", SCORE_BASED)
@pytest.mark.parametrize("columns", [6, 16])
def test_the_trace_builds_the_graph_and_adds_up_to_its_score(learner, columns):
    table, steps = simulate_table(columns, 300, 1)[1], []
    G = learner(table, trace=steps)
    assert dict(G.edges) == dict(learner(table).edges)
    rebuilt = nx.empty_graph(table.columns, nx.DiGraph)
    value = gbnx.score(rebuilt, table, G.graph["score"], arc_penalty=G.graph["arc_penalty"])
    for move, gain in steps:
        move.apply(rebuilt)
        value += gain
    assert set(rebuilt.edges) == set(G.edges)
    assert value == pytest.approx(G.graph["score_value"])


@pytest.mark.parametrize(
    ("learner", "option", "function", "name"),
    [(gbnx.hill_climb, "score", bic_from_rows, "bic"), (gbnx.pc, "test", t_test_from_rows, "t")],
)
def test_a_function_of_the_rows_sees_each_resample(collider, learner, option, function, name):
    run = partial(gbnx.bootstrap, collider.head(25), replicates=20, seed=0)
    strengths = run(partial(learner, **{option: function}))
    pd.testing.assert_frame_equal(strengths, run(partial(learner, **{option: name})))
    assert strengths.strength.between(0.1, 0.9).any()


@pytest.mark.parametrize("learner", [gbnx.hill_climb, gbnx.order_search, gbnx.exact_search])
def test_a_function_of_the_rows_scores_an_experiment_as_the_built_in_score_does(learner):
    frame, options, _ = designs.simulate_experiment(np.random.default_rng(0))
    data = gbnx.Dataset(frame, **options, kinds="gaussian")
    actual, expected = (learner(data, score=score) for score in (bic_from_rows, "bic"))
    assert actual.graph["score_value"] == pytest.approx(expected.graph["score_value"])


@pytest.mark.parametrize("learner", [gbnx.hill_climb, gbnx.order_search, gbnx.exact_search])
def test_a_user_score_is_not_evaluated_on_a_forbidden_arc(collider, learner):
    bic, arcs = build_named_score(collider), set()

    def record_arcs(node, parents):
        arcs.update((parent, node) for parent in parents)
        return bic(node, parents)

    learner(collider, score=record_arcs, constraints=gbnx.Constraints(forbidden=[("c", "a")]))
    assert ("a", "c") in arcs and ("c", "a") not in arcs


@pytest.mark.parametrize("option", ["score", "test"])
def test_a_function_that_would_not_see_the_resamples_is_refused(collider, option):
    learner = partial(gbnx.mmhc, **{option: lambda *_: 0.5})
    for call in (gbnx.bootstrap, gbnx.cross_validate):
        with pytest.raises(ValueError, match=f"{option}=gbnx.FromRows"):
            call(collider, learner)
    with pytest.raises(ValueError, match="FromRows"):
        gbnx.estimate_effect(collider, "a", "c", structure=learner)


@pytest.mark.parametrize("shape", [(10, 100), (6, 40), (15, 200), (8, 12)])
def test_a_few_rows_of_noise_give_almost_no_arcs(shape):
    tables = np.random.default_rng(0).normal(size=(4, *shape))
    assert np.mean([gbnx.learn(table).size() for table in tables]) <= 2
