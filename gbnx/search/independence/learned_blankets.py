"""Learning the Markov blanket of one column, without learning the whole graph."""

from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from gbnx.data.moments import Data
from gbnx.graphs.constraints import Constraints
from gbnx.scores.independence_tests import build_pairwise_test
from gbnx.search.independence.dependence import (
    Test,
    UserTests,
    check_options,
    prepare_tests,
    resolve_alpha,
    run_interruptibly,
    run_kernel,
)
from gbnx.search.independence.markov_blankets import METHODS, find_blankets
from gbnx.search.learner import compute_canonical_order, prepare_search
from gbnx.support.errors import check_choice, check_trace, find_indices
from gbnx.support.types import Missing, Nodes

__all__ = ["BlanketStep", "learn_markov_blanket"]


class BlanketStep(NamedTuple):
    """One change to a blanket, and the test of `node` against the target that caused it.

    `phase` is "grow" if `node` joined, and "shrink" if it left. It is "keep" for a column that was
    still dependent when the blanket had reached the cap on conditioning sets.
    """

    phase: str
    node: Hashable
    given: Nodes
    p_value: float


def learn_markov_blanket(
    data: Data,
    node: Hashable,
    *,
    method: str = "iamb",
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    trace: list[BlanketStep] | None = None,
    missing: Missing = "error",
) -> set[Hashable]:
    """Return the columns that, once known, leave nothing for the others to tell about `node`.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    node
        The target column.
    method
        "grow_shrink", "iamb", "fast_iamb" or "inter_iamb".
    constraints
        The required neighbors of `node` are in its blanket. Forbidden arcs are ignored.
    test, alpha, missing
        As in `grow_shrink`.
    max_conditioning
        The most columns that a test is given; by default, half as many as there are rows. Columns
        that are still dependent given that many are kept, so no parent or child is lost to the cap.
    trace
        A list, to which a `BlanketStep` is appended for each column that joins or leaves.

    Examples
    --------
    >>> import pandas as pd
    >>> a, b, e, f = np.random.default_rng(0).normal(size=(4, 200))
    >>> data = pd.DataFrame({"a": a, "b": b, "c": a + b + e, "d": a + b + e + f})
    >>> steps = []
    >>> sorted(learn_markov_blanket(data, "a", trace=steps))
    ['b', 'c']
    >>> steps[-1]
    BlanketStep(phase='grow', node='b', given=('c',), p_value=...)
    """
    check_choice("method", method, METHODS)
    check_options(test, alpha, max_conditioning)
    check_trace(trace)
    sample, rules = prepare_search(data, constraints, missing)
    (target,) = find_indices([node], sample.nodes, "a column of the table")
    order = compute_canonical_order(sample.moments)
    fixed = (rules.required[target] | rules.required[:, target] | rules.linked[target])[order]
    sample, x, size = sample.select(order), int(np.argmax(order == target)), len(order)

    max_conditioning = size if max_conditioning is None else max_conditioning
    tests = prepare_tests(sample, test, resolve_alpha(alpha, size), max_conditioning, target=x)
    flags = np.zeros((1, size), np.bool_)
    arguments = METHODS.index(method), np.array([x]), fixed[None], flags
    steps, _ = run_interruptibly(partial(run_kernel, find_blankets, tests, *arguments), tests)
    blanket, required = np.flatnonzero(flags).tolist(), np.flatnonzero(fixed).tolist()
    if trace is not None:
        for phase, y, given in _decode_steps(steps, required, blanket, tests.max_conditioning):
            names = tuple(sample.nodes[z] for z in given)
            if isinstance(tests, UserTests):
                p_value = tests.compute_p_value(min(x, y), max(x, y), tuple(sorted(given)))
            else:
                p_value = build_pairwise_test(sample, str(test))(node, sample.nodes[y], names)
            trace.append(BlanketStep(phase, sample.nodes[y], names, p_value))
    return {sample.nodes[y] for y in blanket}


def _decode_steps(
    steps: list[tuple[int, int]], required: list[int], blanket: list[int], capacity: int
) -> Iterator[tuple[str, int, list[int]]]:
    """Decode the `steps` of `find_blankets` into each step's phase, column and conditioning set."""
    members = members_at_capacity = required[:capacity]
    for y, count in steps:
        if y in members:
            members = [z for z in members if z != y]
            yield "shrink", y, members
        else:
            yield "grow", y, members[:count]
            members = [*members, y]
            members_at_capacity = members if len(members) == capacity else members_at_capacity
    for y in blanket:
        if y not in members and y not in required:
            yield "keep", y, members_at_capacity
