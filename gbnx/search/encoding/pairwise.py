"""For a pair of nodes, the likelihood of each direction, as a linear arc and as a spline.

With nonnormal residuals, a linear relation is nonlinear in the reverse direction. A score that was
offered that spline would reverse the arc, and add false links around it. So an arc gets a spline
only if that also beats the reverse arc, in the likelihood of Hyvärinen and Smith (2013).
"""

import math
from typing import NamedTuple

import numpy as np

from gbnx.regressions.score_tests import TermSelector
from gbnx.scores.block_score import compute_matched_penalties
from gbnx.search.encoding.residuals import EncodedRows, select_rows
from gbnx.search.encoding.settings import EncodingSettings
from gbnx.support.linear_algebra import invert_gram, residualize
from gbnx.support.types import BoolArray, FloatArray


class _ArcFit(NamedTuple):
    """An arc's log-likelihoods, relative to a linear arc with normal residuals."""

    linear: float
    spline: float = -math.inf
    spline_gain: float = -math.inf  # The part of `spline` that does not come from negentropy.


class PairwiseTests:
    """The comparisons of the pairs of nodes of `rows`, cached by conditioning set."""

    def __init__(self, rows: EncodedRows) -> None:
        self.rows, blocks = rows, rows.blocks
        self._cache: dict[tuple[int, int, bytes], list[_ArcFit]] = {}
        # Many more unlinked pairs are tested, so their splines get the extended BIC's penalty.
        unlinked_penalty = math.log(blocks.moments.rows) / 2 + 1.5 * math.log(len(blocks.start))
        dfs = 3 * blocks.width.diagonal()
        self._unlinked_penalties, self._linked_penalties = (
            compute_matched_penalties(penalty, int(dfs.max()))[dfs]
            for penalty in (unlinked_penalty, EncodingSettings.spline_penalty)
        )

    def screen_unlinked_pairs(self, dag: BoolArray, residuals: FloatArray) -> BoolArray:
        """Flag the pairs outside `dag` in which one's spline predicts the other's `residuals`."""
        rows, gains = self.rows, np.zeros(dag.shape)
        for u, row_count in enumerate(rows.is_observed.sum(axis=1).clip(1)):
            explained = np.square(residuals @ rows.splines[u].T).sum(axis=1) / row_count
            gains[u] = np.add.reduceat(explained, rows.blocks.start) * rows.row_weight / 2
        gains -= self._unlinked_penalties
        gains[dag | dag.T | np.eye(len(dag), dtype=np.bool_)] = 0.0
        cutoffs = np.sort(gains, axis=0)[-EncodingSettings.max_spline_candidates :][0]
        return np.asarray((gains > 0) & (gains >= cutoffs))

    def compare_arcs(
        self, dag: BoolArray, curved: BoolArray, pairs: BoolArray, inflation: FloatArray
    ) -> tuple[BoolArray, BoolArray]:
        """Test the `pairs`, given their parents in `dag`, of which some are `curved`.

        Return, in ``[u, v]``, whether u -> v needs a spline, and whether v -> u fits far better.
        """
        rows, is_numeric = self.rows, ~self.rows.blocks.indicators
        needs_spline, is_reversed = np.zeros_like(dag), np.zeros_like(dag)
        # A categorical child makes clusters, which look nonlinear, so it is conditioned on too.
        controls, spline_parents = dag.T | dag & ~is_numeric, (dag & curved).T
        for u, v in np.argwhere(np.triu(pairs | pairs.T)).tolist():
            given = controls[u] | controls[v]
            given[u] = given[v] = False
            splines = given & (spline_parents[u] | spline_parents[v])
            if rows.table.design.is_dependent and rows.is_discrete[[u, v]].any():
                splines = given & is_numeric  # Demeaning hides the saturation of a discrete node.
            if (key := (u, v, given.tobytes() + splines.tobytes())) not in self._cache:
                terms = rows.stack_terms(given, splines)
                self._cache[key] = [self._fit_arc(u, v, terms), self._fit_arc(v, u, terms)]
            is_linked, fits = dag[u, v] or dag[v, u], self._cache[key]
            by_head = self._linked_penalties if is_linked else self._unlinked_penalties
            penalties = by_head[[v, u]] * inflation[u, v]
            best = [max(fit.linear, fit.spline - penalties[i]) for i, fit in enumerate(fits)]
            for i, arc in enumerate([(u, v), (v, u)]):
                is_significant = fits[i].spline_gain > penalties[i]
                needs_spline[arc] = is_significant and fits[i].spline - penalties[i] > best[1 - i]
                if is_linked and rows.has_density[u] and rows.has_density[v]:
                    is_reversed[arc] = best[1 - i] - best[i] > EncodingSettings.orientation_margin
        return needs_spline, is_reversed

    def _fit_arc(self, u: int, v: int, terms: FloatArray) -> _ArcFit:
        """Regress node `u` on the `terms`, and node `v` on those, on `u` and on its spline."""
        rows, is_observed = self.rows, self.rows.is_observed[u] & self.rows.is_observed[v]
        tail, spline, head = rows.get_parent_columns(u), rows.splines[u], rows.get_columns(v)
        column_count = len(terms) + len(tail) + len(spline) + len(head)
        if is_observed.sum() < 3 * column_count or not (len(spline) or rows.has_density[v]):
            return _ArcFit(0.0)
        if rows.is_discrete[v] and len(spline):
            head = head - _compute_saturation(rows, v, np.concatenate([terms, tail]))
        columns = select_rows(np.concatenate([tail, spline, head]), is_observed)
        columns = residualize(columns, select_rows(terms, is_observed))
        tail, columns = columns[:, : len(tail)], columns[:, len(tail) :]
        columns = residualize(columns, tail)
        spline, head = columns[:, : len(spline)], columns[:, len(spline) :]

        tail_gain = rows.evaluate_residuals(u, tail[:, :1]).negentropy
        linear = rows.evaluate_residuals(v, head)
        curved = rows.evaluate_residuals(v, residualize(head, spline)) if spline.size else linear
        gain = (curved.normal - linear.normal) * (1 - column_count / (len(head) * rows.row_weight))
        if gain < EncodingSettings.spline_penalty:
            return _ArcFit(tail_gain + linear.negentropy)
        selector = TermSelector(head, head[:, :0], [spline])
        gain = selector.compute_robust_test(0, 2 * gain, spline.shape[1]).statistic / 2
        return _ArcFit(tail_gain + linear.negentropy, tail_gain + curved.negentropy + gain, gain)


def _compute_saturation(rows: EncodedRows, v: int, predictors: FloatArray) -> FloatArray:
    """Return the centered mean of the discrete node `v` under linear discriminant analysis.

    A bounded mean is nonlinear where the log odds are linear, which needs no spline. This is an
    offset: with a free coefficient, the slightest saturation would absorb a true parabola.
    """
    head, indices = rows.get_columns(v), rows.blocks.get_columns(v)
    codes = rows.table.values[:, indices] @ np.arange(1, len(indices) + 1)
    indicators = 1.0 * np.equal.outer(np.unique(codes[rows.is_observed[v]]), codes)
    counts = indicators.sum(axis=1)
    means = indicators @ predictors.T / counts[:, None]
    within = (predictors @ predictors.T - (means.T * counts) @ means) / predictors.shape[1]
    slopes = means @ invert_gram(within + 1e-3 * np.eye(len(within)))  # Finite under separation.
    log_odds = slopes @ predictors + (np.log(counts) - np.vecdot(slopes, means) / 2)[:, None]
    odds = np.exp(log_odds - log_odds.max(axis=0))
    expected = (head @ indicators.T / counts) @ (odds / odds.sum(axis=0))
    return np.asarray(expected - expected.mean(axis=1, keepdims=True))
