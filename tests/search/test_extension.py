"""The recipes "Add a learner" and "Add a score" of docs/architecture.md, followed as written."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pytest

import gbnx
from gbnx.scores import scoring
from gbnx.scores.local import LocalScore, score_parents
from gbnx.search import objectives
from gbnx.search.learner import Search, learn_graph, register_search
from gbnx.search.objectives import Objective


@dataclass(frozen=True)
class SingleArcSearch(Search):
    """Add the one legal arc with the highest gain."""

    arc_penalty: float | None = None

    def run(self, sample, rules):
        objective = Objective.from_sample(sample, rules, None, self.arc_penalty)
        dag, score = rules.build_minimal_dag(), objective.score
        gains = {
            (u, v): score(v, np.array([u])) - score(v, np.empty(0, np.int64))
            for u, v in np.argwhere(rules.allowed).tolist()
        }
        best = max(gains, key=gains.get)
        dag[best] = gains[best] > 0
        return objective.build_structure(dag)


@register_search(SingleArcSearch)
def learn_single_arc(data, *, constraints=None, arc_penalty=None, missing="error"):
    search = SingleArcSearch(arc_penalty)
    return learn_graph("learn_single_arc", search, data, constraints, missing, progress=False)


def test_a_new_learner_works_alone_and_in_resamples(collider):
    correlations = collider.corr().abs().stack()
    expected = set(correlations[correlations < 1 - 1e-9].idxmax())
    assert [set(arc) for arc in learn_single_arc(collider).edges] == [expected]
    strengths = gbnx.bootstrap(collider, learn_single_arc, replicates=20, seed=0)
    assert strengths.strength.sum() == pytest.approx(2)
    assert [set(arc) for arc in gbnx.average(strengths, threshold=0.5).edges] == [expected]


class AdditiveTerms(NamedTuple):
    """The gain of the arc u -> v in ``gains[v, u]``, and the penalty of each parent count."""

    gains: Any
    count_penalties: Any


class AdditiveScore(LocalScore):
    """The sum of the parents' gains."""

    def __call__(self, v, parents):
        return self.terms.gains[v, parents].sum() - self.terms.count_penalties[: len(parents)].sum()

    def add_penalties(self, by_count=0.0, by_arc=None):
        gains = self.terms.gains - (0.0 if by_arc is None else by_arc)
        return replace(self, terms=AdditiveTerms(gains, self.terms.count_penalties + by_count))


@score_parents.register(AdditiveTerms)
def score_additive_parents(terms, v, parents, workspace, exact_gains):
    count = len(parents)
    workspace[0] = terms.gains[v] - terms.count_penalties[count]
    workspace[0, parents] = terms.count_penalties[count - 1] - terms.gains[v, parents]
    workspace[0, v] = -np.inf
    return terms.gains[v, parents].sum() - terms.count_penalties[:count].sum()


@pytest.mark.parametrize("learner", [gbnx.hill_climb, gbnx.order_search, gbnx.exact_search])
def test_a_new_score_works_in_every_score_based_search(collider, learner, monkeypatch):
    def build_additive_score(sample, score, arc_penalty, allowed):
        size = len(sample.nodes)
        terms = AdditiveTerms(100 * (sample.moments.matrix**2 - 0.1), np.zeros(size))
        return AdditiveScore(
            terms, size, rows=0, penalty=1, max_parents=size, details={"score": score}
        )

    monkeypatch.setattr(scoring, "SCORES", (*scoring.SCORES, "additive"))
    monkeypatch.setattr(objectives, "build_local_score", build_additive_score)
    squares = collider.corr() ** 2
    expected = {frozenset(pair) for pair, value in squares.stack().items() if 0.1 < value < 0.999}
    assert set(map(frozenset, learner(collider, score="additive").edges)) == expected
