"""Counterfactuals in a mixed network, as predictions in a twin network.

Each descendant of an intervened node gets a twin that shares its noise. The noise is the node's
rank in its conditional distribution: the twin is ``quantile(cdf(value | parents) | new parents)``.
A value with a probability of its own only confines the rank to an interval, where it is uniform.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbnx.data.levels import find_level_codes
from gbnx.families.network import Network
from gbnx.inference.forecasts import Forecast, is_unordered
from gbnx.inference.gaussian.conditioning import find_descendants
from gbnx.inference.mixed.factors import (
    ONE,
    Factor,
    LevelFactor,
    NodeValues,
    NormalFactor,
    ProbabilitySplit,
    build_factors,
)
from gbnx.inference.mixed.particles import select_level
from gbnx.inference.mixed.settings import COUNTERFACTUAL_SETTINGS
from gbnx.inference.mixed.tables import MissingnessGraph
from gbnx.support.errors import join_names
from gbnx.support.progress import progress_bar
from gbnx.support.types import FloatArray, IntArray


@dataclass(frozen=True, kw_only=True)
class Twin[F: Factor](Factor):
    """The copy of the node `original`, with its `factual` and its `counterfactual` factor."""

    has_marginal = False

    original: int
    factual: F
    counterfactual: F

    def invert_cdf(
        self, values: NodeValues, score: FloatArray, split: ProbabilitySplit
    ) -> FloatArray:
        """Return the counterfactual quantile at a rank that gives the original's value."""
        ranks = self.factual.split_probability(values, values[self.original], values[self.original])
        return self.counterfactual.invert_cdf(values, score, ranks)


@dataclass(frozen=True, kw_only=True)
class NormalTwin(NormalFactor, Twin[NormalFactor]):
    """The closed form for a normal node, which keeps its standardized residual."""

    is_deterministic = True

    def linearize(
        self, values: NodeValues, free_parents: Sequence[int]
    ) -> tuple[FloatArray, dict[int, FloatArray], FloatArray]:
        """Return the counterfactual regression, plus the rescaled residual of the factual one."""
        (old_offset, old_slopes, old_sigma), (new_offset, new_slopes, new_sigma) = (
            factor.linearize(values, [u for u in free_parents if u in factor.parents])
            for factor in (self.factual, self.counterfactual)
        )
        ratio = np.where(old_sigma > 0, new_sigma / old_sigma, 1)
        old_slopes[self.original] = -ONE
        if self.original not in free_parents:
            old_offset = old_offset - self.model.transform.forward(values[self.original])
        slopes = {u: new_slopes.get(u, 0) - ratio * old_slopes.get(u, 0) for u in free_parents}
        return new_offset - ratio * old_offset, slopes, 0 * ONE


@dataclass(frozen=True, kw_only=True)
class LevelTwin(LevelFactor, Twin[LevelFactor]):
    """The closed form for a node with ordered levels."""

    def compute_log_probabilities(self, values: NodeValues) -> FloatArray:
        """Return the fraction of the original level's ranks that each level now has, in logs."""
        probabilities = np.exp(self.factual.compute_log_probabilities(values))
        codes = find_level_codes(values[self.original], self.support.levels)
        width = select_level(probabilities, codes)
        start = select_level(probabilities.cumsum(axis=0), codes) - width
        new_cdf = np.exp(self.counterfactual.compute_log_probabilities(values)).cumsum(axis=0)[:-1]
        fractions = np.clip((new_cdf - start) / np.maximum(width, np.finfo(float).tiny), 0, 1)
        return np.log(np.diff(fractions, axis=0, prepend=0, append=1))


def _build_twin(original: int, factual: Factor, counterfactual: Factor) -> Factor:
    twin_types: dict[type, Any] = {Factor: Twin, NormalFactor: NormalTwin, LevelFactor: LevelTwin}
    linear_parents = factual.linear_parents | counterfactual.linear_parents
    return twin_types[type(factual)](
        factual.model,
        tuple(dict.fromkeys((original, *factual.parents, *counterfactual.parents))),
        factual.support,
        linear_parents | {original} if factual.model.is_normal else linear_parents,
        factual.modulators | counterfactual.modulators,
        original=original,
        factual=factual,
        counterfactual=counterfactual,
    )


def compute_mixed_counterfactuals(
    network: Network, values: FloatArray, intervened: IntArray, do_values: FloatArray
) -> tuple[FloatArray, float]:
    """Return the point prediction of each node in each row's twin, and the largest error."""
    nodes, is_affected = np.arange(len(network.nodes)), find_descendants(network, intervened)
    descendants = [v for v in network.order.tolist() if is_affected[v] and v not in intervened]
    names = [network.nodes[v] for v in descendants]
    if unordered := [node for node in names if is_unordered(network, node)]:
        raise ValueError(
            f"The change reaches {join_names(unordered)}, whose levels have no order "
            "(categorical), so the model does not say which level a case would have moved to. Use "
            "query with do=, or take a subgraph without that node and its descendants."
        )
    twins = (nodes + len(nodes) * is_affected).tolist()
    factors = build_factors(network, network.order.tolist())
    for v, counterfactual in build_factors(network, descendants, twins).items():
        factors[twins[v]] = _build_twin(v, factors[v], counterfactual)
    values = np.hstack([values, np.full(values.shape, np.nan)])
    values[:, len(nodes) + intervened] = do_values
    forecast = Forecast.allocate(network, len(values), nodes, np.zeros(0))
    graph = MissingnessGraph(factors, values, np.isnan(values), COUNTERFACTUAL_SETTINGS)
    with progress_bar("Predicting", len(nodes)) as advance:
        for v, twin in enumerate(twins):
            graph.predict_target(forecast, v, twin, np.flatnonzero(graph.is_missing[twin]))
            advance(1)
    predictions = forecast.get_point_predictions(network, nodes)
    return np.where(graph.is_missing[twins].T, predictions, values[:, twins]), forecast.max_error
