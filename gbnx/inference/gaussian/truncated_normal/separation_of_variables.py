"""Genz's separation of variables: a truncated normal as scores, each bounded given the earlier."""

import numpy as np

from gbnx.inference.gaussian.conditioning import project_out
from gbnx.inference.gaussian.truncated_normal.univariate import UnivariateTruncatedNormal
from gbnx.inference.numerics import sum_squares
from gbnx.support.types import FloatArray

DEPENDENCE_TOLERANCE = 1e-11
"""A variable whose residual standard deviation is below this is determined by the earlier ones."""


class SeparatedBox:
    """The box ``low <= noise @ loadings <= high``, as ``low <= factor @ scores <= high``.

    The `loadings` have unit norm, and are orthogonalized in place, always taking the least likely
    interval next. Every array starts with an axis of parameter draws.

    Attributes
    ----------
    basis
        The direction of the noise that each score measures: (draws, noises, scores).
    stages
        For each score, the variable that defines it, and then any that it leaves determined.
    factor, low, high
        A row for each variable, scaled so that the slope on the score of its stage is one.
    """

    @np.errstate(all="ignore")  # An interval may have no probability.
    def __init__(self, loadings: FloatArray, low: FloatArray, high: FloatArray):
        basis, factor = np.zeros(loadings.shape), np.zeros((*low.shape, low.shape[1]))
        center, residual_std, pivots = np.zeros(low.shape), np.ones(low.shape), np.ones(low.shape)
        pending = np.arange(low.shape[1])
        self.stages: list[list[int]] = []
        while len(pending):
            k, ends = len(self.stages), (np.array([low, high]) - center) / residual_std
            intervals = UnivariateTruncatedNormal(*ends[:, :, pending])
            index = intervals.log_mass.sum(axis=0).argmin()
            v, pending = pending[index], np.delete(pending, index)
            basis[:, :, k] = loadings[:, :, v] / residual_std[:, v, None]
            factor[:, :, k] = project_out(basis[:, :, k, None], loadings)[:, 0]
            if len(pending):
                center[:, pending] += (
                    factor[:, pending, k] * intervals.compute_moments()[0][:, [index]]
                )

            residual_std = np.sqrt(sum_squares(loadings))
            is_determined = (residual_std[:, pending] <= DEPENDENCE_TOLERANCE).any(axis=0)
            self.stages.append([v, *pending[is_determined]])
            pivots[:, self.stages[k]] = factor[:, self.stages[k], k]
            pending = pending[~is_determined]
        self.basis = basis[:, :, : len(self.stages)]
        self.factor = factor[:, :, : len(self.stages)] / pivots[:, :, None]
        self.low, self.high = np.sort([low / pivots, high / pivots], axis=0)
        self.leading = [stage[0] for stage in self.stages]
        self._tighten_bounds()

    def _tighten_bounds(self) -> None:
        """Narrow each interval to what the others imply, by interval arithmetic.

        That matters where variables determine others, as only the leading ones guide the sampler.
        """
        low, high, leading = self.low, self.high, self.leading
        for v in 2 * [v for stage in self.stages for v in stage[1:]]:
            weights = np.zeros(low.shape)  # Of a sum of the variables that is exactly zero.
            weights[:, leading, None] = np.linalg.solve(
                self.factor[:, leading].mT, self.factor[:, v, :, None]
            )
            weights[:, v] = -1
            related = np.flatnonzero((np.abs(weights) > DEPENDENCE_TOLERANCE).all(axis=0))
            for u in related:
                others = related[related != u]
                slopes = -weights[:, others] / weights[:, u, None]
                limits = slopes * low[:, others], slopes * high[:, others]
                low[:, u] = np.maximum(low[:, u], np.minimum(*limits).sum(axis=1))
                high[:, u] = np.minimum(high[:, u], np.maximum(*limits).sum(axis=1))

    def get_intervals(self, scores: FloatArray, tilt: FloatArray) -> UnivariateTruncatedNormal:
        """Return the range of the next score less its `tilt`, given the earlier `scores`."""
        rows, center = self.stages[scores.shape[1]], tilt[:, None]
        if scores.shape[1]:  # The first range is the same for all points.
            center = center + self.factor[:, rows, : scores.shape[1]] @ scores
        low, high = self.low[:, rows, None] - center, self.high[:, rows, None] - center
        return UnivariateTruncatedNormal(low.max(axis=1), high.min(axis=1))
