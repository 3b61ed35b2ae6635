"""The scores of a linear Gaussian network: its log-likelihood less a penalty, and BGe."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gbnx.data.correlations import Correlations
from gbnx.data.degeneracy import SINGULARITY_TOLERANCE
from gbnx.data.samples import SampleStack
from gbnx.scores.gaussian_kernels import (
    ScoreTerms,
    compute_dag_score,
    compute_log_determinants,
    compute_node_score,
    score_subsets,
)
from gbnx.scores.local import LocalScore, compute_max_parents
from gbnx.support.compiling import select_implementation
from gbnx.support.types import BoolArray, FloatArray, IntArray

SCORES = ("bic", "aic", "loglik", "ebic", "bge")

_BGE_PRIOR = 0.5  # The diagonal of the prior scale matrix, for one imaginary row and p + 2 df.
_MIN_PAIR_ROWS = 1e-3  # Keeps the penalty finite for a pair that is never observed together.


def get_standard_penalty(name: str, rows: int, columns: int) -> float:
    """Return the penalty per arc of the score called `name`, in units of log-likelihood."""
    bic = math.log(rows) / 2
    return {"bic": bic, "ebic": bic + 2 * math.log(columns), "aic": 1.0}.get(name, 0.0)


def resolve_score_options(
    name: str | None, arc_penalty: float | None, rows: int, columns: int
) -> tuple[str, float]:
    """Return a score's name and validated penalty. With neither, it is the default extended BIC."""
    if arc_penalty is None:
        arc_penalty = (
            get_standard_penalty(name, rows, columns)
            if name
            else get_default_penalty(rows, columns)
        )
    if not 0 <= arc_penalty < math.inf:
        raise ValueError(f"arc_penalty must be finite and not negative, not {arc_penalty!r}.")
    return name or "ebic", float(arc_penalty)


def get_default_penalty(rows: int, columns: int) -> float:
    """Return BIC's penalty per arc plus ``log(columns)``, the code length of one parent."""
    return get_standard_penalty("bic", rows, columns) + math.log(columns)


class GaussianScore(LocalScore):
    """One of `SCORES`, which needs only the moments of a sample."""

    compiled = True
    max_exact_nodes = 24  # The search then takes 2 GB, and each further node would double that.

    @classmethod
    def from_moments(
        cls, moments: Correlations | SampleStack, name: str | None, arc_penalty: float | None
    ) -> GaussianScore:
        """Build the score called `name`, or if that is None, BIC with the default penalty.

        For a stack, the `matrix` and `log_variance` of `terms` have an axis for the samples.
        """
        n, p, matrix = moments.rows, moments.std.shape[-1], moments.matrix
        name, arc_penalty = resolve_score_options(name, arc_penalty, n, p)
        sums_of_squares = (moments.std + (moments.std == 0)) ** 2 * (n - 1)
        penalty, determinant_weight, extra_penalty = arc_penalty, 0.0, np.zeros((1, p))
        if name == "bge":
            shrinkage = np.sqrt(sums_of_squares / (sums_of_squares + _BGE_PRIOR))
            matrix = matrix * (shrinkage[..., :, None] * shrinkage[..., None, :])
            matrix[..., np.arange(p), np.arange(p)] = 1.0
            sums_of_squares += _BGE_PRIOR
            penalty, determinant_weight = penalty + get_standard_penalty("bic", n, p), 0.5
        if moments.pair_rows is not None:
            extra_penalty = penalty * (n / np.maximum(moments.pair_rows, _MIN_PAIR_ROWS) - 1)
        offset, slope = _compute_offsets_and_slopes(name, n, p, arc_penalty)
        return cls(
            ScoreTerms(
                matrix, np.log(sums_of_squares), offset, slope, determinant_weight, extra_penalty
            ),
            size=p,
            rows=2 * slope.item(0),
            penalty=max(penalty, 1.0),
            max_parents=compute_max_parents(int(np.max(moments.distinct_rows))),
            details={"score": name, "arc_penalty": arc_penalty},
        )

    @classmethod
    def from_stack(
        cls, stack: SampleStack, name: str | None, arc_penalty: float | None
    ) -> Iterator[GaussianScore]:
        """Yield each sample's score. The setup is shared, as it can cost more than a search."""
        shared = cls.from_moments(stack, name, arc_penalty)
        matrices, log_variances, *shared_terms = shared.terms
        limits = map(compute_max_parents, stack.distinct_rows.tolist())
        for matrix, log_variance, limit in zip(matrices, log_variances, limits, strict=True):
            terms = ScoreTerms._make((matrix, log_variance, *shared_terms))
            yield cls(terms, shared.size, shared.rows, shared.penalty, limit, shared.details)

    def __call__(self, v: int, parents: IntArray) -> float:
        return float(select_implementation(compute_node_score, self.size)(self.terms, v, parents))

    def score_dag(self, dag: BoolArray) -> float:
        return float(select_implementation(compute_dag_score, self.size)(self.terms, dag))

    def add_penalties(
        self, by_count: FloatArray | float = 0.0, by_arc: FloatArray | None = None
    ) -> GaussianScore:
        offset = self.terms.offset - np.append(0.0, np.full(self.size, by_count).cumsum())
        extra_penalty = self.terms.extra_penalty
        if by_arc is not None:
            extra_penalty = by_arc + extra_penalty
        return replace(self, terms=self.terms._replace(offset=offset, extra_penalty=extra_penalty))

    def allocate_workspace(self, parent_count: int) -> FloatArray:
        return np.empty((3 + parent_count, self.size))

    def tabulate_scores(
        self, table: FloatArray, masks: IntArray, max_parents: int
    ) -> Iterator[FloatArray]:
        logs, schur = np.empty(1 << self.size), np.tile(self.terms.matrix, (self.size + 1, 1, 1))
        compute_log_determinants(np.arange(self.size + 1), logs, schur)
        counts = np.bitwise_count(np.arange(table.shape[1], dtype=np.int32))
        for v, row in enumerate(table):
            score_subsets(self.terms, v, logs, counts, row)
            yield row

    def compute_precision(self) -> FloatArray:
        return np.asarray(
            np.linalg.inv(self.terms.matrix + SINGULARITY_TOLERANCE * np.eye(self.size)), float
        )


@lru_cache(maxsize=16)  # Resamples and folds repeat the same arguments.
def _compute_offsets_and_slopes(
    name: str, n: int, p: int, arc_penalty: float
) -> tuple[FloatArray, FloatArray]:
    """Return the `offset` and `slope` of `ScoreTerms`. They are cached: do not modify them."""
    k = np.arange(p + 1.0)
    if name == "bge":
        gammas = np.array([math.lgamma((n + i + 3) / 2) - math.lgamma((i + 3) / 2) for i in k])
        offset = gammas + (k + 1.5) * math.log(_BGE_PRIOR)
        offset -= (math.log(n + 1) + n * math.log(math.pi)) / 2
        return offset - arc_penalty * k, (n + k + 3) / 2
    # The variance is the unbiased one, and the intercept and variance are parameters too.
    df = np.maximum(n - k - 1, 1)
    offset = n / 2 * np.log(df / (2 * math.pi)) - df / 2
    offset -= 2 * get_standard_penalty("bic" if name == "ebic" else name, n, p)
    return offset - arc_penalty * k, np.full(p + 1, n / 2)
