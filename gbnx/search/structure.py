"""The result of a search, on arrays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.graphs.equivalence import compute_patterns
from gbnx.support.types import Arc, BoolArray

type Step = tuple[Any, float]
"""An operator, and the change in score that it makes."""


class SearchPath(NamedTuple):
    """The arcs that a search started from, its steps, and its final score.

    All are evaluated lazily, since a resample needs none of them.
    """

    start: Iterable[Arc]
    steps: Iterable[Step]
    compute_score: Callable[[], float]


@dataclass(frozen=True)
class Structure:
    """The outcome of a search.

    `pattern` is `dag` plus the opposite of each arc whose direction is open. `details` become
    attributes of the graph, so they are built-in floats, ints, bools and strings. A score-based
    search has a `path`.
    """

    dag: BoolArray
    pattern: BoolArray
    details: dict[str, Any] = field(default_factory=dict)
    path: SearchPath | None = None

    @classmethod
    def from_dag(
        cls,
        dag: BoolArray,
        rules: ConstraintMatrices,
        details: dict[str, Any] | None = None,
        path: SearchPath | None = None,
    ) -> Structure:
        """Build the result for `dag`. An arc is undirected if an equivalent DAG reverses it."""
        return cls(dag, compute_patterns(dag[None], rules.allowed)[0], details or {}, path)


def stack_structures(structures: Iterable[Structure]) -> tuple[BoolArray, BoolArray]:
    """Return the stacked DAGs and the stacked patterns of `structures`."""
    dags, patterns = zip(*((result.dag, result.pattern) for result in structures), strict=True)
    return np.array(dags), np.array(patterns)
