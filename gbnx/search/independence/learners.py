"""Learners that read a graph from tests of conditional independence.

Two nodes are linked if no set of other nodes makes them independent. If x and y are not linked, but
become dependent once their common neighbour z is known, then ``x -> z <- y``. Those colliders and
the constraints decide further directions, and the rest stay open. The learners differ in how they
narrow down the pairs and the sets to test.
"""

from typing import Any

import networkx as nx

from gbnx.data.moments import Data
from gbnx.graphs.constraints import Constraints
from gbnx.scores.scoring import Score
from gbnx.search.independence.dependence import Test
from gbnx.search.independence.searches import BlanketSearch, MaxMinHillClimb, SeparatorSearch
from gbnx.search.learner import learn_graph, register_search
from gbnx.support.types import Missing, Seed

__all__ = ["fast_iamb", "grow_shrink", "iamb", "inter_iamb", "mmhc", "pc"]


@register_search(BlanketSearch, method="grow_shrink")
def grow_shrink(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG by growing and then shrinking each node's Markov blanket.

    A blanket takes in any column that depends on the node given its members so far, trying the
    most correlated first, and then drops the members that later ones made redundant. Nodes in each
    other's blankets are linked unless some subset separates them.

    Parameters
    ----------
    data
        A table, or its `Moments`.
    constraints
        Prior knowledge, which the result obeys.
    test
        "t", "z" or "mi", as in `independence_test`, or your own ``test(x, y, given)``, which gets
        two column labels and a tuple of them, and returns a p-value.
    alpha
        Columns count as dependent if the p-value is at most this. By default 0.05, and beyond 50
        columns ``0.05 * (50 / columns)**2``, so that false links do not multiply with the pairs.
    max_conditioning
        The most columns that a test is given; by default 50. A low cap can leave false links.
        Without this option, a graph so dense that the tests would take minutes is refused.
    missing
        "error", "drop" or "em".
    progress
        Show a bar on long work.

    Returns
    -------
    DiGraph
        A DAG. An arc whose direction is open, or on which the tests conflict, has
        ``compelled=False``. The graph records `test`, `alpha`, and whether the search for
        separating sets was `exhaustive`. The order of the columns makes no difference.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(grow_shrink(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Margaritis (2003), Learning Bayesian network model structure from data.
    """
    search = BlanketSearch(test, alpha, max_conditioning, "grow_shrink")
    return learn_graph("grow_shrink", search, data, constraints, missing, progress)


@register_search(BlanketSearch, method="iamb")
def iamb(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG from Markov blankets that grow by incremental association.

    The column that depends most on the node, given the blanket so far, joins next. That lets in
    fewer false members than `grow_shrink` does.

    The options and the result are those of `grow_shrink`.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(iamb(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Tsamardinos, Aliferis and Statnikov (2003), Algorithms for large scale Markov blanket discovery.
    """
    search = BlanketSearch(test, alpha, max_conditioning, "iamb")
    return learn_graph("iamb", search, data, constraints, missing, progress)


@register_search(BlanketSearch, method="fast_iamb")
def fast_iamb(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG as `iamb` does, but grow each blanket by whole batches, shrinking after each.

    All dependent columns join at once, the strongest first. That saves tests, which matters when
    your own test is slow.

    The options and the result are those of `grow_shrink`.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(fast_iamb(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Yaramakala and Margaritis (2005), Speculative Markov blanket discovery for optimal feature
    selection.
    """
    search = BlanketSearch(test, alpha, max_conditioning, "fast_iamb")
    return learn_graph("fast_iamb", search, data, constraints, missing, progress)


@register_search(BlanketSearch, method="inter_iamb")
def inter_iamb(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG as `iamb` does, but shrink each blanket every time a column joins.

    That keeps the conditioning sets small, which helps when rows are few.

    The options and the result are those of `grow_shrink`.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(inter_iamb(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Tsamardinos, Aliferis and Statnikov (2003), Algorithms for large scale Markov blanket discovery.
    """
    search = BlanketSearch(test, alpha, max_conditioning, "inter_iamb")
    return learn_graph("inter_iamb", search, data, constraints, missing, progress)


@register_search(SeparatorSearch)
def pc(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float | None = None,
    max_conditioning: int | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG by the stable PC algorithm: link all pairs, then unlink the independent ones.

    Pairs are tested given none of their neighbours, then given one, then two, and so on.

    The options and the result are those of `grow_shrink`.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(pc(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Colombo and Maathuis (2014), Order-independent constraint-based causal structure learning.
    """
    search = SeparatorSearch(test, alpha, max_conditioning)
    return learn_graph("pc", search, data, constraints, missing, progress)


@register_search(MaxMinHillClimb)
def mmhc(
    data: Data,
    *,
    constraints: Constraints | None = None,
    test: Test = "t",
    alpha: float = 0.05,
    max_conditioning: int | None = None,
    score: Score | None = None,
    arc_penalty: float | None = None,
    restarts: int = 3,
    tabu: int = 50,
    trace: list[Any] | None = None,
    seed: Seed = 0,
    missing: Missing = "error",
    progress: bool = True,
) -> nx.DiGraph:
    """Learn a DAG by max-min hill climbing: tests choose the candidate links, a score the arcs.

    Parameters
    ----------
    data, constraints, test, max_conditioning, missing
        As in `grow_shrink`.
    alpha
        The level of the tests. It need not fall on a wide table: the score removes false links.
    score, arc_penalty
        As in `hill_climb`. Where that defaults to plain BIC, from 20 columns on this charges
        ``log(columns) / 2`` more for each arc. The graph records the penalty.
    restarts, tabu, trace, seed, progress
        As in `hill_climb`. Among so few links a thorough search is cheap, so it is the default.

    Returns
    -------
    DiGraph
        A DAG whose arcs have the attribute `compelled`. The order of the columns makes no
        difference.

    Examples
    --------
    >>> import gbnx
    >>> truth = gbnx.random_network(nx.DiGraph(["ac", "bc", "cd"]), seed=1)
    >>> list(mmhc(gbnx.sample(truth, 500, seed=1)).edges(data="compelled"))
    [('a', 'c', True), ('c', 'd', True), ('b', 'c', True)]

    References
    ----------
    Tsamardinos, Brown and Aliferis (2006), The max-min hill-climbing Bayesian network structure
    learning algorithm.
    """
    search = MaxMinHillClimb(
        test, alpha, max_conditioning, score, arc_penalty, restarts, tabu, seed, progress
    )
    return learn_graph("mmhc", search, data, constraints, missing, progress, trace)
