"""`check_graph`: test a graph against a table, and suggest the arcs that it lacks."""

import warnings
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.degeneracy import check_varying
from gbnx.data.moments import Data
from gbnx.effects.frame_preparation import drop_outlier_rows
from gbnx.effects.graph_checks.graph_tester import MAX_FAILURES, GraphTester
from gbnx.effects.graph_checks.results import GraphCheck
from gbnx.effects.sample_selection import condition_on_selection
from gbnx.graphs.arrays import sort_topologically
from gbnx.graphs.constraints import Constraints, build_constraint_matrices
from gbnx.scores.samples import as_sample
from gbnx.search.designs import add_design_rules
from gbnx.support.errors import GbnxWarning
from gbnx.support.progress import progress_bar
from gbnx.support.types import Arc, BoolArray, Missing

__all__ = ["check_graph"]

MAX_CHECKED_NODES = 2000  # There are then two million tests.


def check_graph(
    G: nx.DiGraph,
    data: Data,
    *,
    alpha: float = 0.05,
    constraints: Constraints | None = None,
    missing: Missing = "error",
    progress: bool = True,
) -> GraphCheck:
    """Test the DAG `G` against `data`.

    Parameters
    ----------
    G
        A DAG, which need not be fitted. A node with ``latent=True`` needs no column. Nor does
        one with ``selected=True``, on which the rows were selected, as on any that is constant.
    data
        A table, or its `Moments`. Columns that are no nodes are ignored.
    alpha
        The probability of rejecting a true graph.
    constraints
        Prior knowledge, which the suggested arcs obey.
    missing
        "error", "drop" or "em".
    progress
        Show a bar during long work.

    Notes
    -----
    Each pair is tested once, given a minimal set that d-separates it: by Fisher's z for two
    numbers, and by Wilks' lambda for categories. Unless the table is linear and Gaussian, a pair
    fails only if it also fails in a regression with splines, interactions and robust errors. Rows
    with a gross outlier are dropped, with a warning. The test is not valid for a graph that was
    learned from the same rows.

    Examples
    --------
    >>> a, e, f = np.random.default_rng(0).normal(size=(3, 200))
    >>> data = pd.DataFrame({"a": a, "b": a + e, "c": 2 * a + e + f})
    >>> check = check_graph(nx.DiGraph([("a", "b"), ("b", "c")]), data)
    >>> check.rejected, check.mends
    (True, (('a', 'c'),))
    """
    if not isinstance(alpha, float) or not 0 < alpha < 1:
        raise ValueError(f"alpha must be a number between 0 and 1, such as 0.05, not {alpha!r}.")
    sort_topologically(G)
    if len(G) > MAX_CHECKED_NODES:
        raise ValueError(
            f"The graph has {len(G):,} nodes, and check_graph takes {MAX_CHECKED_NODES:,}. Check "
            "the subgraph of the nodes that matter and their ancestors."
        )
    G = condition_on_selection(G, data)
    nodes = tuple(node for node, latent in G.nodes(data="latent") if not latent)
    with progress_bar("Checking", progress=progress):
        sample = as_sample(data, missing, nx.restricted_view(G, G.nodes - nodes, ()))
        if sample.source is not None:
            table, cautions = drop_outlier_rows(sample.source, nodes)
            if cautions:
                warnings.warn(cautions[0], GbnxWarning, stacklevel=2)
                sample = as_sample(table, "em", nodes)
        check_varying(sample.moments)
        tester = GraphTester(G, sample, alpha)
        rules = build_constraint_matrices(constraints and constraints.among(nodes), nodes)
        allowed = add_design_rules(rules, sample).allowed
        check = tester.test_graph(G)
        arcs = _find_best_arc(tester, G, check, allowed)
        if arcs:
            extended = G.copy()
            extended.add_edges_from(arcs)
            arcs += _find_best_arc(tester, extended, tester.test_graph(extended), allowed)
        return replace(check, mends=arcs)


def _find_best_arc(
    tester: GraphTester, G: nx.DiGraph, check: GraphCheck, allowed: BoolArray
) -> tuple[Arc, ...]:
    """If `check` rejects `G`, return the `allowed` arc that is most significant, in a tuple.

    The candidates join the pairs of the worst tests. Each is tested given its head's parents, and
    is skipped if it would close a cycle.
    """
    if not check.rejected:
        return ()
    tests: pd.DataFrame = check.tests.head(MAX_FAILURES)
    if tester.kinds:  # The other pairs are untested, or cleared, by the robust test.
        tests = tests[tests["adjusted_p_value"] <= check.alpha]
    indices, conditions = tester.indices, {}
    for x, y, separator in zip(tests["x"], tests["y"], tests["given"], strict=True):
        for tail, head in (x, y), (y, x):
            if allowed[indices[tail], indices[head]]:
                parents = tuple(G.predecessors(head))
                is_measured = all(parent in indices for parent in parents)
                conditions[tail, head] = parents if is_measured else separator
    if not conditions:
        return ()
    pairs = np.array([(indices[tail], indices[head]) for tail, head in conditions])
    members = np.array([indices[node] for given in conditions.values() for node in given], np.int64)
    results = tester.run_tests(pairs, np.cumsum([0, *map(len, conditions.values())]), members)
    # Rounding lets the order of the candidates break the tie between equivalent arcs.
    ranking = np.lexsort((-results.statistic.round(6), np.nan_to_num(results.p_value, nan=1)))
    for tail_index, head_index in pairs[ranking].tolist():
        tail, head = tester.sample.nodes[tail_index], tester.sample.nodes[head_index]
        if not nx.has_path(G, head, tail):
            return ((tail, head),)
    return ()
