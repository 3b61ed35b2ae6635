"""The effect of a table's design on any search: constraints, a group level, and orientations."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from gbnx.data.samples import Sample
from gbnx.graphs.arrays import iterate_arcs, to_matrix
from gbnx.graphs.constraints import ConstraintMatrices
from gbnx.graphs.equivalence import compute_patterns, propagate_directions
from gbnx.graphs.extension import extend_to_dag
from gbnx.scores.local import LocalScore, compute_max_parents
from gbnx.scores.scoring import build_local_score
from gbnx.support.types import BoolArray

MIN_OBSERVATIONAL_ROWS = 3
"""A node with fewer rows in which it was not set has no parents."""

MIN_ORIENTATION_EVIDENCE = 3.0
"""The expected log-likelihood ratio at which interventions orient an arc."""


def add_design_rules(rules: ConstraintMatrices, sample: Sample) -> ConstraintMatrices:
    """Forbid arcs into lags, into columns set in every row, and into group-level columns.

    An arc from a row-level column to a group-level one stays allowed if `rules` forbid its reverse.
    """
    design, nodes = sample.design, sample.nodes
    if not design:
        return rules
    is_exogenous = np.array([node in design.lagged for node in nodes])
    for j, flags in sample.intervention_flags.items():
        is_exogenous[j] |= np.count_nonzero(~flags) < MIN_OBSERVATIONAL_ROWS
    is_group_level = sample.group_level
    upward = np.outer(~is_group_level & ~is_exogenous, is_group_level) & rules.allowed.T
    allowed = (
        rules.allowed
        & ~upward
        & ~is_exogenous
        & ~np.outer(is_exogenous & ~is_group_level, is_group_level & ~is_exogenous)
    )
    allowed |= rules.required & ~is_exogenous
    impossible = (rules.required > allowed) | (rules.linked > (allowed | allowed.T))
    for tail, head in iterate_arcs(impossible, nodes):
        reason = "is an earlier value" if head in design.lagged else "was set in every row"
        raise ValueError(
            f"The constraints join {tail!r} to {head!r}, which {reason}, and so has no parents. "
            "Remove that constraint."
        )
    required = rules.required | (rules.linked > allowed.T)
    return ConstraintMatrices(
        allowed, required, rules.linked & allowed & allowed.T, rules.max_parents
    )


def add_group_level_links(
    dag: BoolArray,
    sample: Sample,
    rules: ConstraintMatrices,
    search: Callable[[ConstraintMatrices], BoolArray],
) -> BoolArray:
    """Add the links of the group-level columns to `dag`, which was learned within groups.

    They come from a `search` on the group means, in which the other links are fixed. So the group
    effects neither add nor remove a link between row-level columns, but paths through those count.
    """
    assert sample.between is not None
    is_group_level, lagged = sample.group_level, sample.design.lagged
    is_between = is_group_level[:, None] | is_group_level
    within = dag & ~is_between
    # The means cannot hold an arc from a lag to its own series, whose mean it shares.
    own_lags = [
        (name, node) for name, (node, _) in lagged.items() if {name, node} <= {*sample.nodes}
    ]
    is_held = ~to_matrix(own_lags, sample.nodes)
    can_gain = np.sum(within & is_held, axis=0) < compute_max_parents(sample.between.distinct_rows)
    can_gain &= within.sum(axis=0) < rules.max_parents
    candidates = rules.allowed & is_between & (can_gain | rules.required | rules.linked)
    if not candidates.any():
        return within
    pattern = compute_patterns(within[None], rules.allowed)[0]
    undirected = pattern & pattern.T & np.outer(can_gain, can_gain)

    def search_means(directed: BoolArray, linked: BoolArray) -> BoolArray:
        fixed = directed & is_held & can_gain
        mean_rules = ConstraintMatrices(
            allowed=candidates | fixed | linked,
            required=rules.required & is_between | fixed,
            linked=rules.linked & candidates & candidates.T | linked,
            max_parents=rules.max_parents,
        )
        return directed | search(mean_rules) & (is_between | linked)

    def is_equivalent(other: BoolArray) -> bool:
        return _is_legal(other, rules) and np.array_equal(
            compute_patterns((other & ~is_between)[None], rules.allowed)[0], pattern
        )

    # The means may choose among the Markov equivalent DAGs. If they choose none of those, the
    # undirected links point away from the children of the group-level columns.
    combined = search_means(within & ~undirected, undirected)
    if undirected.any() and not is_equivalent(combined):
        partial_dag = within | undirected | combined & np.outer(is_group_level, ~is_group_level)
        propagate_directions(partial_dag)
        reoriented = np.where(undirected, extend_to_dag(partial_dag), within)
        if is_equivalent(reoriented):
            within = reoriented
        combined = search_means(within, np.zeros_like(dag))
    return combined if _is_legal(combined, rules) else _add_legal_arcs(combined, within, rules)


def _is_legal(dag: BoolArray, rules: ConstraintMatrices) -> bool:
    """Return whether `dag` is acyclic and within the parent limit of `rules`."""
    order = replace(rules, required=dag, linked=np.zeros_like(dag)).find_feasible_order()
    return len(order) == len(dag)


def _add_legal_arcs(
    candidates: BoolArray, within: BoolArray, rules: ConstraintMatrices
) -> BoolArray:
    """Add to `within` each arc of `candidates` that keeps it acyclic and within `max_parents`."""
    dag = within | (candidates & (rules.required | rules.linked) & ~within.T)
    for u, v in np.argwhere(candidates & ~dag):
        dag[u, v] = True
        dag[u, v] = _is_legal(dag, rules)
    return dag


def orient_by_interventions(dag: BoolArray, pattern: BoolArray, sample: Sample) -> BoolArray:
    """Orient each undirected link with one end set in enough rows, and apply Meek's rules.

    In those rows the two directions disagree on whether the ends are dependent, so each gives about
    as much evidence on the direction as any row gives on the link.
    """

    @cache
    def build_likelihood(between: bool) -> LocalScore:
        return build_local_score(sample.by_group if between else sample, "loglik", None)

    pattern, no_rows = pattern.copy(), np.zeros_like(next(iter(sample.intervention_flags.values())))
    for u, v in np.argwhere(dag & pattern.T).tolist():
        cause, effect = (sample.intervention_flags.get(j, no_rows) for j in (u, v))
        if informative_rows := np.count_nonzero(cause != effect):
            score = build_likelihood(sample.between is not None and bool(sample.group_level[u]))
            parents = np.flatnonzero(dag[:, v])
            gain = score(v, parents) - score(v, parents[parents != u])
            pattern[v, u] = (
                gain * informative_rows / max(int(np.sum(~effect)), 1) < MIN_ORIENTATION_EVIDENCE
            )
    propagate_directions(pattern)
    return pattern | dag
