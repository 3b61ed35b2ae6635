"""Asking a fitted network about the distribution of its nodes.

``given`` selects the cases in which something is *observed*, which is evidence on its causes and
its effects. ``do`` *sets* a node by cutting it from its parents, which changes only its effects.
With both, the evidence describes the world after the intervention.
"""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd

from gbnx.families.joint_lags import build_joint_network
from gbnx.families.network import Network
from gbnx.families.parameter_draws import Model
from gbnx.graphs.attributes import has_reversible_edge
from gbnx.inference.answers import Distribution, sample_rows
from gbnx.inference.engine_selection import select_engine
from gbnx.inference.evidence import Evidence, Given, Values, parse_do, parse_given, parse_nodes
from gbnx.inference.gaussian.directions import check_gaussian_query
from gbnx.inference.open_directions import get_graph
from gbnx.support.types import IntArray, Seed
lazy from gbnx.inference.mixed.directions import check_mixed_directions

__all__ = ["query", "sample"]


def query(
    model: Model,
    nodes: Hashable | Iterable[Hashable] | None = None,
    *,
    given: Given = None,
    do: Values | None = None,
    as_drawn: bool = False,
) -> Distribution:
    """Return the distribution of `nodes`, given evidence and interventions.

    The same question always gets the same answer.

    Parameters
    ----------
    model
        A fitted graph, or a `Posterior`, whose answer is the mixture of its draws' answers in equal
        parts: evidence selects cases, and does not update the parameters.
    nodes
        One node or several; all by default.
    given
        What is observed: a dict from nodes to numbers or ``(low, high)`` pairs, with None for an
        open end, and for discrete nodes to a level or a set of levels. Or a function that takes a
        DataFrame of draws and says which rows to keep. Or a list of such dicts and functions, which
        must all hold.
    do
        A dict from nodes to the values or levels that they are set to.
    as_drawn
        Take every arc as drawn. Otherwise an answer that depends on the direction of an arc marked
        ``compelled=False`` is an `OpenDirectionError`.

    Notes
    -----
    Among Gaussian nodes, exact values, interventions and one interval are solved in closed form. Up
    to 100 intervals are integrated numerically, however rare they are. Levels are
    enumerated, and other nodes, of any family, are integrated by quadrature or importance sampling.
    A function is applied by rejection.

    Examples
    --------
    >>> import networkx as nx
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> query(model, "x", given={"y": 1})
       mean      std
    x   0.4 0.447214
    Exact
    >>> query(model, "x", do={"y": 1}).mean.to_dict()
    {'x': 0.0}
    >>> rare = query(model, "y", given={"x": (7, None)})
    >>> f"{rare.evidence_probability:.3g}, {rare.probability({'y': (14, None)}):.3f}"
    '1.28e-12, 0.603'
    """
    answer = Distribution(select_engine(*prepare_query(model, nodes, given, do, as_drawn)))
    _ = answer.log_evidence_probability  # Evidence that is too rare is refused here, not later.
    return answer


def sample(
    model: Model,
    n: int,
    *,
    given: Given = None,
    do: Values | None = None,
    as_drawn: bool = False,
    seed: Seed = None,
) -> pd.DataFrame:
    """Return `n` independent rows drawn from a fitted network, with a column per node.

    Parameters
    ----------
    model
        A fitted graph, or a `Posterior`, over whose draws the rows are spread evenly.
    n
        The number of rows, all of which are delivered, however rare the intervals in `given`.
    given, do, as_drawn
        As in `query`.
    seed
        Makes the rows repeatable. They depend on the order of the nodes, but not of the arcs.

    Examples
    --------
    >>> import networkx as nx
    >>> model = nx.DiGraph([("x", "y", {"coefficient": 2.0})])
    >>> model.add_nodes_from(["x", "y"], intercept=0.0, sigma=1.0)
    >>> rows = sample(model, 1000, given={"y": (20, None)}, seed=1)
    >>> len(rows), round(rows["x"].mean())
    (1000, 8)
    """
    network, targets, evidence = prepare_query(model, None, given, do, as_drawn)
    if given is None:
        return sample_rows(
            network.sample_cases, network.draw_count, network, network.nodes, n, seed
        )
    engine = select_engine(network, targets, evidence)
    return sample_rows(engine.sample, engine.draw_count, network, network.nodes, n, seed)


def prepare_query(
    model: Model, nodes: object, given: Given, do: Values | None, as_drawn: bool
) -> tuple[Network, IntArray, Evidence]:
    """Return the network after the intervention, the targets and the evidence.

    Unless `as_drawn`, refuse the query if reversing open arcs would change its answer.
    """
    G, network = get_graph(model), Network.from_model(model)
    intervened, values = parse_do(do, G, network)
    causes = [network.nodes[v] for v in intervened.tolist()]
    network = build_joint_network(model, network, causes)
    targets = parse_nodes(nodes, network.nodes)
    evidence = parse_given(given, G, network, intervened)
    if not as_drawn and any(has_reversible_edge(G, cause) for cause in causes):
        involved = np.array([*targets, *evidence.regions, *evidence.observed])
        if evidence.predicates:  # A function may look at any node.
            involved = np.arange(len(network.nodes))
        if network.is_mixed:
            outcomes = [network.nodes[v] for v in involved.tolist()]
            observed = [network.nodes[v] for v in evidence.observed.tolist()]
            do_values = dict(zip(causes, values[:, None], strict=True))
            check_mixed_directions(G, do_values, outcomes, observed)
        else:
            check_gaussian_query(G, network, intervened, values, targets, evidence, involved)
    return network.fix_nodes(intervened, values), targets, evidence
