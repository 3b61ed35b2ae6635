"""Any score on an experiment: each node is scored without the rows in which it was set.

References
----------
Hauser and Bühlmann (2012), Characterization and greedy learning of interventional Markov
equivalence classes of directed acyclic graphs.
"""

import operator
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gbnx.data.samples import Sample
from gbnx.scores.local import INFEASIBLE_PENALTY, LocalScore, score_parents
from gbnx.support.types import FloatArray, IntArray


class ExperimentTerms(NamedTuple):
    """The terms of several scores, stacked field by field, and each node's index into them."""

    stacked: Any
    score_index: IntArray


class ExperimentScore(LocalScore):
    """Node v is scored by ``scores[score_index[v]]``.

    It is compiled if the `terms` of those scores can be stacked. Otherwise its own `terms` are a
    list of each node's.
    """

    def __init__(self, scores: list[LocalScore], score_index: IntArray) -> None:
        self.scores, self.score_index = scores, score_index
        self._largest = largest = max(scores, key=lambda score: score.rows)
        self.max_exact_nodes = largest.max_exact_nodes - 1  # It takes a second table.
        parts = [score.terms for score in scores]
        self.compiled = largest.compiled and (
            len({(type(part), *map(np.shape, part)) for part in parts}) == 1
        )
        terms: Any = [parts[i] for i in score_index]
        if self.compiled:
            stacked = type(largest.terms)(*map(np.array, zip(*parts, strict=True)))
            terms = ExperimentTerms(stacked, score_index)
        super().__init__(
            terms, largest.size, largest.rows, largest.penalty, largest.max_parents, largest.details
        )

    @classmethod
    def from_sample(
        cls, sample: Sample, build_score: Callable[[Sample], LocalScore]
    ) -> ExperimentScore:
        """Apply `build_score` to each node's rows. Nodes with the same rows share one score."""
        size = len(sample.nodes)
        parts = [sample.exclude_interventions(v) for v in range(size)]
        distinct = {id(part): part for part in parts}
        scores = [build_score(part) for part in distinct.values()]
        # `by_arc` gives every score's terms the same shape.
        counts, by_arc = np.arange(size), np.zeros((size, size))
        limited = [
            score.add_penalties(np.where(counts < score.max_parents, 0, INFEASIBLE_PENALTY), by_arc)
            for score in scores
        ]
        return cls(limited, np.array([list(distinct).index(id(part)) for part in parts], np.int64))

    def __call__(self, v: int, parents: IntArray) -> float:
        return self.scores[self.score_index.item(v)](v, parents)

    def add_penalties(
        self, by_count: FloatArray | float = 0.0, by_arc: FloatArray | None = None
    ) -> ExperimentScore:
        scores = [score.add_penalties(by_count, by_arc) for score in self.scores]
        return ExperimentScore(scores, self.score_index)

    def allocate_workspace(self, parent_count: int) -> FloatArray:
        return max((score.allocate_workspace(parent_count) for score in self.scores), key=np.size)

    def tabulate_scores(
        self, table: FloatArray, masks: IntArray, max_parents: int
    ) -> Iterator[FloatArray]:
        buffer = np.empty_like(table)
        for i, score in enumerate(self.scores):
            nodes = np.flatnonzero(self.score_index == i)
            rows = islice(score.tabulate_scores(buffer, masks, max_parents), nodes[-1] + 1)
            for v, row in enumerate(rows):
                if v in nodes:
                    table[v] = row
        yield from table

    def compute_precision(self) -> FloatArray | None:
        return self._largest.compute_precision()


@intrinsic
def _unstack_terms(typing: Any, stacked: Any, i: Any) -> Any:
    """Return the named tuple of each field's entry `i`."""
    fields = [
        array_type.copy(ndim=array_type.ndim - 1) if array_type.ndim > 1 else array_type.dtype
        for array_type in stacked
    ]
    result = types.BaseTuple.from_types(fields, stacked.instance_class)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        entries = [
            context.get_function(operator.getitem, field(array_type, i))(
                builder, (builder.extract_value(arguments[0], k), arguments[1])
            )
            for k, (field, array_type) in enumerate(zip(fields, stacked, strict=True))
        ]
        return context.make_tuple(builder, result, entries)

    return result(stacked, i), generate_code


@score_parents.register(ExperimentTerms)
def _score_parents(
    terms: Any, v: int, parents: IntArray, workspace: FloatArray, exact_gains: bool
) -> float:
    node_terms: Any = _unstack_terms(terms.stacked, terms.score_index[v])  # type: ignore[call-arg]
    return score_parents(node_terms, v, parents, workspace, exact_gains)


@score_parents.register(list)
def _score_unstacked_parents(
    terms: Any, v: int, parents: IntArray, workspace: FloatArray, exact_gains: bool
) -> float:
    return score_parents(terms[v], v, parents, workspace, exact_gains)
