"""The public `score`, and the construction of a `LocalScore` from its options."""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Literal, overload

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.blocks import encode_by_kind
from gbnx.data.degeneracy import check_varying
from gbnx.data.frames import build_label_index
from gbnx.data.moments import Data
from gbnx.data.samples import Sample
from gbnx.families.registry import apply_level_order, assign_kinds
from gbnx.graphs.arrays import sort_topologically, to_matrix
from gbnx.scores.block_score import BlockScore
from gbnx.scores.experiments import ExperimentScore
from gbnx.scores.functions import FromRows, FunctionScore, UserFunction
from gbnx.scores.gaussian import SCORES, GaussianScore
from gbnx.scores.local import LocalScore
from gbnx.scores.samples import as_sample
from gbnx.support.errors import check_choice
from gbnx.support.types import BoolArray, Missing, Nodes

__all__ = ["score"]

type Score = str | UserFunction


def check_score(score: Score | None) -> None:
    """Raise ValueError if `score` is neither a function nor the name of a built-in score."""
    if not (score is None or callable(score) or isinstance(score, FromRows)):
        check_choice("score", score, SCORES)


def build_local_score(
    sample: Sample, score: Score | None, arc_penalty: float | None, allowed: BoolArray | None = None
) -> LocalScore:
    """Build `score` from `sample`. None is BIC with the default penalty.

    A search evaluates a user-defined score only on the `allowed` arcs.
    """
    if sample.intervention_flags:
        return ExperimentScore.from_sample(
            sample, lambda part: build_local_score(part, score, arc_penalty, allowed)
        )
    if not (score is None or isinstance(score, str)):
        return FunctionScore.from_function(sample, score, allowed)
    if sample.blocks is not None:
        return BlockScore.from_blocks(sample.blocks, score, arc_penalty)
    return GaussianScore.from_moments(sample.moments, score, arc_penalty)


def _encode_from_graph(G: nx.DiGraph, sample: Sample) -> Sample:
    """Return `sample` encoded by the `kind` and `curved` attributes of `G`."""
    kinds = nx.get_node_attributes(G, "kind")
    curved = [(u, v) for u, v, is_curved in G.edges(data="curved") if is_curved]
    if not (kinds or curved) or (table := sample.table) is None:
        return sample
    table = apply_level_order(G, table)
    kinds = nx.get_node_attributes(assign_kinds(G, table), "kind")  # This checks them.
    return replace(
        sample, encoded_blocks=encode_by_kind(table, kinds, to_matrix(curved, sample.nodes))
    )


def build_labeled_score(
    G: nx.DiGraph, data: Data, score: Score, arc_penalty: float | None, missing: Missing
) -> Callable[[Hashable, Nodes], float]:
    """Validate `data`, and return `score` as a function of a node's label and its parents'."""
    check_score(score)
    sample = _encode_from_graph(G, as_sample(data, missing, G))
    check_varying(sample.moments)
    index, is_group_level = {u: i for i, u in enumerate(sample.nodes)}, sample.group_level
    within_score = build_local_score(sample, score, arc_penalty)
    between_score = (
        None if sample.between is None else build_local_score(sample.by_group, score, arc_penalty)
    )

    def score_family(node: Hashable, names: Nodes) -> float:
        v, parents = index[node], np.array([index[u] for u in names], np.int64)
        if between_score is None or not is_group_level[[v, *parents]].any():
            return within_score(v, parents)
        if is_group_level[v]:
            return between_score(v, parents)
        # Parents that are constant within groups are scored on the group means.
        varying = parents[~is_group_level[parents]]
        return within_score(v, varying) + between_score(v, parents) - between_score(v, varying)

    return score_family


@overload
def score(
    G: nx.DiGraph,
    data: Data,
    score: Score = ...,
    *,
    by_node: Literal[False] = ...,
    arc_penalty: float | None = ...,
    missing: Missing = ...,
) -> float: ...
@overload
def score(
    G: nx.DiGraph,
    data: Data,
    score: Score = ...,
    *,
    by_node: Literal[True],
    arc_penalty: float | None = ...,
    missing: Missing = ...,
) -> pd.Series: ...
def score(
    G: nx.DiGraph,
    data: Data,
    score: Score = "bic",
    *,
    by_node: bool = False,
    arc_penalty: float | None = None,
    missing: Missing = "error",
) -> float | pd.Series:
    """Return the score of the DAG `G` on `data`. Higher is better.

    Parameters
    ----------
    G
        A DAG whose nodes are columns of `data`. Other columns are ignored.
    data
        A table, or its `Moments`.
    score
        "bic", "aic", "loglik", "ebic", "bge", or your own ``score(node, parents)``.
    by_node
        Return each node's share, as a Series.
    arc_penalty
        The log-likelihood that each arc costs, in place of the score's own penalty.
    missing
        "error", "drop" or "em".

    Notes
    -----
    For n rows and p columns, a node with k parents has the log-likelihood
    ``-n/2 log(2 pi s²) - (n - k - 1)/2``, where s² is the unbiased residual variance. AIC subtracts
    ``k + 2``, BIC ``(k + 2) log(n)/2``, and the extended BIC a further ``2 k log(p)``. BGe is the
    marginal likelihood under a normal-Wishart prior; unlike the others, its ranking of graphs
    depends on the units. A node that its parents fit exactly scores minus infinity.

    The graph's kinds and curved arcs count. A discrete node is scored by a linear regression of its
    indicators, as in the searches, and `log_likelihood` gives that of the logistic fit.

    Examples
    --------
    >>> data = pd.DataFrame({"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 9, 10]})
    >>> round(score(nx.DiGraph([("x", "y")]), data), 2)
    -17.86
    """
    sort_topologically(G)
    score_family = build_labeled_score(G, data, score, arc_penalty, missing)
    values = [score_family(node, tuple(G.pred[node])) for node in G]
    return pd.Series(values, build_label_index(G), name="score") if by_node else sum(values)
