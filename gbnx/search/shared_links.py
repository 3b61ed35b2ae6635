"""Links whose bootstrap support is split among correlated columns, so that none has a majority."""

import math
from typing import NamedTuple

import networkx as nx
import numpy as np

from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.scores.block_score import compute_matched_penalties
from gbnx.search.orders.consensus import compute_density_penalty
from gbnx.support.linear_algebra import compute_whitening
from gbnx.support.types import FloatArray, IntArray

MIN_RELATIVE_SUPPORT = 0.2
"""A candidate link needs this share of the support of the best candidate at one of its ends."""


class PairCorrelations(NamedTuple):
    """The `correlations` of blocks with this `width`, as in `Blocks`, and each pair's `rows`."""

    correlations: FloatArray
    rows: FloatArray
    width: IntArray


def add_shared_links(
    G: nx.DiGraph, support: FloatArray, evidence: PairCorrelations, max_parents: int
) -> None:
    """Add arcs to the DAG `G`, whose nodes are indices, while one raises the extended BIC.

    `support` is each arc's bootstrap frequency, or 0 if it may not be added. The arc with the
    largest product of support and gain is added first, after which its substitutes gain nothing. A
    backward pass then removes the arcs that later ones made redundant.
    """
    if not support.any():
        return
    max_support = (links := support + support.T).max(axis=0)
    support = support * (links >= MIN_RELATIVE_SUPPORT * np.minimum.outer(max_support, max_support))
    correlations, rows, width = evidence
    start = width.max(axis=0).cumsum() - width.max(axis=0)
    penalty = compute_density_penalty(max(round(rows.max()), 1), len(G), G.size())

    def get_columns(head: int, node: int) -> range:
        """Return the columns by which `node` enters the regression of `head`."""
        return range(start[node], start[node] + width[head, node])

    def compute_priorities(head: int, candidates: IntArray) -> FloatArray:
        """Return the product of support and gain for the `candidates`, and 0 for other nodes."""
        priorities, candidate_widths = np.zeros(len(G)), width[head, candidates]
        if len(G.pred[head]) >= max_parents:
            return priorities
        given = np.array([c for u in G.predecessors(head) for c in get_columns(head, u)], np.int64)
        response = get_columns(head, head)
        for tail_width in set(candidate_widths.tolist()):
            tails = candidates[candidate_widths == tail_width]
            blocks = start[tails, None] + np.arange(tail_width)
            parameter_count = len(given) + len(response) + tail_width
            residual_df = np.maximum(rows[tails, head] - parameter_count, 0)
            gain = residual_df / -2 * _compute_log_wilks(correlations, response, blocks, given)
            gain -= compute_matched_penalties(penalty, tail_width * len(response))[-1]
            priorities[tails] = support[tails, head] * gain
        return priorities

    untried, added = support.T > 0, []
    priorities = np.array([compute_priorities(v, untried[v].nonzero()[0]) for v in range(len(G))])
    while priorities.flat[best := int(priorities.argmax())] > 0:
        head, tail = divmod(best, len(G))
        untried[head, tail] = priorities[head, tail] = 0
        if not nx.has_path(G, head, tail):
            G.add_edge(tail, head)
            added.append((tail, head))
            priorities[head] = compute_priorities(head, untried[head].nonzero()[0])
    # A node's last parent needs no second test, unless an earlier one is removed.
    last_parents = {head: tail for tail, head in added}
    for tail, head in added:
        if last_parents.get(head) != tail:
            G.remove_edge(tail, head)
            if compute_priorities(head, np.array([tail]))[tail] > 0:
                G.add_edge(tail, head)
            else:
                last_parents.pop(head, None)


def _compute_log_wilks(
    correlations: FloatArray, response: range, blocks: IntArray, given: IntArray
) -> FloatArray:
    """Return log Wilks' lambda of the columns `response` and each row of `blocks`, given others.

    It is 0 for a block that would make the regression singular.
    """
    width = blocks.shape[1]
    columns = np.empty((len(blocks), width + len(response), 1), np.int64)
    columns[:, :width, 0], columns[:, width:, 0] = blocks, response
    loadings = correlations[columns, given] @ compute_whitening(correlations[given[:, None], given])
    covariances = correlations[columns, columns.mT] - loadings @ loadings.mT
    sign, joint = np.linalg.slogdet(covariances)
    first = np.linalg.slogdet(covariances[:, :width, :width]).logabsdet
    second = np.linalg.slogdet(covariances[0, width:, width:]).logabsdet
    floor = math.log(SINGULARITY_TOLERANCE)
    is_full_rank = (sign > 0) & (first > floor * width) & (joint > first + floor * len(response))
    return np.subtract(joint, first + second, out=np.zeros(len(blocks)), where=is_full_rank)
