"""One node's regression as statsmodels results, for its diagnostics and tests."""

from collections.abc import Hashable
from itertools import compress
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.dataset import Dataset, TableLike, as_dataset
from gbnx.data.design.detection import apply_table_defaults
from gbnx.data.frames import build_label_index
from gbnx.families.family import Family
from gbnx.families.registry import apply_level_order, create_node_model
from gbnx.fitting.equations import list_terms
from gbnx.fitting.linear_estimators import fit_ols
from gbnx.fitting.methods import has_closed_form
from gbnx.fitting.monte_carlo_em import fit_by_em
from gbnx.fitting.multiple_imputation import fit_by_imputation
from gbnx.fitting.network_fit import bind_table, list_monte_carlo_nodes
from gbnx.fitting.parent_sets import ParentSet, ParentSets
from gbnx.fitting.summaries import make_unique_label
from gbnx.graphs.arrays import sort_topologically
from gbnx.model_selection.specification import select_model
from gbnx.regressions.auxiliary import add_auxiliary_columns
from gbnx.regressions.covariance import needs_robust_covariance
from gbnx.support.errors import find_indices
from gbnx.support.linear_algebra import add_constant
from gbnx.support.types import FloatArray, Missing
lazy from gbnx.regressions.results import build_least_squares_results, build_results

__all__ = ["regression"]

MAX_COMPLETE_CASE_Z = 3.0
"""Complete rows are a biased sample if an estimate is this many standard errors from EM's."""


def regression(
    G: nx.DiGraph, data: TableLike, node: Hashable, *, missing: Missing = "error"
) -> Any:
    """Return statsmodels' results for the regression of `node` on its parents.

    The estimates and standard errors are those of `fit`, in the data's units. The first is the
    intercept, labelled "const", or "(const)" if a parent has that name. For a "log" or "sqrt" node
    the response is transformed. A discrete node gets the results of `Logit`, `MNLogit` or
    `OrderedModel`, and any other family those of `GLM`. Under groups, time or weights, the results
    hold `fit`'s fixed-effects slopes and robust covariance.

    statsmodels needs complete rows. With ``missing="em"`` it gets all that hold the node and its
    parents, so its estimates can differ from those of `fit` by chance. If they differ by more,
    those rows are a biased sample, and that is an error.

    Returns
    -------
    statsmodels.regression.linear_model.RegressionResultsWrapper
        Or the results of the family's model.

    Examples
    --------
    >>> data = pd.DataFrame({"x": [0, 1, 2, 3, 4], "y": [1.1, 2.9, 5.2, 6.8, 9.1]})
    >>> results = regression(nx.DiGraph([("x", "y")]), data, "y")
    >>> results.params.round(2).to_dict()
    {'const': 1.04, 'x': 1.99}
    >>> print(f"{results.rsquared:.3f}")
    0.997
    """
    sort_topologically(G)
    data = apply_table_defaults(data, G)
    find_indices([node], list(G), "a node of the graph")
    nodes = (*(parent for parent in G if parent in G.pred[node]), node)
    if missing == "error" and not (isinstance(data, Dataset) and data.missing):
        table = as_dataset(data, columns=nodes)  # Other nodes matter only for missing values.
    else:
        table = add_auxiliary_columns(data, G, missing)
    table, graph = apply_level_order(G, table), G.copy()
    if table.mode == "auto":
        select_model(graph, as_dataset(data, columns=G, missing="em"))
    graph.remove_nodes_from(set(G) - set(table.nodes))  # A subgraph view may reorder the parents.
    graph, source = bind_table(graph, table)
    if has_closed_form(graph, node, source) and node not in list_monte_carlo_nodes(graph, source):
        return _regress_linear_gaussian(source.require_nonconstant().select(nodes))
    return _regress_family(graph, source, node)


