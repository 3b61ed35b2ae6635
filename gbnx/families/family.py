"""`Family`: how a kind of node is fitted, and its distribution given its linear predictor."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
lazy from scipy.special import ndtri

from gbnx.data.dataset import Dataset
from gbnx.families.regression_model import RegressionModel
from gbnx.regressions.likelihoods import GLMLikelihood, Likelihood
from gbnx.regressions.problem import RegressionEstimate, RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.support.errors import UndeterminedError, join_names
from gbnx.support.types import FloatArray

__all__ = ["Family"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Family(RegressionModel):
    """The distribution of a node given its parents. Subclass it, and call `register_family`.

    A subclass sets the class attributes below, and defines `get_distribution` and
    `get_glm_family`. Fitting, storage, queries and the report follow from those. It may override
    `mean`, `variance`, `log_density`, `cdf`, `quantile` or `sample` with a faster formula.

    Values are floats in the user's units, and a level is the number that stands for it.
    `parent_values` has the shape (parents, ..., rows), in the order of `parents`. Results have the
    shape (..., rows). Parameters broadcast against that shape, so one model can hold many draws.

    Attributes
    ----------
    kind : str
        The name by which ``Dataset(kinds=...)`` and the node attribute `kind` select the family.
    support : Support
        The values that the node can take. By default, any number.
    link : str
        The name of the link function, for labels. By default "identity".
    description : str
        A phrase for the report. By default, the `kind` and "regression".
    parent_transform : str
        How the node enters its children's equations: "gaussian" (as it is), "log" or "sqrt".
    has_dispersion : bool
        Whether the variance has a free factor, as a gamma distribution has. Pearson's estimate of
        it is then ``self.dispersion[0]``, and is stored as the node attribute `dispersion`.
    """

    description: ClassVar[str] = ""
    parent_transform: ClassVar[str] = "gaussian"
    default_method: ClassVar[str] = "glm"
    is_normal: ClassVar[bool] = False
    """Whether the node is normal on a transform, and so has the methods of `NormalFamily`."""

    def get_distribution(self, linear_predictor: FloatArray) -> Any:
        """Return the frozen `scipy.stats` distribution at each value of `linear_predictor`.

        The intercept is included. Parameters must broadcast, since they can be arrays of draws.
        """
        raise NotImplementedError

    def get_glm_family(self) -> Any:
        """Return the statsmodels family, with its link, that estimates the coefficients."""
        raise NotImplementedError

    def _get_conditional(self, parent_values: FloatArray) -> Any:
        return self.get_distribution(
            self.compute_linear_predictor(parent_values)[0] + self.intercepts[0]
        )

    def mean(self, parent_values: FloatArray) -> FloatArray:
        """Return the conditional mean."""
        return np.asarray(self._get_conditional(parent_values).mean())

    def variance(self, parent_values: FloatArray) -> FloatArray:
        """Return the conditional variance."""
        return np.asarray(self._get_conditional(parent_values).var())

    def log_density(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the log density or log probability of `values`: -inf outside the support."""
        distribution = self._get_conditional(parent_values)
        evaluate = distribution.logpmf if self.support.is_integer else distribution.logpdf
        return np.where(self.support.contains(values), evaluate(values), -np.inf)

    def cdf(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the conditional probability of at most `values`."""
        return np.asarray(self._get_conditional(parent_values).cdf(values))

    def survival(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the conditional probability of more than `values`."""
        return np.asarray(self._get_conditional(parent_values).sf(values))

    def quantile(self, probability: FloatArray | float, parent_values: FloatArray) -> FloatArray:
        """Return the smallest value at which `cdf` reaches `probability`."""
        return np.maximum(self._get_conditional(parent_values).ppf(probability), self.support.lower)

    def inverse_survival(
        self, probability: FloatArray | float, parent_values: FloatArray
    ) -> FloatArray:
        """Return the smallest value at which `survival` is at most `probability`."""
        return np.maximum(self._get_conditional(parent_values).isf(probability), self.support.lower)

    def sample(self, parent_values: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return an independent value of the node for each row."""
        distribution = self._get_conditional(parent_values)
        # Without a size, scipy returns a scalar for a single row.
        shape = np.broadcast(*distribution.args, *distribution.kwds.values()).shape
        return np.asarray(distribution.rvs(shape, rng), np.float64)

    def compute_residuals(
        self, values: FloatArray, parent_values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fitted values and the residuals, on the node's transform if it has one."""
        mean = self.mean(parent_values)
        return mean, values - mean

    def compute_quantile_residuals(
        self, values: FloatArray, parent_values: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Return residuals that are standard normal under the model (Dunn and Smyth, 1996).

        A value that has a probability of its own gets a random position within that probability.
        """
        lower = self.cdf(np.nextafter(values, -np.inf), parent_values)
        upper = self.cdf(values, parent_values)
        uniform = lower + (upper - lower) * rng.random(upper.shape)
        epsilon = np.finfo(np.float64).eps
        return np.asarray(ndtri(uniform.clip(epsilon, 1 - epsilon)))

    def compute_link_variance(self, parent_values: FloatArray) -> FloatArray | float:
        """Return the variance of the noise on the scale of the link, by the delta method."""
        derivative = self.get_glm_family().link.deriv(self.mean(parent_values))
        return np.asarray(self.variance(parent_values) * derivative**2)

    def build_parent_likelihood(
        self, parent_index: int, values: FloatArray, parent_values: FloatArray
    ) -> Callable[[FloatArray], FloatArray]:
        """Return the log density of `values` as a function of one parent, up to a constant."""
        parent_values = parent_values.copy()

        def compute_log_likelihood(candidates: FloatArray) -> FloatArray:
            parent_values[parent_index] = candidates
            return self.log_density(values, parent_values)

        return compute_log_likelihood

    def refit(
        self,
        rows: Dataset,
        *,
        weights: FloatArray | None = None,
        lenient: bool = False,
        is_trial: bool = False,
    ) -> Self:
        """Estimate the parameters from complete `rows` of the parents and then the node.

        Each row counts `weights` times. If `lenient`, as in a resample, a collinear parent is no
        error. If `is_trial`, the covariance ignores groups, time and weights, which saves time.
        """
        problem = self.build_problem(rows, weights, is_trial=is_trial)
        return self._estimate(problem, lenient)

    def select_rows(self, table: Dataset) -> Dataset:
        """Return the complete rows of the parents and then the node, as `refit` takes them."""
        columns = [table.nodes.index(node) for node in (*self.parents, self.node)]
        return drop_incomplete_rows(table.select(columns), f"The regression of {self.node!r}")

    def get_likelihood(self) -> Likelihood | None:
        """Return the likelihood of the coefficients, or None for least squares."""
        return GLMLikelihood(self.get_glm_family(), self.has_dispersion)

    def build_problem(
        self, rows: Dataset, weights: FloatArray | None = None, *, is_trial: bool = False
    ) -> RegressionProblem:
        """Return the regression on `rows`, without those in which the node was intervened on."""
        if self.node in rows.intervened:
            indices = np.flatnonzero(~rows.intervened[self.node])
            rows, weights = rows.take(indices), None if weights is None else weights[indices]
        if not len(rows):
            raise UndeterminedError(f"No row is left to fit {self.node!r}. Leave it out.")
        weights = np.ones(len(rows)) if weights is None else weights
        parent_values = rows.values[:, :-1].T
        problem = RegressionProblem(
            self.node,
            self._encode_response(rows.values[:, -1]),
            self.predictor.build_columns(parent_values).T,
            rows.design,
            weights if rows.weights is None else weights * rows.weights,
            self.get_likelihood(),
            parent_values,
            is_trial,
        )
        return problem.aggregate_groups() if self.node in rows.design.group_level else problem

    def estimate_dispersion(self, problem: RegressionProblem) -> Self:
        """Return the model with any dispersion estimated at its present coefficients."""
        if not self.has_dispersion:
            return self
        family = self.get_glm_family()
        mean = family.link.inverse(self.intercepts[0] + problem.columns @ self.coefficients[:, 0])
        pearson = problem.weights @ ((problem.response - mean) ** 2 / family.variance(mean))
        residual_df = max(problem.total_weight - np.count_nonzero(self.parameters), 1.0)
        return self.with_auxiliary(np.array([pearson / residual_df]))

    def _encode_response(self, values: FloatArray) -> FloatArray:
        """Return the node's `values` as its regression takes them."""
        return values

    def _estimate(self, problem: RegressionProblem, lenient: bool) -> Self:
        """Return the model with the parameters that solve `problem`."""
        estimate = fit_regression(problem)
        if not lenient:
            self._check_estimable(estimate)
        return self._with_estimate(estimate, estimate.robust_df).estimate_dispersion(problem)

    def _with_estimate(self, estimate: RegressionEstimate, residual_df: float | None) -> Self:
        return replace(
            self,
            intercepts=estimate.intercepts,
            coefficients=estimate.coefficients,
            separated=estimate.separated,
            method=self.default_method,
            residual_df=None if residual_df == np.inf else residual_df,
        ).with_covariance(estimate.covariance)

    def _check_estimable(self, estimate: RegressionEstimate) -> None:
        """Raise an error for a parent that is collinear with earlier ones, or too few groups."""
        if estimate.robust_df is not None and estimate.robust_df <= 0:
            raise UndeterminedError(
                f"There are too few groups to tell the parents of {self.node!r} that are constant "
                "within them from the groups' fixed effects. Remove such an arc, or omit groups."
            )
        for parent, span in zip(self.parents, self.predictor.spans, strict=False):
            if not estimate.is_estimable[span].any():
                raise UndeterminedError(
                    f"The parents of {self.node!r} ({join_names(self.parents)}) are linearly "
                    f"dependent: in the rows that fit it, {parent!r} is constant or follows from "
                    "the others. Remove one of the arcs."
                )

    @property
    def equation_levels(self) -> list[Any]:
        """For each equation, the level whose log odds it gives, or None."""
        return [None]

    @property
    def intercept_labels(self) -> list[str]:
        """The name of each of `intercepts`."""
        return ["intercept"] * self.shape[0]

    @property
    def response_label(self) -> str:
        """The name of the response of the regression, such as "log(cost)"."""
        return str(self.node)

    def format_equation(self, index: int, terms: list[str]) -> str:
        """Return equation `index` as text, given its signed `terms`, such as "+ 2 x"."""
        link = "" if self.link == "identity" else f"{self.link} of the "
        details = "".join(f", dispersion {value:.4g}" for value in self.dispersion)
        return (
            f"{link}mean of {self.node} = {self._join_terms(index, terms)} ({self.kind}{details})"
        )

    def _join_terms(self, index: int, terms: list[str]) -> str:
        return " ".join([f"{self.intercepts[index] + 0.0:.4g}", *terms])


def drop_incomplete_rows(table: Dataset, purpose: str) -> Dataset:
    """Return the complete rows, or raise an error that names `purpose` if they are too few."""
    if not table.has_missing:
        return table
    table = table.take(np.flatnonzero(~np.isnan(table.values).any(axis=1)))
    if len(table) <= len(table.nodes):
        raise UndeterminedError(
            f"{purpose} needs more than {len(table.nodes)} rows with all of "
            f"{join_names(table.nodes)} observed, and there are {len(table)}."
        )
    return table
