"""The posterior of a whole network.

With independent priors, each node's regression has a posterior of its own, so a draw of the
network is one draw from each.
"""

import networkx as nx
import numpy as np

from gbnx.data.moments import Data
from gbnx.families.joint_lags import record_lag_loadings
from gbnx.families.parameter_draws import Posterior
from gbnx.families.registry import specifies_linear_gaussian
from gbnx.fitting.methods import FitOptions, Priors
from gbnx.fitting.network_fit import list_monte_carlo_nodes, prepare_network
from gbnx.graphs.arrays import sort_topologically
from gbnx.support.errors import check_count, join_names
from gbnx.support.progress import progress_bar
from gbnx.support.types import Missing, Seed

__all__ = ["posterior"]


def posterior(
    G: nx.DiGraph,
    data: Data,
    *,
    prior: Priors = None,
    draws: int = 4000,
    missing: Missing = "error",
    seed: Seed = None,
    progress: bool = True,
) -> Posterior:
    """Draw the parameters of the network `G` from their posterior.

    Pass the result to `query`, `total_effect` or `summary` in place of a fitted graph, and their
    answers carry the uncertainty of the parameters. The graph itself is taken as given.

    Parameters
    ----------
    G
        A DAG whose nodes are columns of `data`.
    data
        A table, or its `Moments`.
    prior
        A `Prior` for every node, or a mapping by node. The default is free of units.
    draws
        The number of draws. Those of continuous nodes are nearly independent.
    missing
        "error", "drop" to leave out incomplete rows, or "em" to use every observed cell.
    seed
        Makes the draws repeatable.
    progress
        Whether long work shows a progress bar.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4, 5], "y": [1.1, 2.9, 5.2, 6.8, 9.1, 10.9]})
    >>> draws = posterior(nx.DiGraph([("x", "y")]), data, seed=1)
    >>> draws.coefficient["x", "y"].quantile([0.025, 0.975]).round(1).tolist()
    [1.9, 2.1]
    """
    check_count("draws", draws, minimum=2)
    sort_topologically(G)
    options = FitOptions(tuple(G), "bayes", prior=prior, seed=seed)
    with progress_bar("Preparing", progress=progress):
        model, source = prepare_network(G, data, missing)
    if incomplete := list_monte_carlo_nodes(model, source):
        raise ValueError(
            f"With kinds, curves or a design, posterior needs complete cells for "
            f"{join_names(incomplete)} and their parents. Pass missing='drop', or use "
            "fit(missing='em')."
        )
    others, arc_count = {}, 0
    intercept, sigma = np.full((2, len(G), draws, 1), np.nan)
    coefficient = np.full((G.number_of_edges(), draws, 1), np.nan)
    with progress_bar("Sampling", len(G), progress) as advance:
        for v, node in enumerate(model):
            mean, sampled = options.sample_posterior(model, node, source, draws)
            if specifies_linear_gaussian(model, node):
                intercept[v], sigma[v] = sampled.intercepts[0], sampled.auxiliary[0]
                coefficient[arc_count : arc_count + len(mean.parents)] = sampled.coefficients[:, 0]
            else:
                others[node] = sampled
            mean.write_to_graph(model)
            arc_count += len(mean.parents)
            advance(1)
    record_lag_loadings(model, source.table)
    return Posterior(model, intercept.T[0], sigma.T[0], coefficient.T[0], others)
