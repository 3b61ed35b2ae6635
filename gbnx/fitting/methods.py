"""The options of `fit`, and the estimator that they select for each node."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.dataset import Dataset
from gbnx.families.continuous import NormalFamily
from gbnx.families.family import Family
from gbnx.families.registry import create_node_model, specifies_linear_gaussian
from gbnx.fitting.linear_estimators import apply_estimator, fit_minimum_norm, fit_ols
from gbnx.fitting.parent_sets import ParentSet, ParentSets
from gbnx.fitting.priors import Prior, is_finite
from gbnx.fitting.robust import fit_huber
from gbnx.regressions.covariance import needs_robust_covariance
from gbnx.support.errors import UndeterminedError, check_choice, find_indices, join_names
from gbnx.support.seeds import create_rng
from gbnx.support.types import IntArray, Nodes, Seed
lazy from gbnx.fitting.family_posteriors import sample_family_posterior, sample_sandwich_posterior
lazy from gbnx.fitting.gibbs_sampler import fit_bayesian
lazy from gbnx.fitting.multiple_imputation import fit_by_imputation
lazy from gbnx.fitting.penalized_least_squares import fit_penalized_least_squares
lazy from gbnx.fitting.penalized_likelihood import fit_penalized_likelihood

type NodeMethod = str | Callable[[pd.DataFrame, pd.Series], Any]
type Method = NodeMethod | Mapping[Hashable, NodeMethod]
type Penalties = float | Mapping[Hashable, float] | None
type Priors = Prior | Mapping[Hashable, Prior] | None

METHODS = ("ols", "ridge", "lasso", "robust", "bayes")
PENALIZED_METHODS = ("ridge", "lasso")

DEFAULT_DRAWS = 4000
"""The posterior draws of each node, unless the caller gives a number."""


@dataclass(frozen=True)
class FitOptions:
    """The checked options of `fit`, each of which is one value or a mapping by node."""

    nodes: Nodes
    method: Method = "ols"
    penalty: Penalties = None
    prior: Priors = None
    seed: Seed = 0

    def __post_init__(self) -> None:
        for method in self._list_values(self.method):
            if not callable(method):
                check_choice("method, unless it is a function,", method, METHODS)
        for penalty in self._list_values(self.penalty):
            if penalty is not None and not (is_finite(penalty) and penalty >= 0):
                raise ValueError(f"penalty must be finite and at least 0, not {penalty!r}.")
        for prior in self._list_values(self.prior):
            if not isinstance(prior, Prior | None):
                raise TypeError(f"prior must be a gbnx.Prior, not a {type(prior).__name__}.")
        self._check_used("penalty", self.penalty, PENALIZED_METHODS)
        self._check_used("prior", self.prior, ("bayes",))

    def _list_values(self, option: Any) -> list[Any]:
        """Return the values of `option`, whose keys must be nodes if it is a mapping."""
        if not isinstance(option, Mapping):
            return [option]
        find_indices(option, self.nodes, "a node of the graph")
        return list(option.values())

    def _check_used(self, name: str, option: Any, methods: tuple[str, ...]) -> None:
        """Raise if `option` would be ignored, because its nodes have none of `methods`."""
        if option is None:
            return
        ignored = [node for node in self.nodes if self.get_method(node) not in methods]
        if isinstance(option, Mapping):
            ignored = [node for node in ignored if node in option]
        elif len(ignored) < len(self.nodes):
            return
        if ignored:
            raise ValueError(
                f"{name} has no effect on {join_names(ignored)}: it needs "
                f"{' or '.join(f'method={method!r}' for method in methods)}."
            )

    def get_method(self, node: Hashable) -> NodeMethod:
        """Return the `method` of `node`."""
        return _get_option(self.method, node, "ols")

    def get_prior(self, node: Hashable) -> Prior:
        """Return the `prior` of `node`."""
        return _get_option(self.prior, node) or Prior()

    def _restrict_prior(self, nodes: Nodes, indices: IntArray) -> FitOptions:
        """Return the options for the last of `nodes`, if only the parents at `indices` remain."""
        node, parents = nodes[-1], nodes[:-1]
        if len(indices) == len(parents) or self.get_method(node) != "bayes":
            return self
        prior, kept = self.get_prior(node), [0, *(j + 1 for j in indices)]
        mean, precision = (values[kept] for values in prior.get_normal_parameters(node, parents))
        prior = replace(
            prior,
            mean=np.where(precision > 0, mean, 0.0).tolist(),
            precision=[value or None for value in precision.tolist()],
        )
        return replace(self, prior={node: prior})

    def create_rng(self, column: int) -> np.random.Generator:
        """Return a generator for the node in `column`, which other nodes' methods do not affect."""
        return np.random.default_rng([self._entropy, column])

    @cached_property
    def _entropy(self) -> int:
        return int(create_rng(self.seed).integers(2**63))

    def fit_node(
        self, G: nx.DiGraph, node: Hashable, source: ParentSets, *, lenient: bool = False
    ) -> Family:
        """Fit one node, in the form that `G` asks for and by its method.

        A `lenient` fit is for a resample: it accepts constant and collinear parents, and its
        standard errors are not to be read.
        """
        if not has_closed_form(G, node, source):
            return self._fit_family(G, node, source, lenient)
        if lenient:
            return self._fit_linear_leniently((*G.pred[node], node), source)
        return self._fit_linear(source.select((*G.pred[node], node)))

    def _fit_linear(self, parent_set: ParentSet) -> NormalFamily:
        """Estimate a linear equation by the node's method."""
        node, method = parent_set.node, self.get_method(parent_set.node)
        if callable(method) and (parent_set.parents or isinstance(self.method, Mapping)):
            return _fit_custom(parent_set, method)
        if callable(method) or method == "ols":
            return fit_ols(parent_set)
        if method == "robust":
            return fit_huber(parent_set)
        rng = self.create_rng(parent_set.columns[-1])
        if method == "bayes":
            return fit_bayesian(parent_set, self.get_prior(node), rng, DEFAULT_DRAWS)[0]
        return fit_penalized_least_squares(parent_set, method, _get_option(self.penalty, node), rng)

    def _fit_linear_leniently(self, nodes: Nodes, source: ParentSets) -> NormalFamily:
        """Fit the last of `nodes`. A parent whose slope is not determined gets 0."""
        indices, slopes = [source.index[node] for node in nodes], np.zeros(len(nodes) - 1)
        if not source.std[indices[-1]]:
            return NormalFamily.from_equation(nodes, source.mean[indices[-1]], slopes, 0.0)
        usable = np.flatnonzero(source.std[indices[:-1]])
        parent_set = source.select((*(nodes[j] for j in usable), nodes[-1]))
        try:
            model = self._restrict_prior(nodes, usable)._fit_linear(parent_set)
        except UndeterminedError:
            independent = parent_set.find_independent_parents()
            usable, parent_set = usable[independent], parent_set.select_parents(independent)
            try:
                model = self._restrict_prior(nodes, usable)._fit_linear(parent_set)
            except UndeterminedError:  # The fit is exact, or too few rows are left for the method.
                model = fit_minimum_norm(parent_set)
        slopes[usable] = model.parameters[1:]
        return NormalFamily.from_equation(nodes, model.intercepts[0], slopes, model.sigmas[0])

    def _fit_family(
        self, G: nx.DiGraph, node: Hashable, source: ParentSets, lenient: bool
    ) -> Family:
        method, table = self.get_method(node), _require_table(source, node)
        blank = create_node_model(G, node, table)
        rows = blank.select_rows(table)
        if method not in ("ols", "bayes") and not (rows.groups is None and rows.weights is None):
            raise ValueError(
                f"The method for {node!r} takes no account of groups or weights. Use 'ols' or "
                "'bayes', or pass the table without them."
            )
        is_custom = callable(method) and (blank.parents or isinstance(self.method, Mapping))
        try:
            if method == "bayes":
                return self.sample_posterior(G, node, source, DEFAULT_DRAWS)[0]
            if blank.is_normal and (is_custom or method in (*PENALIZED_METHODS, "robust")):
                return apply_estimator(cast(NormalFamily, blank), rows, self._fit_linear)
        except UndeterminedError:
            if not lenient:
                raise
        if is_custom and not blank.is_normal:
            raise ValueError(
                f"A function as method fits a linear equation, and {node!r} is {blank.kind}. "
                "Give method as a mapping from the other nodes, or use "
                "Dataset(data, kinds='gaussian')."
            )
        penalty = _get_option(self.penalty, node)
        if method in PENALIZED_METHODS and blank.parents and penalty != 0 and not blank.is_normal:
            return fit_penalized_likelihood(blank, rows, method, penalty)
        # For a family that is not normal, "robust" also means maximum likelihood.
        model = blank.refit(rows, lenient=lenient, is_trial=lenient)
        if not table.has_missing:
            return model
        return fit_by_imputation(G, model, table, self.create_rng(source.index[node]), lenient)

    def sample_posterior(
        self, G: nx.DiGraph, node: Hashable, source: ParentSets, draw_count: int
    ) -> tuple[Family, Family]:
        """Return a node's model at the posterior means, and the model that holds all the draws."""
        prior, rng = self.get_prior(node), self.create_rng(source.index[node])
        if has_closed_form(G, node, source):
            nodes = (*G.pred[node], node)
            mean, draws = fit_bayesian(source.select(nodes), prior, rng, draw_count)
            draws = draws.T[:, :, None]
            return mean, NormalFamily.from_equation(nodes, draws[0], draws[1:-1], draws[-1])
        table = _require_table(source, node)
        blank = create_node_model(G, node, table)
        rows = blank.select_rows(table)
        if not needs_robust_covariance(rows.design):
            return sample_family_posterior(blank, rows, prior, rng, draw_count)
        model = fit_by_imputation(G, blank.refit(rows), table, self.create_rng(source.index[node]))
        return model, sample_sandwich_posterior(model, prior, rng, draw_count)


