"""Fitting a network: each node is a regression on its parents, in its own family."""

from collections.abc import Hashable, Iterator

import networkx as nx
import numpy as np

from gbnx.data.correlations import select_flagged
from gbnx.data.dataset import Dataset, get_column_labels
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.moments import Data, Moments
from gbnx.families.family import Family
from gbnx.families.joint_lags import record_lag_loadings
from gbnx.families.registry import apply_level_order, assign_kinds, specifies_linear_gaussian
from gbnx.fitting.methods import FitOptions, Method, Penalties, Priors
from gbnx.fitting.parent_sets import ParentSets
from gbnx.graphs.arrays import sort_topologically
from gbnx.graphs.level_attribute import record_levels
from gbnx.graphs.outlier_attribute import (
    find_recorded_outliers,
    record_outliers,
    warn_of_outliers,
)
from gbnx.model_selection.specification import select_model
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.support.errors import find_indices, join_names
from gbnx.support.progress import progress_bar
from gbnx.support.seeds import create_rng
from gbnx.support.types import Missing, Seed
lazy from gbnx.fitting.monte_carlo_em import fit_by_em

__all__ = ["fit"]


def fit(
    G: nx.DiGraph,
    data: Data,
    *,
    method: Method = "ols",
    penalty: Penalties = None,
    prior: Priors = None,
    missing: Missing = "error",
    seed: Seed = 0,
    progress: bool = True,
) -> nx.DiGraph:
    """Return a copy of `G` that carries each node's regression on its parents.

    Parameters
    ----------
    G
        A DAG whose nodes are columns of `data`. Other columns matter only under
        ``missing="em"``, where those that predict missingness take part. A node's `kind` and an
        arc's `curved`, `scale`, `slopes_by_level` and `sigma_by_level` set the form of the
        equations, unless a `Dataset` states the kinds. Where both are silent, the dtype decides.
    data
        A table, or its `Moments`.
    method
        "ols" (least squares), "ridge", "lasso", "robust" (Huber), "bayes" (posterior means by
        Gibbs sampling), or a function ``method(X, y)`` that takes the parents as a DataFrame and
        the node as a Series, and returns ``(intercept, coefficients)`` or ``(intercept,
        coefficients, sigma)``. A mapping from node to any of these leaves the other nodes at "ols".
        A function is called for a node without parents only if a mapping names that node.
        For a discrete or count node, "ols" and "robust" mean maximum likelihood, and a function
        is refused.
    penalty
        For "ridge" and "lasso", on standardised columns: a number, or a mapping by node. By
        default each node's is chosen by cross-validation.
    prior
        For "bayes": a `Prior`, or a mapping by node.
    missing
        "error", "drop" to leave out incomplete rows, or "em" to use every observed cell.
    seed
        For the folds of "ridge" and "lasso", and the draws of "bayes" and of a mixed network's EM.
    progress
        Whether long work shows a progress bar.

    Returns
    -------
    networkx.DiGraph
        Nodes have `intercept`, `sigma` and `method`, and arcs have `coefficient`. Where the method
        provides them, there are also `std_error`, `intercept_std_error`, `residual_df` and
        `penalty`. The graph has `fitted_rows`. Attributes that no fit sets are kept. Other kinds
        and terms keep several numbers as a JSON list under the plural name, as `coefficients`.

    See Also
    --------
    summary, regression, posterior

    Notes
    -----
    With least squares, ``sigma**2`` is the residual sum of squares over ``rows - parents - 1``.

    Examples
    --------
    >>> import pandas as pd
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.1]})
    >>> G = nx.DiGraph([("x", "y")])
    >>> round(fit(G, data).edges["x", "y"]["coefficient"], 2)
    1.99
    >>> round(fit(G, data, method="ridge", penalty=1).edges["x", "y"]["coefficient"], 3)
    0.995
    """
    sort_topologically(G)
    options = FitOptions(tuple(G), method, penalty, prior, seed)
    with progress_bar("Preparing", progress=progress):
        model, source = prepare_network(G, data, missing)
    with progress_bar("Fitting", len(G), progress) as advance:
        for node_model in fit_nodes(model, source, options):
            node_model.write_to_graph(model)
            advance(1)
    record_lag_loadings(model, source.table)
    return model


def prepare_network(G: nx.DiGraph, data: Data, missing: Missing) -> tuple[nx.DiGraph, ParentSets]:
    """Return a copy of the DAG `G` with each node's kind, and the checked data to fit it to."""
    if not len(G):
        raise ValueError("The graph has no nodes, so there is nothing to fit.")
    data = apply_table_defaults(data, G)
    # In the table's own order, the columns need not be copied.
    available = data.columns.tolist() if isinstance(data, Moments) else get_column_labels(data)
    columns = [available[j] for j in sorted(find_indices(G, available, "a column of the table"))]
    if isinstance(data, Moments):
        model, source = record_levels(G.copy(), data), ParentSets.from_data(data, columns, missing)
    else:
        table, original = apply_level_order(G, add_auxiliary_columns(data, columns, missing)), G
        if table.mode == "auto":
            select_model(G := G.copy(), table)
        model, source = bind_table(G, table)
        record_outliers(model, table, source.outliers)
        warn_of_outliers(model, table, original)
        source.require_nonconstant()
    model.graph["fitted_rows"] = int(source.rows)
    return model, source


def bind_table(
    G: nx.DiGraph, table: Dataset, *, resample: bool = False
) -> tuple[nx.DiGraph, ParentSets]:
    """Return a copy of `G` with the kinds that `table` gives it, and `table` less G's outliers."""
    source = ParentSets(table, find_recorded_outliers(G, table), resample=resample, modelled=len(G))
    assert source.table is not None
    return assign_kinds(G, source.table), source


def fit_nodes(
    G: nx.DiGraph, source: ParentSets, options: FitOptions, *, lenient: bool = False
) -> Iterator[Family]:
    """Yield each node's model: first the `list_monte_carlo_nodes`, which are fitted jointly."""
    em_models = {}
    if em_nodes := list_monte_carlo_nodes(G, source):
        if unsupported := [node for node in em_nodes if options.get_method(node) != "ols"]:
            raise ValueError(
                "With kinds, curves or a design, EM is by maximum likelihood, so "
                f"{join_names(unsupported)} cannot have another method. Leave them at 'ols', or "
                "pass missing='drop'."
            )
        assert source.table is not None
        em_models = fit_by_em(G, source.table, create_rng(options.seed), lenient=lenient)
        yield from em_models.values()
    for node in G:
        if node not in em_models:
            yield options.fit_node(G, node, source, lenient=lenient)


def list_monte_carlo_nodes(G: nx.DiGraph, source: ParentSets) -> list[Hashable]:
    """Return the nodes that need Monte Carlo EM, as they or their parents have missing values.

    None does if closed-form Gaussian EM serves: if there are no weights or interventions, and each
    node is linear and Gaussian, or has two levels and complete data. Nor does any under groups or
    time, where each node is imputed separately.
    """
    table = source.table
    if table is None or not source.uses_em or table.design.is_dependent:
        return []
    incomplete = set(select_flagged(table.nodes, np.isnan(table.values).sum(axis=0) > 0))
    affected = [node for node in G if incomplete & {node, *G.pred[node]}]
    is_gaussian = all(
        specifies_linear_gaussian(G, node)
        or (G.nodes[node].get("kind") == "binary" and node not in affected)
        for node in G
    )
    return [] if is_gaussian and not table.design else affected
