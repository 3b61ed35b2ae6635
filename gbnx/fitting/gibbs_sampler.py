"""The posterior of one linear regression. It reads the parent set's small matrix, not its rows.

Block updates are a collapsed Gibbs sampler (Liu, 1994): it draws the precision with the
coefficients integrated out, and then those jointly. So its draws are independent, and it cannot
miss the second mode that a prior in conflict with the data may leave.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import qr

from gbnx.families.continuous import NormalFamily
from gbnx.fitting.parent_sets import ParentSet
from gbnx.fitting.priors import Prior
from gbnx.support.compiling import kernel
from gbnx.support.errors import UndeterminedError
from gbnx.support.types import FloatArray

MAX_LOG_DEFICIT = 20.0
"""A precision whose log density is further below the highest is never drawn."""

GRID_RESOLUTION = 0.1
"""The largest spacing at which the log precision is tabulated, in its standard deviations."""

type Sampler = Callable[[int, np.random.Generator], FloatArray]
"""Draws so many rows of the intercept, the coefficients and the precision, in the data's units."""


class _DiagonalPosterior(NamedTuple):
    """Coordinates of the coefficients in which both the likelihood and the prior are diagonal.

    With the noise's precision at w times `reference`:

    - the `origin` is the conditional mean at w = 1, and `axes` map steps to the data's units;
    - coordinate j has the precision ``w * singular[j] ** 2 + prior[j]``, which is 1 at w = 1;
    - w has the rate ``rate + sum((singular * position - misfit) ** 2) / 2``.
    """

    reference: float
    singular: FloatArray
    prior: FloatArray
    misfit: FloatArray
    rate: float
    origin: FloatArray
    axes: FloatArray

    def compute_log_marginal(self, log_precisions: FloatArray, shape: float) -> FloatArray:
        """Return the log density of `log_precisions`, up to a constant."""
        w = np.exp(log_precisions) / self.reference
        precisions = np.outer(w, self.singular**2) + self.prior
        penalties = np.log(precisions).sum(axis=1) + (w - 1) * (1 / precisions @ self.misfit**2)
        return np.asarray(shape * np.log(w) - self.rate * w - penalties / 2)

    def draw_coefficients(self, precisions: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Return a row of coefficients for each of the noise's `precisions`."""
        w = precisions[:, None] / self.reference
        root_precisions = np.sqrt(w * self.singular**2 + self.prior)
        steps = rng.standard_normal(root_precisions.shape)
        steps += (w - 1) * (self.singular * self.misfit) / root_precisions
        steps /= root_precisions
        return np.asarray(steps @ self.axes + self.origin)


class RegressionPosterior:
    """The posterior under `prior`. Raises `UndeterminedError` if it is improper.

    Internally the parameters are the fit at the parents' means and the slopes, all standardized.
    Their residual sum of squares is that of ``response - design @ parameters``, and the intercept
    and coefficients are ``offset + to_units @ parameters``.

    Attributes
    ----------
    draw_independently
        The `Sampler` of block updates.
    """

    def __init__(self, parent_set: ParentSet, prior: Prior) -> None:
        self.parent_set, self.prior = parent_set, prior
        self.mean, self.precision = prior.get_normal_parameters(parent_set.node, parent_set.parents)
        size, self.variance = len(parent_set.nodes), parent_set.std[-1] ** 2
        self.shape, self.rate = prior.shape + parent_set.rows / 2, prior.rate / self.variance
        self.residual_df = 2 * self.shape - np.count_nonzero(self.precision == 0)
        if self.residual_df <= 0 or parent_set.rows < 2:
            raise self._build_improper_error(
                f"{parent_set.rows:.4g} complete rows are too few for {size} coefficients. Drop "
                "predictors, or give a Prior with a precision, shape and rate."
            )

        # The last row holds the residual norm of least squares.
        slopes = parent_set.solve_minimum_norm()
        squares = parent_set.compute_residual_share(slopes) * (parent_set.rows - 1)
        self.design = np.vstack([parent_set.build_square_design(), np.zeros(size)])
        self.response = np.append(self.design[:-1, 1:] @ slopes, squares**0.5)
        self.to_units = parent_set.build_unit_matrix()
        self.offset = np.append(parent_set.mean[-1], np.zeros(size - 1))
        self.min_rate = self.rate + squares / 2
        self._check_proper()
        self.draw_independently = (
            self._build_grid_sampler() if self.precision.any() else self._build_flat_sampler()
        )

    def _build_improper_error(self, reason: str) -> UndeterminedError:
        return UndeterminedError(
            f"The posterior for {self.parent_set.node!r} is improper: {reason}"
        )

    def _check_proper(self) -> None:
        """Raise if the data leave a coefficient with a flat prior, or the noise, undetermined."""
        parent_set, flat = self.parent_set, np.flatnonzero(self.precision[1:] == 0)
        design = self.design[:, [0, *flat + 1]]
        if self.precision[0]:  # Flat slopes may then replace the intercept.
            design = design[:, 1:] + design[:, :1] * (parent_set.mean[flat] / parent_set.std[flat])
        singular = np.linalg.svd(design, compute_uv=False)
        if (singular <= parent_set.tolerance * (parent_set.rows - 1) ** 0.5).any():
            relation = parent_set.select_parents(flat).describe_dependence()
            raise self._build_improper_error(
                f"its predictors are linearly dependent: {relation or 'in the complete rows'}. "
                "Drop one from each relation, or give a Prior with a precision."
            )
        if self.min_rate == 0:
            raise self._build_improper_error(
                "its predictors fit it exactly. Drop a predictor, or give a Prior with a positive "
                "rate."
            )

    def _build_flat_sampler(self) -> Sampler:
        """Use the closed form: a gamma precision, and normal coefficients about least squares."""
        left_vectors, singular, right_vectors = np.linalg.svd(self.design, full_matrices=False)
        parameters = self.response @ left_vectors / singular @ right_vectors
        origin = self.offset + self.to_units @ parameters
        # With the symmetric root, a seed gives the same draws in any units, and from moments.
        axes = right_vectors.T / singular @ right_vectors @ self.to_units.T

        def draw_rows(count: int, rng: np.random.Generator) -> FloatArray:
            precisions = rng.gamma(self.residual_df / 2, 1 / self.min_rate, count)
            steps = axes.T @ rng.standard_normal((len(axes), count)) / np.sqrt(precisions)
            return np.vstack([steps + origin[:, None], precisions / self.variance]).T

        return draw_rows

    def _build_grid_sampler(self) -> Sampler:
        """Draw the precision by inverting its tabulated distribution function."""
        log_precisions, probabilities = self._tabulate_precision()
        diagonal = self._diagonalize(np.exp(log_precisions[probabilities.argmax()]))

        def draw_rows(count: int, rng: np.random.Generator) -> FloatArray:
            midpoints = probabilities.cumsum() - probabilities / 2
            precisions = np.exp(np.interp(rng.random(count), midpoints, log_precisions))
            coefficients = diagonal.draw_coefficients(precisions, rng)
            return np.column_stack([coefficients, precisions / self.variance])

        return draw_rows

    def _tabulate_precision(self) -> tuple[FloatArray, FloatArray]:
        """Return a grid of log precisions, and their probabilities.

        The grid is refined wherever the density may be high. The curvature at a mode is at most
        about `shape`, so a point within `spacing` of it is lower by less than shape × spacing².
        """
        # Every mode lies between the precisions of least squares and of the prior mean.
        prior_mean = np.linalg.solve(self.to_units, self.mean - self.offset)
        misfit = self.response - self.design @ prior_mean
        highest = self.shape / self.min_rate
        lowest = self.shape / (self.rate + misfit @ misfit + self.response @ self.response)
        # Rounding error grows with the distance from the reference, which is therefore midway.
        diagonal = self._diagonalize(max((lowest * highest) ** 0.5, 1e-10 * highest))
        points, spacing = np.log(highest) + np.arange(5.0, -100.0, -1), 1.0
        log_densities = diagonal.compute_log_marginal(points, self.shape)
        # Further down the density only falls, until rounding error makes it meaningless.
        is_negligible = log_densities < np.maximum.accumulate(log_densities) - MAX_LOG_DEFICIT
        is_cutoff = is_negligible & (points < np.log(lowest / (2 * self.shape)))
        points = np.sort(points[~np.logical_or.accumulate(is_cutoff)])
        while True:
            log_densities = diagonal.compute_log_marginal(points, self.shape)
            deficits = log_densities.max() - log_densities
            if self.shape * spacing**2 <= GRID_RESOLUTION**2:
                return points, np.exp(-deficits) / np.exp(-deficits).sum()
            points = points[deficits < MAX_LOG_DEFICIT + self.shape * spacing**2]
            points = np.add.outer(points, np.linspace(-0.4, 0.4, 5) * spacing).ravel()
            spacing /= 5

    def _diagonalize(self, reference: float) -> _DiagonalPosterior:
        """Take the generalized SVD of the data, at the precision `reference`, and the prior."""
        weight, row_count = np.sqrt(self.precision), len(self.design)
        stacked = np.vstack([self.design * reference**0.5, weight[:, None] * self.to_units])
        stacked_response = np.append(
            self.response * reference**0.5, weight * (self.mean - self.offset)
        )
        # With the largest rows first and pivoting, a very precise prior costs the others no digits.
        row_order = np.argsort(-np.abs(stacked).max(axis=1), kind="stable")
        q, r, pivots = qr(stacked[row_order], mode="economic", pivoting=True)
        q = q[np.argsort(row_order)]
        inverse = np.linalg.inv(r)[np.argsort(pivots)]
        origin = inverse @ (stacked_response @ q)

        left_vectors, singular, right_vectors = np.linalg.svd(q[:row_count], full_matrices=False)
        residuals = stacked_response[:row_count] - stacked[:row_count] @ origin
        misfit = residuals @ left_vectors
        return _DiagonalPosterior(
            reference,
            singular,
            prior=np.sum((q[row_count:] @ right_vectors.T) ** 2, axis=0),
            misfit=misfit,
            rate=self.rate * reference + np.sum((residuals - left_vectors @ misfit) ** 2) / 2,
            origin=self.offset + self.to_units @ origin,
            axes=right_vectors @ (self.to_units @ inverse).T,
        )

    def build_single_sampler(self, start: FloatArray) -> Sampler:
        """Return the textbook chain from the row `start`. Each call continues it."""
        rows = np.column_stack([self.design[:, 1:], self.response]) * self.parent_set.std
        rows += np.outer(self.design[:, 0], self.parent_set.mean)
        columns = np.ascontiguousarray(np.vstack([self.design[:, 0], rows[:, :-1].T]))
        state, residuals = start.copy(), rows[:, -1] - start[:-1] @ columns
        prior = self.mean, self.precision, float(self.prior.rate)

        def draw_rows(count: int, rng: np.random.Generator) -> FloatArray:
            normals = rng.standard_normal((count, len(columns)))
            gammas = rng.standard_gamma(self.shape, count)
            squared_norms = np.vecdot(columns, columns)
            _run_single_updates(state, residuals, columns, squared_norms, *prior, normals, gammas)
            return np.column_stack([normals, gammas])

        return draw_rows


def fit_bayesian(
    parent_set: ParentSet, prior: Prior, rng: np.random.Generator, draw_count: int
) -> tuple[NormalFamily, FloatArray]:
    """Return posterior means and sds, and the draws of the intercept, coefficients and sigma."""
    posterior = RegressionPosterior(parent_set, prior)
    draws = posterior.draw_independently(draw_count, rng)
    draws[:, -1] = 1 / np.sqrt(draws[:, -1])
    mean, std = draws.mean(axis=0), draws[:, :-1].std(axis=0)
    details = {"method": "bayes", "residual_df": float(posterior.residual_df), "std_errors": std}
    model = NormalFamily.from_equation(parent_set.nodes, mean[0], mean[1:-1], mean[-1], **details)
    return model, draws


@kernel
def _run_single_updates(
    state: FloatArray,
    residuals: FloatArray,
    columns: FloatArray,
    squared_norms: FloatArray,
    mean: FloatArray,
    precision: FloatArray,
    rate: float,
    normals: FloatArray,
    gammas: FloatArray,
) -> None:
    """Overwrite `normals` with draws of one coefficient at a time, and `gammas` with precisions.

    `state` holds the coefficients and then the precision. It is kept up to date, as are the
    `residuals` of the regression on `columns`.
    """
    for i in range(len(gammas)):
        for j in range(len(columns)):
            variance = 1 / (state[-1] * squared_norms[j] + precision[j])
            score = state[-1] * np.dot(columns[j], residuals) + precision[j] * (mean[j] - state[j])
            change = score * variance + normals[i, j] * np.sqrt(variance)
            for r in range(len(residuals)):
                residuals[r] -= columns[j, r] * change
            normals[i, j] = state[j] = state[j] + change
        state[-1] = gammas[i] = gammas[i] / (rate + np.dot(residuals, residuals) / 2)
