"""Each node's model as a factor of the joint distribution, on node indices and broadcast arrays.

`Factor` serves any family, through its density, CDF and quantile function. Its two subclasses are
exact and faster: a `LevelFactor` can be enumerated, and a `NormalFactor` conditioned in closed
form. Arrays broadcast to (rows, configurations, points).
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, cast

import numpy as np
from scipy.special import ndtr

from gbnx.data.columns import Support
from gbnx.data.levels import get_level_values
from gbnx.families.continuous import NormalFamily
from gbnx.families.discrete import DiscreteFamily
from gbnx.families.family import Family
from gbnx.families.network import Network
from gbnx.features.terms import IndicatorTerm
from gbnx.features.transforms import IDENTITY
from gbnx.support.types import FloatArray

type NodeValues = Mapping[int, FloatArray]

type ProbabilitySplit = tuple[FloatArray | float, FloatArray | float, FloatArray | float]
"""The probabilities of the values below, inside and above a closed interval."""

ONE = np.ones((1, 1, 1))


@dataclass(frozen=True)
class Factor:
    """A node given its `parents`. It is sampled by inverting its CDF at a standard normal score.

    Attributes
    ----------
    support
        That of the node, which it keeps when an intervention makes its `model` a constant.
    linear_parents
        The parents that may remain normal variables: the node is linear in each, on the transform
        on which that parent is normal. Every other parent needs a value.
    modulators
        The discrete parents whose levels change the slopes or the sigma of a normal node.
    """

    has_marginal: ClassVar[bool] = True
    """Whether `model` gives the node's distribution, so that a leaf need not be sampled."""

    model: Family
    parents: tuple[int, ...]
    support: Support
    linear_parents: frozenset[int] = frozenset()
    modulators: frozenset[int] = frozenset()

    @cached_property
    def level_values(self) -> FloatArray:
        """The number that represents each level, if the node has any."""
        return get_level_values(self.support.levels)

    def stack_parents(self, values: NodeValues, shape: tuple[int, ...] = ONE.shape) -> FloatArray:
        """Return the parents' `values` along a new first axis, broadcast to at least `shape`."""
        stacked = np.empty(
            (
                len(self.parents),
                *np.broadcast_shapes(shape, *(values[u].shape for u in self.parents)),
            )
        )
        for j, u in enumerate(self.parents):
            stacked[j] = values[u]
        return stacked

    def _gather_parents(self, values: NodeValues) -> Any:
        """Return a list if the terms do not interact, so that each uses its own, smaller, array."""
        if self.model.predictor.cells.term_indices or not self.parents:
            return self.stack_parents(values)
        return [values[u] for u in self.parents]

    def split_probability(
        self, values: NodeValues, low: FloatArray | float, high: FloatArray | float
    ) -> ProbabilitySplit:
        """Split the distribution at ``[low, high]``, each part accurate in its own tail."""
        model, parent_values = self.model, self.stack_parents(values)
        low, high = np.nextafter(low, -np.inf) * ONE, high * ONE
        below, above = model.cdf(low, parent_values), model.survival(high, parent_values)
        inside = np.where(
            below < above,
            model.cdf(high, parent_values) - below,
            model.survival(low, parent_values) - above,
        )
        return below, inside.clip(0), above

    def invert_cdf(
        self, values: NodeValues, score: FloatArray, split: ProbabilitySplit
    ) -> FloatArray:
        """Return the quantile that has the rank of the normal `score` in the middle of `split`."""
        below, inside, above = split
        lower, upper = below + inside * ndtr(score), above + inside * ndtr(-score)
        parent_values = self.stack_parents(values, lower.shape)
        quantiles = np.empty(parent_values.shape[1:])
        tail = np.broadcast_to(np.minimum(lower, upper).clip(np.finfo(float).tiny), quantiles.shape)
        is_lower = np.broadcast_to(lower < upper, quantiles.shape)
        for mask, invert in (
            (is_lower, self.model.quantile),
            (~is_lower, self.model.inverse_survival),
        ):
            quantiles[mask] = invert(tail[mask], parent_values[:, mask])
        return quantiles


