"""The interface between a search and a score, built in or user-defined.

A graph's score is the sum over its nodes of a local score that depends only on the node's parents.
Higher is better. Nodes are numbered as the columns of the sample that the score was built from.
"""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from gbnx.support.compiling import polymorphic
from gbnx.support.types import BoolArray, FloatArray, IntArray

TIE_TOLERANCE = 2.0**-26
"""Scores closer than this are equal, so that rounding never chooses between equivalent graphs."""

INFEASIBLE_PENALTY = 1e6
"""The penalty of a parent set with no finite score, which a start graph can contain."""


@polymorphic
def score_parents(
    terms: Any, v: int, parents: IntArray, workspace: FloatArray, exact_gains: Any
) -> float:
    """Return the score of `v`, and write the gain of toggling each parent to ``workspace[0]``.

    An impossible addition gains minus infinity. Unless `exact_gains` is true, an addition that
    cannot raise the score may be given any negative gain. If `parents` have no finite score, return
    a very low one, and give the removal of any of them the gain `INFEASIBLE_PENALTY`.
    """
    raise NotImplementedError(f"score_parents is not registered for {type(terms).__name__}.")


@dataclass
class LocalScore(ABC):
    """A score on one sample.

    Attributes
    ----------
    terms
        The first argument of `score_parents`. If the score is `compiled`, a NamedTuple of arrays.
    size
        The number of nodes.
    rows
        The row count of the log-likelihood, or 0 if the score's scale is unknown.
    penalty
        The approximate loss of score from a false arc.
    max_parents
        The maximum number of parents that the row count supports.
    details
        The graph attributes that identify the score.
    """

    compiled = False
    max_exact_nodes = 16  # The score is then called half a million times.

    terms: Any
    size: int
    rows: float
    penalty: float
    max_parents: int
    details: dict[str, Any]

    @abstractmethod
    def __call__(self, v: int, parents: IntArray) -> float:
        """Return the score of node `v`, or minus infinity if `parents` are not acceptable."""

    @abstractmethod
    def add_penalties(
        self, by_count: FloatArray | float = 0.0, by_arc: FloatArray | None = None
    ) -> LocalScore:
        """Return the score with additional penalties.

        A node's k-th parent costs ``by_count[k - 1]`` more, and the arc u -> v ``by_arc[v, u]``
        more.
        """

    @property
    def tie_tolerance(self) -> float:
        """`TIE_TOLERANCE`, or more where the row count magnifies a logarithm's rounding error."""
        return max(TIE_TOLERANCE, self.rows * 1e-12)

    def score_dag(self, dag: BoolArray) -> float:
        """Return the score of a whole graph."""
        return float(sum(self(v, column.nonzero()[0]) for v, column in enumerate(dag.T)))

    def allocate_workspace(self, parent_count: int) -> FloatArray:
        """Allocate one thread's `workspace` array for up to `parent_count` parents."""
        return np.empty((1, self.size))

    def bind_kernel(self, kernel: Callable[..., Any]) -> Callable[..., Any]:
        """Bind `terms` as the first argument of `kernel`, or of its source if not `compiled`."""
        return partial(kernel if self.compiled else inspect.unwrap(kernel), self.terms)

    def tabulate_scores(
        self, table: FloatArray, masks: IntArray, max_parents: int
    ) -> Iterator[FloatArray]:
        """Fill and yield each node's row of `table`, with its score for every set of parents.

        A set has a bit for each of the other nodes. Sets with more than `max_parents` members, or
        that violate the node's `masks` of banned and required parents, may be left at minus
        infinity.
        """
        for v, row in enumerate(table):
            others, bits = np.delete(np.arange(self.size), v), 1 << np.arange(self.size - 1)
            forbidden, required = masks[v, :2].tolist()
            row[:] = -np.inf
            for subset in range(len(row)):
                if not (
                    subset & forbidden or required & ~subset or subset.bit_count() > max_parents
                ):
                    row[subset] = self(v, others[subset & bits > 0])
            yield row

    def compute_precision(self) -> FloatArray | None:
        """Return the inverse correlation matrix of the nodes, or None if the score has none."""
        return None


def compute_max_parents(distinct_rows: int) -> int:
    """Return the parent limit of a search: beyond half the distinct rows, any noise fits."""
    return max(min(distinct_rows // 2, distinct_rows - 2), 0)
