"""The distribution of some nodes of a linear Gaussian network, given values and intervals."""

import math
from functools import cached_property

import numpy as np
lazy from scipy.optimize import brentq
lazy from scipy.special import ndtri, ndtri_exp

from gbnx.families.network import Network
from gbnx.inference.engine import Engine
from gbnx.inference.evidence import Evidence, Region, Regions
from gbnx.inference.gaussian.conditioning import GaussianConditional, project_out
from gbnx.inference.gaussian.truncated_normal.multivariate import BoxIntegral, TruncatedNormal
from gbnx.inference.numerics import sum_squares
from gbnx.support.errors import join_names
from gbnx.support.numerics import ROUNDING_TOLERANCE, split_blocks
from gbnx.support.types import FloatArray, IntArray

MAX_INTERVALS = 100
"""The largest number of bounded nodes in one integral."""


class GaussianEngine(Engine):
    """Exact values project the noise, and intervals truncate it along some further directions.

    SciPy is imported only for intervals, so that a point query starts quickly.
    """

    def __init__(self, network: Network, targets: IntArray, evidence: Evidence):
        super().__init__(network, targets, evidence, network.draw_count)
        bounded = np.array(list(evidence.regions), np.int64)
        self._conditional = GaussianConditional(
            network, evidence.observed, evidence.values[:, None], np.append(targets, bounded)
        )
        self._conditional.check_conflicts("The evidence")
        self._bounded_names = join_names(network.nodes[v] for v in bounded)
        self._truncated = self._truncate(evidence.regions)
        # Intervals can exclude each other only if some of their nodes determine the rest.
        is_singular = self._truncated.basis.shape[2] < len(bounded)
        if not self._truncated.is_feasible.all() or (
            is_singular and self.log_evidence.min() == -np.inf
        ):
            raise ValueError(
                f"The evidence is impossible: no case has {self._bounded_names} within the bounds "
                "given, because the model and the rest of the evidence fix or tie their values, or "
                "because an interval is too narrow or remote for floating-point numbers."
            )

    def _truncate(self, regions: Regions) -> TruncatedNormal:
        if len(regions) > MAX_INTERVALS:
            raise ValueError(
                f"A query can bound at most {MAX_INTERVALS} nodes, not {len(regions)}. Give exact "
                "values for some, or leave them out."
            )
        nodes = np.array(list(regions), np.int64)
        ends = np.reshape([(region.low, region.high) for region in regions.values()], (-1, 2))
        low, high = ends.T[:, None] - self._conditional.get_means(nodes)[0]
        return TruncatedNormal(self._conditional.compute_loadings(nodes), low, high)

    @cached_property
    def _integral(self) -> BoxIntegral:
        return self._truncated.integrate(with_moments=True)

    @cached_property
    def log_evidence(self) -> FloatArray:
        return self._integral.log_mass

    @cached_property
    def integration_error(self) -> float:
        return self._integral.error

    @cached_property
    def mean_draws(self) -> FloatArray:
        mean_noise = self._truncated.basis @ self._integral.mean[:, :, None]
        return self._conditional.propagate_noise(mean_noise.swapaxes(0, 1), self.targets)[:, :, 0].T

    def _split_loadings(self, nodes: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the loadings of `nodes` on the truncated scores, and on the remaining noise."""
        loadings = self._conditional.compute_loadings(nodes)
        coordinates = project_out(self._truncated.basis, loadings)
        loadings[:, :, np.isin(nodes, list(self.evidence.regions))] = 0
        return coordinates, loadings

    @cached_property
    def variance_draws(self) -> FloatArray:
        variances = []
        for batch in self._conditional.split_nodes(self.targets):
            coordinates, loadings = self._split_loadings(batch)
            truncated_part = (coordinates * (self._integral.covariance @ coordinates)).sum(axis=1)
            variances.append(sum_squares(loadings) + truncated_part.clip(0))
            del loadings  # Before the next batch is allocated.
        return np.hstack(variances)

    def compute_within_covariance(self) -> FloatArray:
        conditional, columns = self._conditional, []
        for batch in conditional.split_nodes(self.targets):
            coordinates, noise_covariance = self._split_loadings(batch)
            noise_covariance += self._truncated.basis @ (self._integral.covariance @ coordinates)
            project_out(
                conditional.basis, noise_covariance
            )  # A second pass removes rounding error.
            covariance = conditional.network.propagate_noise(
                noise_covariance.swapaxes(0, 1), np.zeros(())
            )
            columns.append(covariance[conditional.indices[self.targets]].mean(axis=1))
        return np.hstack(columns)

    def compute_log_probabilities(self, regions: Regions) -> FloatArray:
        return self._truncate(regions).integrate(with_moments=False).log_mass - self.log_evidence

    def compute_quantiles(self, probabilities: FloatArray) -> FloatArray:
        scores = np.tile(ndtri(probabilities)[:, None], len(self.targets))
        if self.evidence.regions or self.draw_count > 1:
            for index in np.flatnonzero(self.std).tolist():
                scores[:, index] = [self._solve_quantile(index, p) for p in probabilities.tolist()]
        return self.mean + scores * self.std

    def _solve_quantile(self, index: int, probability: float) -> float:
        """Return a quantile of a target, in standard deviations from its mean."""
        sign, tail = (1, probability) if probability <= 0.5 else (-1, 1 - probability)

        def compute_excess(score: float) -> float:
            """Compare on the probit scale, where the function is nearly linear in `score`."""
            value = self.mean[index] + sign * score * self.std[index]
            region = Region(high=value) if sign > 0 else Region(low=value)
            probit = ndtri_exp(self.compute_log_probability({index: region}))
            return float(np.clip(probit - ndtri(tail), -40, 40))  # It is infinite past a bound.

        bracket = -1 / math.sqrt(tail), 1 / math.sqrt(1 - tail)  # By Cantelli's inequality.
        tolerance = max(self.error / 100, ROUNDING_TOLERANCE)
        return sign * float(brentq(compute_excess, *bracket, xtol=tolerance))

    def sample(self, rng: np.random.Generator, count: int) -> FloatArray:
        conditional = self._conditional
        noise = rng.standard_normal((*conditional.network.sigma.shape, count))
        scores = self._truncated.sample(rng, count, self._bounded_names)
        # Replace the noise along the directions that the evidence bounds or fixes.
        basis = np.concatenate([self._truncated.basis, conditional.basis], axis=2)
        for batch in split_blocks(count, conditional.network.sigma.size, min_size=256):
            project_out(basis, noise[:, :, batch].swapaxes(0, 1), scores[:, :, batch])
        values = conditional.propagate_noise(noise, self.targets)
        for v, column in zip(self.targets.tolist(), values, strict=True):
            if region := self.evidence.regions.get(v):  # Rounding may leave a value just outside.
                np.clip(column, region.low, region.high, out=column)
        return values
