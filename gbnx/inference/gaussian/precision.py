"""Conditioning many rows at once, through the precision matrix.

`GaussianConditional` factorizes the evidence for each missingness pattern, which in a table is
nearly each row. Here a pattern needs only the block of its missing nodes in a matrix as sparse as
the graph, so thousands are solved in one batch: about 70 times as fast for 46 nodes with a tenth of
the values missing.

A node with sigma 0 has no precision, and one with a tiny sigma makes the block ill-conditioned.
Such results are left as NaN, and `rows.py` passes them to `GaussianConditional`.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from scipy import sparse

from gbnx.families.network import Network
from gbnx.inference.numerics import LOG_SQRT_TWO_PI, sum_squares
from gbnx.inference.patterns import iter_pattern_batches
from gbnx.support.numerics import ROUNDING_TOLERANCE, split_blocks
from gbnx.support.types import FloatArray, IntArray

MAX_DENSE_NODES = 200
"""A larger network gets sparse matrices."""

MAX_VARIANCE_INFLATION = 1e6
"""The largest ratio of a variance to that given all other nodes at which digits are not lost."""


class PrecisionSolver:
    """The precision matrix of `network`, and the regression of each node on all the others."""

    def __init__(self, network: Network):
        self.network, node_count = network, len(network.nodes)
        parent, child, coefficient = network.parent, network.child, network.coefficient[:, 0]
        self._lacks_precision = network.is_deterministic.copy()
        self._lacks_precision[parent[network.is_deterministic[child]]] = True
        make_diagonal: Any = np.diag if node_count <= MAX_DENSE_NODES else sparse.diags_array
        if node_count <= MAX_DENSE_NODES:
            slopes = np.zeros((node_count, node_count))
            slopes[parent, child] = coefficient
        else:
            slopes = sparse.csc_array((coefficient, (parent, child)), (node_count, node_count))

        # ``values @ whitening - offset`` is the standardized noise.
        weight = 1 / np.where(network.is_deterministic, np.inf, network.sigma[:, 0])
        self._whitening = make_diagonal(weight) - slopes @ make_diagonal(weight)
        self._offset = network.intercept[:, 0] * weight
        self._matrix = self._whitening @ self._whitening.T
        diagonal = self._matrix.diagonal()
        self._precision = np.where(diagonal > 0, diagonal, 1)
        self._slopes = (make_diagonal(diagonal) - self._matrix) @ make_diagonal(1 / self._precision)
        self._intercepts = self._whitening @ self._offset / self._precision

    def impute(self, values: FloatArray) -> FloatArray:
        """Return a copy of `values` in which each missing value is its conditional mean."""
        imputed = values.copy()
        for _ in self._impute_in_place(imputed):
            pass
        return imputed

    def predict(self, values: FloatArray, targets: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the mean and variance of each target in each row, given its other cells."""
        means = self._predict_from_blanket(values, targets)
        variances = np.tile(1 / self._precision[targets], (len(values), 1))

        # A missing value matters only if it is in the Markov blanket of a target.
        if len(incomplete := np.flatnonzero(np.isnan(means).any(axis=1))):
            imputed = values[incomplete]
            is_missing = np.isnan(imputed[:, targets])
            for rows, missing, _, inverse in self._impute_in_place(imputed):
                inflation = self._compute_inflation(missing, inverse, targets)
                variances[incomplete[rows]] *= inflation[:, None]
            # Remove the influence of an observed target on the imputed values.
            residuals = imputed[:, targets] - self._predict_from_blanket(imputed, targets)
            residuals *= variances[incomplete] * self._precision[targets]
            residuals[is_missing] = 0
            means[incomplete] = imputed[:, targets] - residuals
        means[:, self._lacks_precision[targets]] = np.nan
        return means, variances

    def compute_log_density(self, values: FloatArray) -> FloatArray:
        """Return the log density of the observed cells of each row."""
        log_densities = self._compute_log_joint(values)
        if len(incomplete := np.flatnonzero(np.isnan(log_densities))):
            imputed, log_volumes = values[incomplete], np.zeros(len(incomplete))
            for rows, missing, block, _ in self._impute_in_place(imputed):
                # This is what the log density gains when the missing values are integrated out.
                precision = self._precision[missing][:, None]
                log_scales = (LOG_SQRT_TWO_PI - np.log(precision) / 2).sum(axis=2)
                log_volumes[rows] = log_scales - np.linalg.slogdet(block)[1][:, None] / 2
                # The rounding error of an imputed value must be far below its standard deviation.
                rounding = np.spacing(imputed[rows[:, :, None], missing[:, None]]) ** 2 * precision
                log_volumes[rows[(rounding > ROUNDING_TOLERANCE).any(axis=2)]] = np.nan
            log_densities[incomplete] = self._compute_log_joint(imputed) + log_volumes
        return log_densities

    def _compute_log_joint(self, values: FloatArray) -> FloatArray:
        """Return the log density of each complete row, and NaN for the others."""
        network, log_densities = self.network, np.empty(len(values))
        constant = (np.log(network.sigma[~network.is_deterministic]) + LOG_SQRT_TWO_PI).sum()
        for rows in split_blocks(len(values), values.shape[1], min_size=256):
            noise = self._whitening.T @ values[rows].T
            noise -= self._offset[:, None]
            log_densities[rows] = -sum_squares(noise) / 2 - constant
        deterministic = np.flatnonzero(network.is_deterministic)
        log_densities[np.isnan(values[:, deterministic]).any(axis=1)] = np.nan
        contradictions = network.find_contradictions(deterministic, values.T[:, None])
        log_densities[contradictions.any(axis=(0, 1))] = -np.inf
        return log_densities

    def _predict_from_blanket(self, values: FloatArray, nodes: IntArray) -> FloatArray:
        """Return the means of `nodes` given all others: NaN if one that matters is missing."""
        slopes, means = self._slopes[:, nodes], np.empty((len(values), len(nodes)))
        blanket = np.flatnonzero(abs(slopes).sum(axis=1))
        slopes = slopes[blanket]
        for rows in split_blocks(len(values), values.shape[1], min_size=256):
            means[rows] = values[rows, blanket] @ slopes + self._intercepts[nodes]
        return means

    def _extract_block(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return a block of the matrix per pattern, as if scaled to a unit diagonal."""
        i, j = np.broadcast_arrays(rows[:, :, None], columns[:, None, :])
        block, scale = self._matrix[i.ravel(), j.ravel()].reshape(i.shape), np.sqrt(self._precision)
        return block / scale[rows][:, :, None] / scale[columns][:, None, :]

    def _impute_in_place(
        self, values: FloatArray
    ) -> Iterator[tuple[IntArray, IntArray, FloatArray, FloatArray]]:
        """Replace missing `values` by their conditional means, one batch of patterns at a time.

        Yield each pattern's rows, its missing nodes, their block of the matrix, and its inverse.
        """
        network, is_missing = self.network, np.isnan(values)
        prior_means = network.forward_substitute(network.intercept[:, :, None].copy()).ravel()
        is_constant = network.is_deterministic & ~network.build_mask(network.child)
        is_unsolved = is_missing[:, self._lacks_precision & ~is_constant].any(axis=1)
        # With most of a large network missing, the block would be far larger than the evidence.
        is_unsolved |= is_missing.sum(axis=1) > max(100, 0.75 * len(network.nodes))
        is_missing[is_unsolved] = False
        np.copyto(values, prior_means, where=is_missing)
        for patterns, rows in iter_pattern_batches(is_missing & ~is_constant):
            if not (missing := np.nonzero(patterns)[1].reshape(len(patterns), -1)).size:
                continue
            # The ridge is of the size of rounding; it only keeps a singular block from raising.
            block = self._extract_block(missing, missing) + 1e-15 * np.eye(missing.shape[1])
            inverse = np.linalg.inv(block)
            inverse[(np.abs(inverse.diagonal(0, 1, 2)) > MAX_VARIANCE_INFLATION).any(axis=1)] = (
                np.nan
            )

            # The log density is quadratic, so one Newton step from any values finds its maximum.
            nodes, cells = np.unique(missing), (rows[:, :, None], missing[:, None, :])
            fitted = (values[rows.ravel()] @ self._slopes[:, nodes]).reshape(*rows.shape, -1)
            fitted = np.take_along_axis(fitted, np.searchsorted(nodes, cells[1]), axis=2)
            residuals = fitted + self._intercepts[cells[1]] - values[cells]
            scale = np.sqrt(self._precision[cells[1]])
            values[cells] += (residuals * scale) @ inverse / scale
            yield rows, missing, block, inverse

    def _compute_inflation(
        self, missing: IntArray, inverse: FloatArray, targets: IntArray
    ) -> FloatArray:
        """Return the factor by which each pattern raises each target's variance given the rest."""
        cross_block = self._extract_block(missing, targets[None])
        diagonal = inverse.diagonal(0, 1, 2)
        schur_complement = 1 - np.einsum("pkt,pkt->pt", cross_block, inverse @ cross_block)
        min_complement = diagonal.max(axis=1, initial=1, keepdims=True) / MAX_VARIANCE_INFLATION
        inflation = np.ones((len(missing), len(self._precision)))
        inflation[:, targets] = 1 / np.where(
            schur_complement > min_complement, schur_complement, np.nan
        )
        np.put_along_axis(inflation, missing, diagonal, axis=1)
        return inflation[:, targets]