def _regress_linear_gaussian(parent_set: ParentSet) -> Any:
    complete_set = parent_set.restrict_to_complete_rows("regression")
    model = fit_ols(complete_set)  # Raises an error that names collinear parents.
    if complete_set is not parent_set:
        em_model = fit_ols(parent_set)
        if model.sigmas[0]:  # An exact relation holds in any selection of rows.
            terms = ["intercept", *(f"slope on {parent!r}" for parent in model.parents)]
            _check_unbiased(model, em_model, terms)
    rows = complete_set.get_complete_rows("regression")
    endog = pd.Series(rows.values[:, -1], rows.index, name=str(model.node))
    exog = _build_exog(rows.values[:, :-1], list(model.parents), rows.index)
    return build_least_squares_results(endog, exog, np.ones(len(rows)))


def _regress_family(G: nx.DiGraph, source: ParentSets, node: Hashable) -> Any:
    """Fit a node of any family to its complete rows, and return that fit as statsmodels results."""
    table = source.table
    assert table is not None
    blank = create_node_model(G, node, table)
    model = blank.refit(rows := blank.select_rows(table))
    if source.uses_em and len(rows) < len(table):
        rng, dependent = np.random.default_rng(0), table.design.is_dependent
        em_model = (
            fit_by_imputation(G, model, table, rng) if dependent else fit_by_em(G, table, rng)[node]
        )
        _check_unbiased(model, em_model, [f"term {term!r}" for _, _, term, _ in list_terms(model)])

    problem, levels = model.build_problem(rows), model.support.levels
    if model.separated or len(np.unique(problem.response)) < len(levels):
        raise ValueError(
            f"The parents of {node!r} separate its levels, or a level has no row, so there is no "
            "maximum likelihood for statsmodels to report. Merge rare levels, or see "
            "summary(fit(G, data)), whose estimates a weak prior keeps finite."
        )
    index = rows.index[~rows.intervened[node]] if node in rows.intervened else rows.index
    if node in rows.design.group_level:
        index = pd.RangeIndex(len(problem.response), name="group")
    endog = pd.Series(problem.response, index, name=model.response_label)
    if len(levels) > 2:
        endog = endog.astype(np.int64).astype("category").cat.rename_categories(levels)
        endog = endog.cat.as_ordered()
    assert model.std_errors is not None and model.covariance is not None
    intercept_count, equation_count = model.shape
    is_estimable = ~np.isnan(model.std_errors[intercept_count::equation_count])
    names = list(compress(model.predictor.labels, is_estimable))
    exog = _build_exog(problem.columns[:, is_estimable], names, index)
    if problem.likelihood is None and not needs_robust_covariance(problem.design):
        assert problem.parent_values is not None
        variances = np.asarray(model.compute_link_variance(problem.parent_values))
        weights = (
            problem.weights / variances if variances.ndim and variances.all() else problem.weights
        )
        return build_least_squares_results(endog, exog, weights)
    kept = np.flatnonzero(np.r_[[True] * intercept_count, is_estimable.repeat(equation_count)])
    covariance = model.covariance[np.ix_(kept, kept)]
    return build_results(
        endog, exog, problem, model.parameters[kept], covariance, model.residual_df
    )


def _build_exog(columns: FloatArray, names: list[Hashable], index: pd.Index) -> pd.DataFrame:
    header = build_label_index([make_unique_label("const", tuple(names)), *names])
    return pd.DataFrame(add_constant(columns), index, header, copy=False)


def _check_unbiased(complete_model: Family, em_model: Family, terms: list[str]) -> None:
    """Raise an error if the fit to the complete rows contradicts that to all observed values."""
    complete, expected = complete_model.parameters, em_model.parameters
    assert complete_model.std_errors is not None and em_model.std_errors is not None
    errors = np.maximum(complete_model.std_errors, em_model.std_errors)
    z_scores = np.nan_to_num(np.abs(complete - expected) / errors)
    if z_scores[j := z_scores.argmax()] > MAX_COMPLETE_CASE_Z:
        raise ValueError(
            f"statsmodels needs complete rows, and those of {em_model.node!r} are a biased sample: "
            f"they put its {terms[j]} at {complete[j]:.4g}, and all the observed cells put it at "
            f"{expected[j]:.4g}. For estimates and intervals, use summary(fit(G, data, "
            "missing='em')). To study the complete rows anyway, pass missing='drop'."
        )
