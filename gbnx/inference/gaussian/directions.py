"""Whether an intervention in a linear Gaussian network depends on an open direction.

The total effects of a node are the slopes on it in the regressions on it and its parents (Maathuis,
Kalisch and Bühlmann, 2009). So each parent set that the open arcs allow gives an alternative
answer, without building or fitting another DAG.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

import networkx as nx
import numpy as np

from gbnx.families.network import Network
from gbnx.families.parameter_draws import Model
from gbnx.inference.engine_selection import select_engine
from gbnx.inference.evidence import IN_GRAPH, Evidence
from gbnx.inference.gaussian.conditioning import GaussianConditional
from gbnx.inference.numerics import log_mean_exp
from gbnx.inference.open_directions import get_graph, iter_alternative_parents, make_direction_error
from gbnx.support.errors import find_indices
from gbnx.support.numerics import ROUNDING_TOLERANCE, TOLERANCE
from gbnx.support.types import Arc, FloatArray, IntArray


def find_alternative_effects(
    G: nx.DiGraph, network: Network, intervened: IntArray, outcomes: IntArray
) -> Iterator[tuple[Arc, FloatArray, FloatArray]]:
    """Yield each open arc that changes an effect on `outcomes`, and the drawn and new effects.

    The effects are of raising each `intervened` node while the others stay fixed, and have the
    shape (nodes, parameter draws, intervened nodes). `network` is the array form of `G`.
    """
    nodes, causes = network.nodes, [network.nodes[v] for v in intervened.tolist()]
    for arc, parents in iter_alternative_parents(G, causes, (nodes[v] for v in outcomes.tolist())):
        drawn = network.fix_nodes(intervened, np.zeros(len(causes))).compute_total_effects(
            intervened
        )
        single = np.dstack([_regress_on_cause(network, cause, parents[cause]) for cause in causes])
        # Holding the others fixed removes the part of an effect that is mediated by them.
        effects = (single @ np.linalg.inv(single[:, intervened])).swapaxes(0, 1)
        cause_std = network.reference_std[intervened].T
        tolerance = TOLERANCE * network.reference_std
        is_equal = np.abs(effects - drawn) * cause_std <= tolerance[:, :, None]
        if not is_equal[outcomes].all():
            effects[np.abs(effects) * cause_std <= tolerance[:, :, None]] = 0
            yield arc, drawn, np.where(is_equal, drawn, effects)


def _regress_on_cause(network: Network, cause: Hashable, parents: list[Hashable]) -> FloatArray:
    """Return the slope on `cause` in the regression of each node on it and `parents`."""
    centered = replace(network, intercept=np.zeros(network.intercept.shape))
    observed = np.array([network.nodes.index(node) for node in (cause, *parents)])
    nodes, values = np.arange(len(network.nodes)), np.eye(len(observed), 1)
    return GaussianConditional(centered, observed, values, nodes).get_means(nodes)[0]


def check_gaussian_effects(model: Model, cause: Hashable, outcomes: Sequence[Hashable]) -> None:
    """Refuse the total effects of `cause` on `outcomes`, if an open direction changes one."""
    G = get_graph(model)
    if (first := next(iter_alternative_parents(G, [cause], outcomes), None)) is None:
        return
    if any(sigma is None for _, sigma in G.nodes(data="sigma")):
        unknown = "not known without each node's sigma"
        raise make_direction_error(first[0], "the effect", "given by the coefficients", unknown)
    network = Network.from_model(model)
    indices = np.array(find_indices([cause, *outcomes], network.nodes, IN_GRAPH))
    for arc, drawn, effects in find_alternative_effects(G, network, indices[:1], indices[1:]):
        v = next(v for v in indices[1:] if (drawn[v] != effects[v]).any())
        quantity = f"the effect of {cause!r} on {network.nodes[v]!r}"
        raise make_direction_error(arc, quantity, drawn[v].mean(), effects[v].mean())


def check_gaussian_query(
    G: nx.DiGraph,
    network: Network,
    intervened: IntArray,
    values: FloatArray,
    targets: IntArray,
    evidence: Evidence,
    involved: IntArray,
) -> None:
    """Refuse a query whose answer changes with an open direction. It uses the `involved` nodes."""
    drawn = None
    for arc, _, effects in find_alternative_effects(G, network, intervened, involved):
        drawn = drawn or select_engine(network.fix_nodes(intervened, values), targets, evidence)
        twins = _build_twin_network(network, intervened, values, effects)
        log_drawn = log_mean_exp(drawn.log_evidence)
        try:
            alternative = select_engine(twins, targets, evidence, column_count=len(network.nodes))
            log_alternative = log_mean_exp(alternative.log_evidence)
        except ValueError:
            impossible = "impossible, or too rare to sample"
            raise make_direction_error(arc, "the evidence", "possible", impossible) from None
        # The draws of a posterior are the same on both sides, so their spread is no error here.
        tolerance = TOLERANCE + 2 * (drawn.integration_error + alternative.integration_error)
        scale = np.maximum(drawn.std, alternative.std)
        magnitude = np.abs(drawn.mean) + network.reference_std[targets].mean(axis=1)
        max_difference = tolerance * scale + ROUNDING_TOLERANCE * magnitude + np.finfo(float).tiny
        for name, first, second in (
            ("mean", drawn.mean, alternative.mean),
            ("standard deviation", drawn.std, alternative.std),
        ):
            if (np.abs(first - second) > max_difference).any():
                i = np.argmax(np.abs(first - second) / max_difference)
                quantity = f"the {name} of {network.nodes[targets[i]]!r}"
                raise make_direction_error(arc, quantity, first[i], second[i])
        if abs(log_drawn - log_alternative) > tolerance * max(1, -log_drawn):
            quantity = "the probability of the evidence"
            raise make_direction_error(
                arc, quantity, math.exp(log_drawn), math.exp(log_alternative)
            )


def _build_twin_network(
    network: Network, intervened: IntArray, values: FloatArray, effects: FloatArray
) -> Network:
    """Return the nodes after setting `intervened` to `values`, followed by their unchanged twins.

    Each of the first is its twin, plus its `effects` times the changes made to `intervened`.
    """
    node_count, draw_count = network.sigma.shape
    node_indices = np.arange(node_count)
    affected, cause_indices = np.nonzero(effects.any(axis=1))
    parent = node_count + np.concatenate([node_indices, intervened[cause_indices], network.parent])
    child = np.concatenate([node_indices, affected, node_count + network.child])
    slopes = np.vstack(
        [
            np.ones((node_count, draw_count)),
            -effects[affected, :, cause_indices],
            network.coefficient,
        ]
    )
    arcs = np.lexsort((parent, child))
    twins = Network(
        (*network.nodes, *(object() for _ in node_indices)),
        np.concatenate([node_count + network.order, node_indices]),
        parent[arcs],
        child[arcs],
        slopes[arcs],
        np.vstack([effects @ values, network.intercept]),
        np.vstack([np.zeros((node_count, draw_count)), network.sigma]),
    )
    return twins.fix_nodes(intervened, values)
