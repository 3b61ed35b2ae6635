"""The score of a table whose nodes are blocks of columns: indicators, transforms and splines.

A node's columns are regressed on those of its parents, and their Gaussian likelihood is its score
(Andrews, Ramsey and Cooper, 2019). For a continuous node that is the true likelihood on its scale.
For a discrete node it approximates the logistic one, and equals it if the node has no parents.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.special import chdtri, digamma

from gbnx.data.blocks import Blocks, concatenate_ranges
from gbnx.scores.block_kernels import (
    RIDGE,
    VECTOR_ROWS,
    BlockTerms,
    compute_size_term,
    score_block_subsets,
)
from gbnx.scores.gaussian import get_standard_penalty, resolve_score_options
from gbnx.scores.gaussian_kernels import compute_log_determinants
from gbnx.scores.local import LocalScore, compute_max_parents
from gbnx.support.types import FloatArray, IntArray


class BlockScore(LocalScore):
    """A penalised log-likelihood, which needs only the moments of the blocks."""

    compiled = True
    max_exact_nodes = 22

    @classmethod
    def from_blocks(cls, blocks: Blocks, name: str | None, arc_penalty: float | None) -> BlockScore:
        """Build the score called `name`, or if that is None, BIC with the default penalty.

        BIC and AIC penalize each coefficient of an arc. The extended BIC gives an arc with many
        coefficients the same false positive rate as an arc with one.
        """
        if name == "bge":
            raise ValueError(
                "BGe is a score for linear Gaussian networks, and this table has categories, "
                "transforms or splines. Use score='bic', or Dataset(data, kinds='gaussian') if "
                "all its columns are numbers."
            )
        moments, size = blocks.moments, len(blocks.width)
        rows, node_widths = moments.rows, blocks.width.diagonal()
        name, arc_penalty = resolve_score_options(name, arc_penalty, rows, size)
        coefficients = blocks.width * node_widths[:, None]
        if name == "ebic":
            penalty = compute_matched_penalties(arc_penalty, int(coefficients.max()))[coefficients]
        else:
            penalty = arc_penalty * coefficients
        if moments.pair_rows is not None:
            penalty *= rows / np.maximum(moments.pair_rows[np.ix_(*[blocks.start] * 2)], 1e-3)
        penalty = penalty * blocks.inflation + blocks.orientation_penalty
        np.fill_diagonal(penalty, 0.0)

        likelihoods, parameters, determinants = _compute_marginal_likelihoods(blocks)
        parameter_penalty = get_standard_penalty("bic" if name == "ebic" else name, rows, size)
        terms = BlockTerms(
            matrix=moments.matrix,
            start=blocks.start,
            width=blocks.width,
            base=likelihoods - parameter_penalty * parameters + rows / 2 * determinants,
            slope=rows / 2,
            offset=np.zeros(size + 1),
            penalty=penalty,
            bias=_compute_bias(
                rows, max(min(len(moments.nodes), rows - 2), int(node_widths.max()))
            ),
            max_width=int(blocks.width.max()),
        )
        limit = compute_max_parents(moments.distinct_rows)
        details = {"score": name, "arc_penalty": arc_penalty}
        return cls(terms, size, rows, max(arc_penalty, 1.0), limit, details)

    @property
    def tie_tolerance(self) -> float:
        """A wider tolerance: if blocks are collinear, only the ridge limits the rounding error."""
        return self.rows * 1e-8

    def _get_submatrix(self, indices: IntArray) -> FloatArray:
        return self.terms.matrix[indices[:, None], indices] + RIDGE * np.eye(len(indices))

    def __call__(self, v: int, parents: IntArray) -> float:
        terms, family, width = self.terms, np.append(parents, v), self.terms.width[v]
        block = self._get_submatrix(concatenate_ranges(terms.start[family], width[family]))
        size_term = compute_size_term(terms, len(parents), len(block) - width[v], width[v])
        if size_term == -math.inf:
            return size_term
        log_determinant = 2 * np.log(np.linalg.cholesky(block).diagonal()[-width[v] :]).sum()
        penalty = terms.penalty[v, parents].sum() - size_term
        return float(terms.base[v] - terms.slope * log_determinant - penalty)

    def add_penalties(
        self, by_count: FloatArray | float = 0.0, by_arc: FloatArray | None = None
    ) -> BlockScore:
        offset, penalty = self.terms.offset.copy(), self.terms.penalty
        offset[1:] -= np.cumsum(np.broadcast_to(by_count, self.size))
        if by_arc is not None:
            penalty = penalty + by_arc
            np.fill_diagonal(penalty, 0.0)
        return replace(self, terms=self.terms._replace(offset=offset, penalty=penalty))

    def allocate_workspace(self, parent_count: int) -> FloatArray:
        columns = min((parent_count + 1) * self.terms.max_width, len(self.terms.bias))
        return np.empty((VECTOR_ROWS + 2 * self.terms.max_width + columns, len(self.terms.matrix)))

    def tabulate_scores(
        self, table: FloatArray, masks: IntArray, max_parents: int
    ) -> Iterator[FloatArray]:
        logs, sizes, widths = np.empty(1 << self.size), np.empty(table.shape[1], np.int64), None
        # Children that use the same columns of every node share the determinants.
        for v, row in enumerate(table):
            if widths is None or (widths != self.terms.width[v]).any():
                widths = self.terms.width[v]
                matrix = self._get_submatrix(concatenate_ranges(self.terms.start, widths))
                schur = np.tile(matrix, (self.size + 1, 1, 1))
                compute_log_determinants(np.append(0, widths.cumsum()), logs, schur)
            score_block_subsets(self.terms, v, logs, sizes, row)
            yield row

    def compute_precision(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self._get_submatrix(self.terms.start)), np.float64)


@lru_cache(maxsize=64)
def compute_matched_penalties(penalty: float, max_df: int) -> FloatArray:
    """Return the penalties for 0 to `max_df` coefficients that match `penalty` for one.

    They have equal chi-squared tail probabilities. The result is cached: do not modify it.
    """
    dfs, representable = np.maximum(np.arange(max_df + 1), 1), min(penalty, 500.0)
    return np.asarray(
        chdtri(dfs, math.erfc(math.sqrt(representable))) / 2 + penalty - representable
    )


@lru_cache(maxsize=16)
def _compute_bias(rows: int, max_columns: int) -> FloatArray:
    """Return the small-sample bias of the log-likelihood of 0 to `max_columns` null columns."""
    previous_counts = np.arange(max_columns)
    half_dfs = np.maximum(rows - 1 - previous_counts, 1) / 2
    excess = rows / 2 * (digamma((rows - 1) / 2) - digamma(half_dfs)) - previous_counts / 2
    return np.append(0.0, excess.cumsum())


def _compute_marginal_likelihoods(blocks: Blocks) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return each node's log-likelihood, parameters and log-determinant with no parents."""
    moments, rows, node_widths = blocks.moments, blocks.moments.rows, blocks.width.diagonal()
    std = moments.std[blocks.start]
    likelihoods = -rows / 2 * np.log(2 * math.pi * (std + (std == 0)) ** 2) - (rows - 1) / 2
    likelihoods += rows * blocks.jacobian
    determinants = np.full(len(node_widths), math.log1p(RIDGE))
    for v in np.flatnonzero(blocks.indicators):
        indices = slice(blocks.start[v], blocks.start[v] + node_widths[v])
        proportions = np.append(moments.mean[indices], 1 - moments.mean[indices].sum()).clip(1e-300)
        likelihoods[v] = rows * proportions @ np.log(proportions)
        determinants[v] = np.linalg.slogdet(
            moments.matrix[indices, indices] + RIDGE * np.eye(node_widths[v])
        )[1]
    return likelihoods, np.where(blocks.indicators, node_widths, 2), determinants
