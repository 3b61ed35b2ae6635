"""Scores and independence tests that are user-defined Python functions."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gbnx.data.design.effective_moments import residualize_on_design
from gbnx.data.samples import Sample
from gbnx.scores.gaussian import get_standard_penalty
from gbnx.scores.local import INFEASIBLE_PENALTY, LocalScore, compute_max_parents, score_parents
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes

__all__ = ["FromRows"]


@dataclass(frozen=True)
class FromRows:
    """A score or a test of your own that is built afresh from each table that is searched.

    `bootstrap`, `cross_validate` and `estimate_effect` need this form, since a plain function
    would never see their resamples.

    Parameters
    ----------
    build
        A function that takes the rows as a DataFrame, and returns ``score(node, parents)`` or
        ``test(x, y, given)``. Under groups or time, numbers come net of levels and trends.

    Examples
    --------
    >>> import functools, gbnx
    >>> @FromRows
    ... def sparse(rows):
    ...     r = rows.corr("spearman")
    ...     return lambda node, parents: sum(r.at[node, u] ** 2 - 0.1 for u in parents)
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 200))
    >>> data = pd.DataFrame({"a": a, "b": b, "c": a + noise})
    >>> learner = functools.partial(gbnx.hill_climb, score=sparse)
    >>> sorted(map(sorted, gbnx.average(gbnx.bootstrap(data, learner, replicates=9, seed=1)).edges))
    [['a', 'c']]
    """

    build: Callable[[pd.DataFrame], Callable[..., float]]


type UserFunction = Callable[..., float] | FromRows


def resolve_function(sample: Sample, function: UserFunction) -> Callable[..., float]:
    """Return a user-defined score or test. A `FromRows` is built from the rows of `sample`."""
    if not isinstance(function, FromRows):
        return function
    if sample.table is None:
        raise ValueError("FromRows needs the rows themselves, not Moments. Pass the table.")
    table, design = sample.table, sample.table.design
    if design.weights is not None or (design.by_group and table.levels):
        raise ValueError(
            "FromRows is given plain rows, which cannot carry weights, nor categories at the level "
            "of groups. Use a built-in score or test."
        )
    if design.by_group:
        return function.build(table.to_frame().groupby(design.groups).mean())
    if design.groups is not None or design.time is not None:
        values = table.values.copy()
        numeric_indices = [j for j, node in enumerate(table.nodes) if node not in table.levels]
        values[:, numeric_indices] = residualize_on_design(table, values[:, numeric_indices].T).T
        table = table.replace(values=values)
    return function.build(table.to_frame(named=True).reset_index(drop=True))


class FunctionTerms(NamedTuple):
    """A score by node index. It is evaluated only for `allowed` additions, up to `max_parents`."""

    score_node: Callable[[int, IntArray], float]
    allowed: BoolArray
    max_parents: int


class FunctionScore(LocalScore):
    """A user-defined ``score(node, parents)``. The search kernels then run uncompiled."""

    @classmethod
    def from_function(
        cls, sample: Sample, score: UserFunction, allowed: BoolArray | None
    ) -> FunctionScore:
        """Wrap `score`, for a search among the `allowed` arcs (by default, all)."""
        # Unlike a closure, a partial can be pickled for worker processes.
        score_node = partial(_evaluate_score, resolve_function(sample, score), sample.nodes)
        size, limit = len(sample.nodes), compute_max_parents(sample.moments.distinct_rows)
        allowed = ~np.eye(size, dtype=np.bool_) if allowed is None else allowed
        penalty = get_standard_penalty("bic", sample.moments.rows, size)
        terms = FunctionTerms(score_node, allowed, limit)
        details = {"score": "custom"}
        return cls(terms, size, rows=0.0, penalty=penalty, max_parents=limit, details=details)

    def __call__(self, v: int, parents: IntArray) -> float:
        return self.terms.score_node(v, parents)

    def add_penalties(
        self, by_count: FloatArray | float = 0.0, by_arc: FloatArray | None = None
    ) -> FunctionScore:
        def score_node(v: int, parents: IntArray) -> float:
            count_penalty = np.broadcast_to(by_count, self.size)[: len(parents)].sum()
            arc_penalty = 0.0 if by_arc is None else by_arc[v, parents].sum()
            return self(v, parents) - count_penalty - arc_penalty

        return replace(self, terms=self.terms._replace(score_node=score_node))


def _evaluate_score(score: Callable[..., float], nodes: Nodes, v: int, parents: IntArray) -> float:
    """Call a user-defined `score` with the labels of the nodes, and validate its value."""
    names = tuple(nodes[u] for u in sorted(parents))
    value = float(score(nodes[v], names))
    if not value < math.inf:
        raise ValueError(
            f"The score of {nodes[v]!r} with parents {names} is {value}. Return a finite number, "
            "or -inf for parents that are not acceptable."
        )
    return value


@score_parents.register(FunctionTerms)
def _score_parents(
    terms: FunctionTerms, v: int, parents: IntArray, workspace: FloatArray, exact_gains: bool
) -> float:
    """Implement `score_parents`, with one call of the function per candidate."""
    gain, score, parent_set = workspace[0], terms.score_node(v, parents), set(parents.tolist())
    gain[:] = -np.inf
    can_add = len(parents) < terms.max_parents
    for u in np.flatnonzero(terms.allowed[:, v]).tolist() if can_add else parent_set:
        new_score = terms.score_node(v, np.array(list(parent_set ^ {u}), np.int64))
        if score > -np.inf:
            gain[u] = new_score - score
        elif new_score > -np.inf or u in parent_set:
            gain[u] = INFEASIBLE_PENALTY
    # An unacceptable set ranks below every finite score, and the lower the more parents it has.
    return score if score > -np.inf else -(INFEASIBLE_PENALTY**2) * (1 + len(parents))
