"""Weighted particles as a distribution, and adding particles until its error is small enough."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, compress

import numpy as np
lazy from numpy.polynomial.hermite_e import hermegauss, hermevander

from gbnx.features.transforms import IDENTITY
from gbnx.inference.evidence import Region, Regions
from gbnx.inference.mixed.elimination import EliminationPlan
from gbnx.inference.mixed.factors import Factor
from gbnx.inference.mixed.importance_sampling import ImportanceSampler
from gbnx.inference.mixed.marginals import NormalMarginal
from gbnx.inference.mixed.particles import Particles
from gbnx.inference.mixed.proposals import GridQuadrature, Proposal
from gbnx.inference.mixed.settings import IntegrationSettings
from gbnx.inference.numerics import BATCH_CELLS, normalize_log_weights
from gbnx.inference.patterns import iter_patterns
from gbnx.inference.replicates import estimate_error, estimate_moment_errors, sum_by_replicate
from gbnx.support.numerics import ROUNDING_TOLERANCE, split_blocks
from gbnx.support.types import FloatArray, IntArray

HERMITE_TERMS = 24
"""The length of the series for the covariance of two transformed normal nodes."""


class Mixture:
    """The targets of a plan in some rows, as a mixture over the `particles` of a `proposal`.

    Attributes
    ----------
    log_mass
        The log probability, or density, of each row's evidence.
    weights
        (rows, configurations, points), summing to one in each row. In a row that is impossible
        they are NaN, and so is all that follows.
    means, variances, target_errors
        (targets, rows). The errors are those of the moments, in standard deviations.
    mass_error, error
        In each row, the relative error of its mass, and the largest of all its errors.
    """

    @np.errstate(all="ignore")  # The moments of a particle may overflow.
    def __init__(self, proposal: Proposal, particles: Particles):
        self.proposal, self.plan, self.particles = proposal, proposal.plan, particles
        self.weights, self.log_mass = normalize_log_weights(particles.log_weights, (1, 2))
        self.weights[self.log_mass == -np.inf] = np.nan
        self._replicate_weights = self._sum_weighted(np.ones(()))
        moments = [self._estimate_moments(v) for v in self.plan.targets]
        self.means, self.variances, self.target_errors = np.reshape(
            moments, (-1, 3, len(self.weights))
        ).swapaxes(0, 1)
        self.mass_error = estimate_error(self._replicate_weights)
        self.error = np.max([self.mass_error, *self.target_errors], axis=0)

    def _sum_weighted(self, values: FloatArray) -> FloatArray:
        """Return the sum of `values` times the weights, in each row and replicate."""
        if not np.isfinite(values).all():
            values = np.where(self.weights > 0, values, 0)
        return sum_by_replicate(values * self.weights, self.proposal.replicates).sum(axis=-2)

    def _estimate_moments(self, v: int) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the mean and the variance of a target in each row, and their error."""
        means, variances = self.particles.get_marginal(v).compute_moments()
        # The clip keeps the exact value of a constant.
        mean = self._sum_weighted(means).sum(axis=1).clip(np.nanmin(means), np.nanmax(means))
        deviations = means - mean[:, None, None]
        squares = self._sum_weighted(variances + deviations**2)
        squares[np.sqrt(squares.sum(axis=1)) <= ROUNDING_TOLERANCE * np.abs(mean)] = 0
        error, std_error = estimate_moment_errors(
            self._replicate_weights, self._sum_weighted(deviations), squares
        )
        if self.plan.settings.includes_std_error or not self.plan.is_sampling:
            error = np.maximum(error, std_error)
        if v in self.plan.factors and len(self.plan.factors[v].level_values) > 2:
            masses = self._sum_weighted(self.particles.get_level_probabilities(v))
            masses -= masses.sum(axis=2, keepdims=True) * self._replicate_weights
            error = np.maximum(error, 2 * estimate_error(masses).max(axis=0))
        return mean, squares.sum(axis=1), error

    def compute_level_probabilities(self, v: int) -> FloatArray:
        """Return the probability of each level of a target: (rows, levels)."""
        masses = self._sum_weighted(self.particles.get_level_probabilities(v)).sum(axis=2)
        return (masses / masses.sum(axis=0)).T

    @np.errstate(all="ignore")
    def compute_covariance(self) -> FloatArray:
        """Return the covariances between the targets, for a single row. The diagonal is unset.

        Within a particle, only normal nodes covary. On other transforms than the identity, their
        covariance is Mehler's expansion in powers of their correlation.
        """
        targets, has_weight = self.plan.targets, self.weights > 0
        marginals = [self.particles.get_marginal(v) for v in targets]
        means = [np.broadcast_to(m.compute_moments()[0], has_weight.shape) for m in marginals]
        deviations = np.array([values[has_weight] for values in means]) - self.means
        covariance = (deviations * self.weights[has_weight]) @ deviations.T
        normals = [
            (i, marginal.std, _expand_in_hermite_series(marginal))
            for i, marginal in enumerate(marginals)
            if isinstance(marginal, NormalMarginal) and marginal.std.any()
        ]
        for (i, std, series), (j, other_std, other_series) in combinations(normals, 2):
            normal_covariance = self.particles.compute_covariance(targets[i], targets[j])
            if (correlation := np.nan_to_num(normal_covariance / (std * other_std))).any():
                terms = enumerate(zip(series, other_series, strict=False), 1)
                within = sum((a * b * correlation**k for k, (a, b) in terms), np.zeros(()))
                covariance[[i, j], [j, i]] += self._sum_weighted(within).sum()
        return covariance

    @np.errstate(all="ignore")
    def compute_quantiles(self, v: int, probabilities: FloatArray) -> FloatArray:
        """Return the quantiles of a target: (probabilities, rows)."""
        marginal, region = self.particles.get_marginal(v), self.plan.regions.get(v, Region())
        if isinstance(marginal, NormalMarginal) and isinstance(self.proposal, GridQuadrature):
            # A grid point represents the cell around it.
            widths = np.abs(np.gradient(np.broadcast_to(marginal.mean, self.weights.shape), axis=2))
            marginal = marginal._replace(std=np.maximum(marginal.std, widths / 2))
        quantiles = [marginal.solve_quantile(self.weights, p) for p in probabilities.tolist()]
        return np.clip(quantiles, region.low, region.high)

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Return independent samples of the targets, for a single row: (targets, `count`)."""
        indices = rng.choice(self.weights.size, count, p=self.weights.ravel())
        return self.proposal.sample(self.particles, indices, rng)


def _expand_in_hermite_series(marginal: NormalMarginal) -> list[FloatArray]:
    """Return the coefficients of a node on the orthonormal polynomials of its normal score."""
    if marginal.transform == IDENTITY:
        return [marginal.std]
    points, weights = hermegauss(2 * HERMITE_TERMS)
    norms = np.sqrt(np.cumprod(np.arange(1.0, HERMITE_TERMS + 1)))
    basis = hermevander(points, HERMITE_TERMS)[:, 1:] / norms * weights[:, None]
    values = marginal.transform.inverse(marginal.mean[..., None] + marginal.std[..., None] * points)
    return list(np.moveaxis(values @ basis / weights.sum(), -1, 0))


def integrate_rows(
    factors: Mapping[int, Factor],
    observed: Sequence[int],
    values: FloatArray,
    targets: Sequence[int],
    regions: Regions,
    settings: IntegrationSettings,
) -> Iterator[tuple[IntArray, Mixture]]:
    """Yield rows and their mixture, each row once or more: the last time is the most accurate.

    `values` has a column for each `observed` node. The rest is as in `EliminationPlan`.
    """
    # A zero only bounds the normal variable behind it, so its parents need values.
    is_censorable = [
        v in factors
        and factors[v].support.lower == 0
        and not factors[v].linear_parents <= {*observed}
        for v in observed
    ]
    for is_zero, rows in iter_patterns(values[:, is_censorable] == 0):
        censored = compress(compress(observed, is_censorable), is_zero)
        nonlinear = {v: replace(factors[v], linear_parents=frozenset()) for v in censored}
        plan = EliminationPlan({**factors, **nonlinear}, observed, targets, regions, settings)
        proposal_type = GridQuadrature if plan.dimensions else Proposal
        proposal_type = ImportanceSampler if plan.is_sampling else proposal_type
        count = proposal_type.get_initial_count(plan, len(rows))
        for batch in split_blocks(len(rows), plan.estimate_size(count), cells=BATCH_CELLS):
            columns = dict(zip(observed, values[rows[batch]].T[:, :, None, None], strict=True))
            proposal = proposal_type(plan, columns, len(rows[batch]))
            yield from _refine_mixture(rows[batch], proposal, proposal.adapt_to_evidence(count))


def _refine_mixture(
    rows: IntArray, proposal: Proposal, particles: Particles
) -> Iterator[tuple[IntArray, Mixture]]:
    """Yield the mixture of `particles`, and add points until it is accurate or reaches a limit."""
    mixture = Mixture(proposal, particles)
    plan = proposal.plan
    count = particles.log_weights.shape[2]
    yield rows, mixture
    settings = plan.settings
    tolerance = settings.sampling_tolerance if plan.is_sampling else settings.quadrature_tolerance
    max_points = settings.max_sample_points if plan.is_sampling else settings.max_quadrature_points
    # If no particle satisfies the evidence, more particles may.
    errors = np.where(mixture.log_mass > -np.inf, mixture.error, np.inf)
    if not (plan.dimensions and len(inaccurate := np.flatnonzero(errors > tolerance))):
        return
    del mixture, particles
    # The count grows 4 times, or 16 times for a sampler that is far from its tolerance.
    growth = 16 if plan.is_sampling and errors[inaccurate].min() > 5 * tolerance else 4
    while growth * count > max_points or plan.estimate_size(growth * count) > settings.max_values:
        if (growth := growth // 2) == 1:
            return
    row_size = plan.estimate_size(growth * count)
    for batch in split_blocks(len(inaccurate), row_size, cells=BATCH_CELLS):
        subset = proposal.select_rows(inaccurate[batch])
        yield from _refine_mixture(rows[inaccurate[batch]], subset, subset.run_plan(growth * count))
