"""Interventions, counterfactuals and adjustment sets.

These read the arcs as causes. That is warranted only if the directions and the regressions are
right, and no two nodes share a cause that was not measured. An answer that depends on the
direction of an arc marked ``compelled=False`` is an `OpenDirectionError`, unless `as_drawn` is set.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import cast

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.dataset import TableLike
from gbnx.data.frames import build_label_index
from gbnx.families.network import Network
from gbnx.graphs.arrays import sort_topologically
from gbnx.graphs.attributes import (
    clear_fitted_attributes,
    clear_search_attributes,
    list_reversible_edges,
)
from gbnx.inference.evidence import IN_GRAPH, Values, expand_indicators, parse_do
from gbnx.inference.gaussian.directions import find_alternative_effects
from gbnx.inference.gaussian.rows import impute_gaussian
from gbnx.inference.open_directions import (
    copy_without_arcs,
    is_valid_adjustment,
    iter_alternative_parents,
    make_direction_error,
)
from gbnx.inference.queries import prepare_query
from gbnx.inference.rows import check_rows_answered, check_rows_possible
from gbnx.inference.table_values import read_graph_network, read_table_values
from gbnx.support.errors import find_indices, join_names, parse_names
from gbnx.support.numerics import ROUNDING_TOLERANCE, TOLERANCE
from gbnx.support.types import FloatArray, IntArray
lazy from gbnx.families.continuous import NormalFamily
lazy from gbnx.inference.mixed.counterfactuals import compute_mixed_counterfactuals

__all__ = ["adjustment_set", "counterfactual", "intervene"]


def intervene(model: nx.DiGraph, do: Values, *, as_drawn: bool = False) -> nx.DiGraph:
    """Return the fitted graph in which each node in `do` is cut from its parents and held fixed.

    Such a node has its value as `intercept`, and a `sigma` of 0. One that is not Gaussian keeps its
    kind, and is marked `fixed`. The score, which described the original graph, is not carried over.
    Open arcs stay open, unless `as_drawn`, as in `query`, settles them.

    Examples
    --------
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> after = intervene(model, {"y": 3})
    >>> after.nodes["y"], after.number_of_edges()
    ({'intercept': 3.0, 'sigma': 0.0}, 0)
    """
    network = read_graph_network(model)
    intervened, values = parse_do(do, model, network)
    mutilated = model.copy()
    clear_search_attributes(mutilated)
    if not as_drawn and (open_arcs := list_reversible_edges(model)):
        prepare_query(model, None, None, do, as_drawn)
        nx.set_edge_attributes(mutilated, dict.fromkeys(open_arcs, False), "compelled")
    for node, value in zip((network.nodes[v] for v in intervened), values.tolist(), strict=True):
        mutilated.remove_edges_from(model.in_edges([node]))
        clear_fitted_attributes(mutilated, [node])
        mutilated.nodes[node].update(intercept=value, sigma=0.0)
        if node in network.kinds:  # Its kind, levels and transform still describe its values.
            mutilated.nodes[node]["fixed"] = True
        if (family := network.families.get(node)) and family.is_normal:
            mutilated.nodes[node].update(cast(NormalFamily, family).transform.to_attributes())
    return mutilated


def counterfactual(
    model: nx.DiGraph, observed: Values | TableLike, *, do: Values, as_drawn: bool = False
) -> pd.Series | pd.DataFrame:
    """Return what each observed case would have shown, had the nodes in `do` been set.

    Each node keeps its noise, which is its rank in its conditional distribution: for a normal node,
    its standardized residual. A count or a level only confines that rank to an interval, so its
    result is the point prediction of `predict`. A categorical node that the change would reach is
    an error.

    Parameters
    ----------
    model
        A fitted graph.
    observed
        One case, as a dict or a Series, or a table of them. For a case that is only partly
        observed, the result is the expected value given the part that is.
    do
        A dict from nodes to the values that they would have had.
    as_drawn
        As in `query`.

    Returns
    -------
    Series or DataFrame
        Every node's value: a Series for one case, and otherwise a row per case.

    Examples
    --------
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> counterfactual(model, {"x": 1, "y": 2.5}, do={"x": 0}).to_dict()
    {'x': 0.0, 'y': 0.5}
    """
    network = read_graph_network(model)
    intervened, do_values = parse_do(do, model, network)
    observed, name = expand_indicators(observed, model), getattr(observed, "name", None)
    if is_single_case := isinstance(observed, Mapping | pd.Series):
        case = dict(observed.items())
        # A row of a wider table may have extra labels, unless one could be a misspelled node.
        if isinstance(observed, Mapping) or not case.keys() >= set(network.nodes):
            find_indices(case, network.nodes, IN_GRAPH)
        observed = pd.DataFrame(
            [list(case.values())], build_label_index([name or 0]), build_label_index(case)
        )
    table, values = read_table_values(observed, network)
    check_rows_possible(network, values, table.index)
    if network.is_mixed:
        prepare_query(model, None, None, do, as_drawn)
        result, error = compute_mixed_counterfactuals(network, values, intervened, do_values)
        check_rows_answered(np.isnan(result), table.index)
    else:
        G, index = None if as_drawn else model, None if is_single_case else table.index
        result = _compute_linear_counterfactuals(G, network, values, intervened, do_values, index)
    frame = network.to_frame(result, index=table.index)
    frame.attrs = {"error": error} if network.is_mixed else {}
    return frame.iloc[0].rename(name) if is_single_case else frame


def _compute_linear_counterfactuals(
    G: nx.DiGraph | None,
    network: Network,
    values: FloatArray,
    intervened: IntArray,
    do_values: FloatArray,
    index: pd.Index | None,
) -> FloatArray:
    """Return the changed rows, unless they depend on an open direction of `G`."""
    nodes = np.arange(len(network.nodes))
    if np.isnan(values).any():
        values = impute_gaussian(network, values, nodes)
    # Adding only the changes leaves every unaffected value exactly as observed.
    changes = do_values - values[:, intervened]
    effects = network.fix_nodes(intervened, do_values).compute_total_effects(intervened)
    result = changes @ effects[:, 0].T
    result += values
    result[:, intervened] = do_values
    for arc, _, effects in find_alternative_effects(G, network, intervened, nodes) if G else ():
        alternative = values + changes @ effects[:, 0].T
        tolerance = TOLERANCE * network.reference_std.T
        if not (is_close := np.isclose(alternative, result, ROUNDING_TOLERANCE, tolerance)).all():
            row, v = np.argwhere(~is_close)[0].tolist()
            location = "" if index is None else f" in row {index.tolist()[row]!r}"
            quantity = f"{network.nodes[v]!r}{location}"
            raise make_direction_error(arc, quantity, result[row, v], alternative[row, v])
    return result


def adjustment_set(
    G: nx.DiGraph,
    cause: Hashable,
    outcome: Hashable,
    *,
    unmeasured: Hashable | Iterable[Hashable] = (),
    as_drawn: bool = False,
) -> set[Hashable]:
    """Return nodes to adjust for, so that regressing `outcome` on `cause` gives the total effect.

    The set blocks every back-door path and holds no descendant of `cause`. It is minimal: none of
    its members can be removed.

    Parameters
    ----------
    G
        A DAG, which need not be fitted.
    cause, outcome
        Two different nodes.
    unmeasured
        Nodes that may not be in the set, besides those with ``latent=True``.
    as_drawn
        As in `query`.

    Raises
    ------
    ValueError
        If no valid set exists.

    Examples
    --------
    >>> G = nx.DiGraph([("age", "dose"), ("age", "y"), ("dose", "level"), ("level", "y")])
    >>> adjustment_set(G, "dose", "y")
    {'age'}
    """
    sort_topologically(G)
    excluded = [*parse_names(unmeasured, G), *(v for v, latent in G.nodes(data="latent") if latent)]
    find_indices([cause, outcome, *excluded], tuple(G), IN_GRAPH)
    if cause == outcome:
        raise ValueError(f"The cause and the outcome must differ, but both are {cause!r}.")
    candidates = set(G) - nx.descendants(G, cause) - {cause, outcome, *excluded}
    adjustment = nx.find_minimal_d_separator(
        copy_without_arcs(G, cause, G), {cause}, {outcome}, restricted=candidates
    )

    def describe_set(nodes: Collection[Hashable] | None, parents: Collection[Hashable]) -> str:
        if outcome in parents:
            return "needless, as the effect is zero"
        if nodes is None:
            return "impossible"
        return f"{{{join_names(v for v in G if v in nodes)}}}" if nodes else "empty"

    for arc, parent_sets in () if as_drawn else iter_alternative_parents(G, [cause], [outcome]):
        if not is_valid_adjustment(G, cause, outcome, parents := parent_sets[cause]):
            answers = describe_set(adjustment, G.pred[cause]), describe_set(parents, parents)
            raise make_direction_error(arc, "the adjustment set", *answers)
    if G.has_edge(outcome, cause):
        raise ValueError(
            f"{outcome!r} is a parent of {cause!r}, so the effect is zero, and no adjustment can "
            "remove their association."
        )
    if adjustment is None:
        raise ValueError(
            f"No adjustment identifies the effect of {cause!r} on {outcome!r} without some of "
            f"{join_names(excluded)}."
        )
    return set(adjustment)