def has_closed_form(G: nx.DiGraph, node: Hashable, source: ParentSets) -> bool:
    """Return whether `node` is linear and Gaussian, and its rows have no design."""
    has_design = source.table is not None and source.table.design
    return specifies_linear_gaussian(G, node) and not has_design


def _require_table(source: ParentSets, node: Hashable) -> Dataset:
    if source.table is None:
        raise ValueError(
            f"With its kind, curves or levels, the regression of {node!r} needs the rows "
            "themselves, not Moments. Pass the table."
        )
    return source.table


def _get_option(option: Any, node: Hashable, default: Any = None) -> Any:
    return option.get(node, default) if isinstance(option, Mapping) else option


def _fit_custom(
    parent_set: ParentSet, function: Callable[[pd.DataFrame, pd.Series], Any]
) -> NormalFamily:
    """Call a user's estimator on a copy of the rows, and check what it returns."""
    table = parent_set.get_complete_rows("A function as method")
    frame = table.to_frame()
    try:
        result = function(frame.iloc[:, :-1], frame.iloc[:, -1])
    except Exception as error:
        error.add_note(f"This happened in the method for {parent_set.node!r}.")
        raise
    requirement = (
        f"The method for {parent_set.node!r} must return (intercept, coefficients) or (intercept, "
        f"coefficients, sigma), with a coefficient for each of [{join_names(parent_set.parents)}], "
        "all finite, and sigma at least 0."
    )
    if not isinstance(result, tuple | list) or len(result) not in (2, 3):
        raise ValueError(f"{requirement} It returned a {type(result).__name__}.")
    intercept, slopes, *sigmas = result
    if isinstance(slopes, Mapping | pd.Series):
        indices = find_indices(
            slopes.keys(), parent_set.parents, f"a parent of {parent_set.node!r}"
        )
        slopes = np.array([slope for _, slope in slopes.items()])[np.argsort(indices)]
    coefficients = np.array(slopes, np.float64, ndmin=1)
    if (
        coefficients.shape != (len(parent_set.parents),)
        or not all(map(is_finite, [intercept, *coefficients, *sigmas]))
        or min([0, *sigmas]) < 0
    ):
        raise ValueError(f"{requirement} It returned {result!r}.")
    residuals = table.values[:, -1] - intercept - table.values[:, :-1] @ coefficients
    residual_df = max(len(residuals) - 1 - np.count_nonzero(coefficients), 1)
    sigma = sigmas[0] if sigmas else np.sqrt(residuals @ residuals / residual_df)
    return NormalFamily.from_equation(
        parent_set.nodes, intercept, coefficients, sigma, method="function"
    )
