"""Tests of the conditional independences that a graph implies, and their joint p-value."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
from scipy.special import chdtri

from gbnx.data.blocks import Blocks, encode_by_kind
from gbnx.data.frames import build_label_index
from gbnx.data.gaussianity import is_linear_gaussian
from gbnx.data.samples import Sample
from gbnx.effects.graph_checks.fit_indices import compute_fit_indices
from gbnx.effects.graph_checks.results import GraphCheck
from gbnx.effects.graph_checks.robust_tests import compute_robust_p_value
from gbnx.graphs.arrays import sort_topologically, to_matrix
from gbnx.graphs.separators import list_implied_independences
from gbnx.scores.block_tests import BlockTestResults, run_block_tests
from gbnx.support.types import IntArray, Nodes

MAX_FAILURES = 50  # The number of worst tests that are confirmed robustly, and tried as arcs.


class GraphTester:
    """Tests graphs with the nodes and attributes of `G`, whose measured nodes `sample` has.

    Attributes
    ----------
    indices
        The column of each measured node.
    kinds
        Each one's kind. It is empty if the table is treated as linear and Gaussian.
    """

    def __init__(self, G: nx.DiGraph, sample: Sample, alpha: float) -> None:
        self.sample, self.alpha = sample, alpha
        self.kinds: dict[Hashable, str] = {}
        self.indices = {node: j for j, node in enumerate(sample.nodes)}
        self._robust_p_values: dict[Hashable, float] = {}
        if (table := sample.table) is None or table.mode == "gaussian":
            return
        has_splines = any(curved for *_, curved in G.edges(data="curved"))
        stated_kinds = {kind for _, kind in G.nodes(data="kind")} - {None, "gaussian"}
        if has_splines or stated_kinds or not is_linear_gaussian(table):
            self.kinds = {v: table.kind_of(v, G.nodes[v].get("kind")) for v in sample.nodes}
            is_curved = ~np.eye(len(self.kinds), dtype=bool) & has_splines
            blocks = encode_by_kind(table, self.kinds, is_curved)
            self.sample = replace(sample, encoded_blocks=blocks)

    def test_graph(self, G: nx.DiGraph) -> GraphCheck:
        """Test every independence that `G` implies. The result suggests no arcs."""
        design, nodes = self.sample.design, self.sample.nodes
        if lags := [node for node in G if node in design.lagged]:
            # The graph does not model the lags' dependence, so they get a latent common cause.
            causes = [v for v in design.group_level & set(G) if nx.ancestors(G, v).isdisjoint(lags)]
            G, history = G.copy(), object()
            G.add_edges_from([(history, lag) for lag in lags] + [(v, history) for v in causes])
        order = tuple(sort_topologically(G))
        columns = np.array([self.indices.get(node, -1) for node in order], np.int64)
        pairs, offsets, members = list_implied_independences(G, order, columns >= 0)
        pairs, labels = columns[pairs], [order[index] for index in members.tolist()]
        conditions = [tuple(labels[start:stop]) for start, stop in pairwise(offsets.tolist())]
        results = self.run_tests(pairs, offsets, columns[members])
        if self.kinds:
            self._confirm_failures(pairs, conditions, results)

        ranking, names = _rank_tests(results), build_label_index(nodes)
        scaled = results.p_value[ranking] * np.arange(len(ranking), 0, -1)
        holm = np.minimum(np.maximum.accumulate(scaled), 1.0)
        tests = {
            "x": names.take(pairs[ranking, 0]),
            "y": names.take(pairs[ranking, 1]),
            "given": [conditions[i] for i in ranking.tolist()],
            **{name: values[ranking] for name, values in results._asdict().items()},
            "adjusted_p_value": holm,
        }
        p_value = float(holm.min(initial=1))
        moments, fit_indices = _get_blocks(self.sample).moments, {}
        if len(moments.nodes) == len(nodes) == len(G) and moments.pair_rows is None and not design:
            fit_indices = compute_fit_indices(moments.take(columns), to_matrix(G.edges, order))
        joint = fit_indices.pop("corrected_p_value", None)
        if joint is not None and not self.kinds:
            p_value = min(2 * p_value, 2 * joint, max(p_value, joint))  # Simes' method.
        return GraphCheck(pd.DataFrame(tests), self.alpha, p_value, (), **fit_indices)

    def run_tests(self, pairs: IntArray, offsets: IntArray, members: IntArray) -> BlockTestResults:
        """As `run_block_tests`, but each pair is tested on the rows or group means that apply."""
        if self.sample.between is None and not self.sample.intervention_flags:
            return run_block_tests(_get_blocks(self.sample), pairs, offsets, members)
        samples = [self.sample.select_for_test(x, y) for x, y in pairs.tolist()]
        results, sizes = np.empty((4, len(pairs))), np.diff(offsets)
        for sample in {id(sample): sample for sample in samples}.values():
            mask = np.array([other is sample for other in samples])
            tests = pairs[mask], np.append(0, sizes[mask].cumsum()), members[mask.repeat(sizes)]
            results[:, mask] = run_block_tests(_get_blocks(sample), *tests)
        return BlockTestResults(results[0], results[1], results[2].astype(np.int64), results[3])

    def _confirm_failures(
        self, pairs: IntArray, conditions: Sequence[Nodes], results: BlockTestResults
    ) -> None:
        """Overwrite small p-values in `results` with the robust ones, where those are larger."""
        p_values, ranking, failure_count = results.p_value, _rank_tests(results), 0
        for i in ranking.tolist():
            holm_factor = len(ranking) - failure_count
            if p_values[i] * holm_factor >= 1 or failure_count == MAX_FAILURES:
                break
            x, y = pairs[i].tolist()
            if (key := (x, y, conditions[i])) not in self._robust_p_values:
                self._robust_p_values[key] = compute_robust_p_value(self.sample, self.kinds, *key)
            if (p_value := self._robust_p_values[key]) > p_values[i]:
                p_values[i], results.statistic[i] = p_value, chdtri(results.df[i], p_value)
            failure_count += p_values[i] * holm_factor <= self.alpha


def _rank_tests(results: BlockTestResults) -> IntArray:
    """Return the indices of the tests that could be computed, by increasing p-value."""
    computed = np.flatnonzero(results.df)
    return computed[np.lexsort((-results.statistic[computed], results.p_value[computed]))]


def _get_blocks(sample: Sample) -> Blocks:
    return sample.blocks or Blocks.from_moments(sample.moments)
