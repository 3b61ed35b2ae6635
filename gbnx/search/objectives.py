"""The input of a score-based search: a score and the constraints."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from gbnx.data.samples import Sample
from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.scores.local import LocalScore
from gbnx.scores.scoring import Score, build_local_score
from gbnx.search.operators import AddEdge
from gbnx.search.structure import SearchPath, Step, Structure
from gbnx.support.types import Arc, BoolArray, Nodes


@dataclass(frozen=True)
class Objective:
    """The score that a search maximizes, and the rules that it obeys.

    A node has no more than `limit` parents, unless the rules require them.
    """

    nodes: Nodes
    score: LocalScore
    rules: ConstraintMatrices
    limit: int

    @classmethod
    def from_sample(
        cls,
        sample: Sample,
        rules: ConstraintMatrices,
        score: Score | None,
        arc_penalty: float | None,
    ) -> Objective:
        """Build the objective from a learner's `score` and `arc_penalty` options."""
        local = build_local_score(sample, score, arc_penalty, rules.allowed)
        return cls(sample.nodes, local, rules, min(rules.max_parents, local.max_parents))

    def build_structure(
        self, dag: BoolArray, steps: Iterable[Step] | None = None, start: Iterable[Arc] = ()
    ) -> Structure:
        """Return the result of a search whose `steps`, by default additions, lead to `dag`."""
        steps = self.iterate_additions(dag) if steps is None else steps
        path = SearchPath(start, steps, partial(self.score.score_dag, dag))
        return Structure.from_dag(dag, self.rules, self.score.details, path)

    def iterate_additions(self, dag: BoolArray) -> Iterator[Step]:
        """Yield the steps from the empty graph to `dag`."""
        for v, column in enumerate(dag.T):
            parents = np.flatnonzero(column)
            scores = [self.score(v, parents[:k]) for k in range(len(parents) + 1)]
            for k, u in enumerate(parents):
                yield AddEdge(self.nodes[u], self.nodes[v]), scores[k + 1] - scores[k]
