"""The "gaussian", "log" and "sqrt" kinds: least squares on a transform, with any terms."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import networkx as nx
import numpy as np
lazy from scipy.special import log_ndtr, ndtr, ndtri

from gbnx.data.correlations import MIN_RELATIVE_STD
from gbnx.families.family import Family
from gbnx.families.noise_by_level import estimate_sigmas, fit_by_reml
from gbnx.families.parameter_attributes import Attributes
from gbnx.families.regression_model import build_cells
from gbnx.features.design_matrix import DesignMatrix, LevelCombinations
from gbnx.features.terms import LinearTerm, Term
from gbnx.features.transforms import IDENTITY, TRANSFORMS, Transform
from gbnx.graphs.attributes import PARENT_SET, get_parameter
from gbnx.regressions.problem import RegressionProblem
from gbnx.regressions.regression import fit_regression
from gbnx.support.errors import UndeterminedError
from gbnx.support.types import FloatArray, IntArray, Nodes


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalFamily(Family):
    """A node that is normal on its `transform`, with a sigma for each of the `noise_cells`.

    Under the log and sqrt transforms, the normal variable is censored at the transform of 0. So
    zero has a probability, and positive values have a density.
    """

    auxiliary_name = "sigma"
    default_method = "ols"
    is_normal = True

    transform: Transform = IDENTITY
    noise_cells: LevelCombinations = field(default_factory=LevelCombinations)
    sigmas: FloatArray

    @classmethod
    def from_equation(
        cls,
        nodes: Nodes,
        intercept: FloatArray | float,
        coefficients: FloatArray,
        sigma: FloatArray | float,
        **details: Any,
    ) -> Self:
        """Return the linear Gaussian model of the last of `nodes`, whose parents are the others.

        With many draws, each parameter has two more axes, (draws, 1). `details` are other fields.
        """
        return cls(
            node=nodes[-1],
            parents=nodes[:-1],
            predictor=DesignMatrix(tuple(map(LinearTerm, nodes[:-1]))),
            intercepts=np.array([intercept], np.float64),
            coefficients=coefficients[:, None],
            sigmas=np.array([sigma], np.float64),
            **details,
        )

    @property
    def kind(self) -> str:
        """The name of the transform."""
        return self.transform.name

    def compute_location(self, parent_values: FloatArray) -> FloatArray:
        """Return the intercept plus the parents' terms."""
        return self.compute_linear_predictor(parent_values)[0] + self.intercepts[0]

    def compute_sigma(self, parent_values: FloatArray) -> FloatArray | float:
        """Return the sigma of each row's levels."""
        if not self.noise_cells.term_indices:
            return self.sigmas[0]
        cells = self.noise_cells.find_cells(parent_values)
        if self.sigmas.ndim == 1:
            return self.sigmas[cells]
        return self.sigmas[cells, np.arange(self.sigmas.shape[1])[:, None], 0]

    def mean(self, parent_values: FloatArray) -> FloatArray:
        """Return the conditional mean in the user's units."""
        return self.transform.compute_mean(
            self.compute_location(parent_values), self.compute_sigma(parent_values)
        )

    def variance(self, parent_values: FloatArray) -> FloatArray:
        """Return the conditional variance in the user's units."""
        return self.transform.compute_variance(
            *np.broadcast_arrays(
                self.compute_location(parent_values), self.compute_sigma(parent_values)
            )
        )

    def compute_residuals(
        self, values: FloatArray, parent_values: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the fitted values and the residuals on the node's transform."""
        self.transform.check_domain(self.node, values)
        location = self.compute_location(parent_values)
        return location, self.transform.forward(values) - location

    def sample(self, parent_values: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return the location plus random noise, in the user's units."""
        location = self.compute_location(parent_values)
        return self.transform.inverse(
            location + self.compute_sigma(parent_values) * rng.standard_normal(location.shape)
        )

    def log_density(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the log density in the user's units, or the log probability of a zero."""
        z_scores, sigma = self._standardize(values, parent_values)
        density = -(z_scores**2 + math.log(2 * math.pi)) / 2 - np.log(sigma)
        if self.transform == IDENTITY:
            return density
        density = density + self.transform.compute_log_jacobian(np.maximum(values, 0.0))
        if np.any(values <= 0):
            density = np.where(values <= 0, np.where(values, -np.inf, log_ndtr(z_scores)), density)
        return density

    def cdf(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the conditional probability of at most `values`."""
        return np.where(
            values < self.transform.lower_bound,
            0.0,
            ndtr(self._standardize(values, parent_values)[0]),
        )

    def quantile(self, probability: FloatArray | float, parent_values: FloatArray) -> FloatArray:
        """Return the conditional quantile."""
        return self.transform.inverse(
            self.compute_location(parent_values)
            + self.compute_sigma(parent_values) * ndtri(probability)
        )

    def survival(self, values: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return the conditional probability of more than `values`."""
        upper_tail = ndtr(-self._standardize(values, parent_values)[0])
        return np.where(values < self.transform.lower_bound, 1.0, upper_tail)

    def inverse_survival(
        self, probability: FloatArray | float, parent_values: FloatArray
    ) -> FloatArray:
        """Return the value that is exceeded with `probability`."""
        return self.transform.inverse(
            self.compute_location(parent_values)
            - self.compute_sigma(parent_values) * ndtri(probability)
        )

    def _standardize(
        self, values: FloatArray, parent_values: FloatArray
    ) -> tuple[FloatArray, FloatArray | float]:
        if not np.all(sigma := self.compute_sigma(parent_values)):
            raise ValueError(f"{self.node!r} has no noise (its sigma is 0), and so no density.")
        scaled = self.transform.forward(np.maximum(values, self.transform.lower_bound))
        return (scaled - self.compute_location(parent_values)) / sigma, sigma

    def compute_link_variance(self, parent_values: FloatArray) -> FloatArray | float:
        """Return the square of each row's sigma."""
        return self.compute_sigma(parent_values) ** 2

    def build_parent_likelihood(
        self, parent_index: int, values: FloatArray, parent_values: FloatArray
    ) -> Callable[[FloatArray], FloatArray]:
        """Evaluate the other parents' terms only once, unless they interact with this one."""
        has_interactions = self.predictor.spans[-1].start < self.predictor.width
        if has_interactions or parent_index in self.noise_cells.term_indices:
            return super().build_parent_likelihood(parent_index, values, parent_values)
        slopes = self.coefficients[self.predictor.spans[parent_index], 0]
        evaluate_term = partial(self.predictor.terms[parent_index].compute_effect, slopes)
        z_scores, sigma = self._standardize(values, parent_values)
        partial_residuals = z_scores * sigma + evaluate_term(parent_values[parent_index])
        is_censored = values <= self.transform.lower_bound
        has_censored, weight = is_censored.any(), -0.5 / sigma**2

        def compute_log_likelihood(candidates: FloatArray) -> FloatArray:
            residuals = partial_residuals - evaluate_term(candidates)
            log_likelihood = weight * residuals * residuals
            if has_censored:
                log_likelihood[is_censored] = log_ndtr((residuals / sigma)[is_censored])
            return log_likelihood

        return compute_log_likelihood

    def get_linear_transform(self, parent: Hashable) -> Transform | None:
        """Return the transform of the parent's term, if that term is linear."""
        term = self.predictor.terms[self.parents.index(parent)]
        return term.transform if isinstance(term, LinearTerm) and not term.bounds else None

    @property
    def auxiliary(self) -> FloatArray:
        """The sigmas."""
        return self.sigmas

    @property
    def auxiliary_labels(self) -> list[str]:
        """The name of each sigma."""
        return [f"sigma:{cell}" if cell else "sigma" for cell in self.noise_cells.labels]

    def with_auxiliary(self, values: FloatArray) -> Self:
        """Return the model with other sigmas."""
        return replace(self, sigmas=values)

    @property
    def response_label(self) -> str:
        """The node on its transform, such as "log(cost)"."""
        return self.transform.format_label(self.node)

    def format_equation(self, index: int, terms: list[str]) -> str:
        """Return the equation on the node's transform, with the sd of its noise."""
        pairs = zip(self.sigmas, self.noise_cells.labels, strict=True)
        sigmas = ", ".join(f"{sigma:.4g}" + f" at {cell}" * bool(cell) for sigma, cell in pairs)
        noise = [f"+ noise (sd {sigmas})"] if self.sigmas.any() else []
        return f"{self.response_label} = {self._join_terms(index, terms + noise)}"

    @property
    def _depends_on_parent_order(self) -> bool:
        return bool(self.predictor.cells.term_indices or self.noise_cells.term_indices)

    def to_attributes(self) -> tuple[Attributes, list[Attributes]]:
        """Add the parameters of the transform."""
        attributes, edges = super().to_attributes()
        if self.transform == IDENTITY and not any("term" in edge for edge in edges):
            del attributes["kind"]  # It is linear and Gaussian.
        return attributes | self.transform.to_attributes(), edges

    @classmethod
    def _get_fields(
        cls, G: nx.DiGraph, node: Hashable, terms: tuple[Term, ...], column: FloatArray | None
    ) -> dict[str, Any]:
        attributes, cells = G.nodes[node], build_cells(G, node, terms, "sigma_by_level")
        is_fixed = column is None and "fixed" in attributes  # A constant, in the user's units.
        transform_class = TRANSFORMS["gaussian" if is_fixed else attributes.get("kind", "gaussian")]
        if column is not None:
            transform, sigmas = transform_class.from_column(column), np.ones(cells.count)
        else:
            for name in transform_class().to_attributes() if PARENT_SET in attributes else ():
                get_parameter(attributes, name, node)  # Without it, the fit used another transform.
            transform = transform_class.from_attributes(attributes)
            sigmas = cls._read_auxiliary(G, node, cells.count)
        return {"transform": transform, "noise_cells": cells, "sigmas": sigmas}

    def get_likelihood(self) -> None:
        """Return None, which stands for least squares."""

    def get_noise_cells(self, problem: RegressionProblem) -> IntArray:
        """Return the noise cell of each row."""
        assert problem.parent_values is not None
        return self.noise_cells.find_cells(problem.parent_values)

    def _encode_response(self, values: FloatArray) -> FloatArray:
        self.transform.check_domain(self.node, values)
        return self.transform.forward(values)

    def _estimate(self, problem: RegressionProblem, lenient: bool) -> Self:
        estimate = fit_regression(problem)
        df = float(problem.total_weight - 1 - estimate.is_estimable.sum())
        if not lenient:
            if df < 0.5:
                raise UndeterminedError(
                    f"Least squares for {self.node!r} has {problem.columns.shape[1] + 1} "
                    f"coefficients to estimate from {problem.total_weight:.4g} rows. Remove "
                    "parents, merge levels, or use method='ridge'."
                )
            self._check_estimable(estimate)
        pooled = estimate.dispersion**0.5
        if pooled <= MIN_RELATIVE_STD * max(problem.response.max(), -problem.response.min()):
            pooled = 0.0
            estimate = replace(estimate, covariance=np.zeros_like(estimate.covariance))
        sigmas = np.full(self.noise_cells.count, pooled)
        if self.noise_cells.term_indices and pooled:
            cells = self.get_noise_cells(problem)
            if estimate.robust_df is None:
                sigmas, estimate = fit_by_reml(problem, estimate, cells, sigmas)
            else:  # The sandwich covariance is valid whatever the variance of each cell.
                assert estimate.residuals is not None
                row_df = problem.weights * df / problem.total_weight
                squares = problem.weights * estimate.residuals**2
                sigmas = estimate_sigmas(cells, squares, row_df, sigmas)
        return self.with_auxiliary(sigmas)._with_estimate(
            estimate, df if estimate.robust_df is None else estimate.robust_df
        )