@dataclass(frozen=True)
class LevelFactor(Factor):
    """A node with finitely many levels."""

    model: DiscreteFamily

    def compute_log_probabilities(self, values: NodeValues) -> FloatArray:
        """Return the log probability of each level: (levels, ...)."""
        return self.model.compute_log_probabilities(self._gather_parents(values))


@dataclass(frozen=True)
class NormalFactor(Factor):
    """A node that is normal on the transform of its `model`."""

    model: NormalFamily

    @property
    def is_deterministic(self) -> bool:
        """Whether the node has no noise of its own."""
        return not self.model.sigmas.any()

    def linearize(
        self, values: NodeValues, free_parents: Sequence[int]
    ) -> tuple[FloatArray, dict[int, FloatArray], FloatArray]:
        """Return the offset, slopes and sigma of the regression on `free_parents`.

        Those are on their transforms, and the other parents are at their `values`.
        """
        model, levels = self.model, np.empty((len(self.parents), *ONE.shape))
        point = {u: self._origins[u] if u in free_parents else values[u] for u in self.parents}
        if self.modulators:  # Only they vary here, which keeps the slopes and sigma small arrays.
            levels = self.stack_parents(
                {u: point[u] if u in self.modulators else ONE for u in point}
            )
        cell = model.predictor.cells.find_cells(levels) if free_parents else None
        slopes = {u: self._slopes[u][cell] for u in free_parents}
        return (
            model.compute_location(self._gather_parents(point)),
            slopes,
            model.compute_sigma(levels) * ONE,
        )

    @cached_property
    def _origins(self) -> dict[int, FloatArray]:
        """The value of each linear parent that its transform maps to 0."""
        transforms = zip(
            self.parents, map(self.model.get_linear_transform, self.model.parents), strict=True
        )
        return {u: transform.inverse(0 * ONE) for u, transform in transforms if transform}

    @cached_property
    def _slopes(self) -> dict[int, FloatArray]:
        """The slope on each numeric parent's first column, in each combination of levels."""
        predictor, coefficients = self.model.predictor, self.model.coefficients
        deviations, slopes = predictor.compute_deviations(coefficients)[1:, 0], {}
        for u, term, span in zip(self.parents, predictor.terms, predictor.spans, strict=False):
            if not isinstance(term, IndicatorTerm):
                slopes[u] = coefficients[span.start, 0] + deviations[0]
                deviations = deviations[span.stop - span.start :]
        return slopes


def build_factors(
    network: Network, nodes: Iterable[int], indices: Iterable[int] | None = None
) -> dict[int, Factor]:
    """Return the factors of `nodes`, in a `network` with one draw of its parameters.

    A factor refers to each parent by its entry in `indices`, which is by default its own index.
    """
    index = dict(zip(network.nodes, indices or range(len(network.nodes)), strict=True))
    # The transform on which each node is normal. A node that is censored at zero has none, as its
    # children do not see the normal variable behind it.
    transforms = {
        node: None if model.transform.has_zeros else model.transform
        for node, model in cast(Mapping[Any, NormalFamily], network.families).items()
        if model.is_normal
    }
    factors: dict[int, Factor] = {}
    for v in nodes:
        model: Any = network.get_node_model(v).select_draw(0)
        parents, support = tuple(index[u] for u in model.parents), network.supports[model.node]
        if not model.is_normal:
            factors[v] = (LevelFactor if support.levels else Factor)(model, parents, support)
            continue
        linear_parents = frozenset(
            index[u]
            for u in model.parents
            if (transform := model.get_linear_transform(u))
            and transform == transforms.get(u, IDENTITY)
        )
        modulators = (*model.predictor.cells.term_indices, *model.noise_cells.term_indices)
        factors[v] = NormalFactor(
            model, parents, support, linear_parents, frozenset(parents[j] for j in modulators)
        )
    return factors
