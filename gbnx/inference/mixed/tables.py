"""Prediction and densities for the rows of an array, in which NaN is a missing value.

A missing value depends only on the observed values around the missing values that it is connected
to: if there are no others, on its Markov blanket. Rows with the same such neighborhood are solved
in one batch.
"""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from gbnx.families.network import Network
from gbnx.inference.forecasts import Forecast
from gbnx.inference.gaussian.conditioning import find_descendants
from gbnx.inference.mixed.elimination import EliminationPlan
from gbnx.inference.mixed.factors import Factor, build_factors
from gbnx.inference.mixed.mixtures import Mixture, integrate_rows
from gbnx.inference.mixed.particles import Particles
from gbnx.inference.mixed.settings import TABLE_SETTINGS, IntegrationSettings
from gbnx.inference.patterns import iter_patterns
from gbnx.inference.table_values import find_outside_support
from gbnx.support.errors import GbnxWarning
from gbnx.support.progress import progress_bar
from gbnx.support.types import BoolArray, FloatArray, IntArray


class MissingnessGraph:
    """Finds the factors that are connected to a node through the missing `values` of each row.

    Attributes
    ----------
    is_missing, has_evidence
        (nodes, rows): where a node is missing, and where it or one of its descendants is observed.
    """

    def __init__(
        self,
        factors: Mapping[int, Factor],
        values: FloatArray,
        is_missing: BoolArray,
        settings: IntegrationSettings = TABLE_SETTINGS,
    ):
        self._factors, self._values, self._settings = factors, values, settings
        self.is_missing = np.ascontiguousarray(is_missing.T)
        self.has_evidence = ~self.is_missing
        self._children: list[list[int]] = [[] for _ in self.is_missing]
        for v in reversed(list(factors)):
            for u in factors[v].parents:
                self._children[u].append(v)
                self.has_evidence[u] |= self.has_evidence[v]

    def predict_target(self, forecast: Forecast, column: int, target: int, rows: IntArray) -> None:
        """Write the distribution of `target` in some `rows` into one `column` of `forecast`."""
        for batch, mixture in self.integrate_neighborhoods(target, rows, [target]):
            forecast.mean[batch, column] = mixture.means[0]
            forecast.std[batch, column] = np.sqrt(mixture.variances[0])
            forecast.error[batch, column] = mixture.error
            if column in forecast.probabilities:
                forecast.probabilities[column][batch] = mixture.compute_level_probabilities(target)
            if len(levels := forecast.quantile_levels):
                forecast.quantiles[:, batch, column] = mixture.compute_quantiles(target, levels)

    def integrate_neighborhoods(
        self, start: int, rows: IntArray, targets: list[int]
    ) -> Iterator[tuple[IntArray, Mixture]]:
        """Yield some of the `rows` and the mixture around `start`, as `integrate_rows` does."""
        is_used, is_connected = self._find_neighborhoods(start, rows)
        nodes = np.flatnonzero(is_used.any(axis=1))
        for _, group in iter_patterns(np.vstack([is_used[nodes], is_connected[nodes]]).T):
            factors = {v: factor for v, factor in self._factors.items() if is_used[v, group[0]]}
            involved = {u for v, factor in factors.items() for u in (v, *factor.parents)}
            observed = [u for u in sorted(involved) if not is_connected[u, group[0]]]
            values = self._values[np.ix_(rows[group], observed)]
            for batch, mixture in integrate_rows(
                factors, observed, values, targets, {}, self._settings
            ):
                yield rows[group[batch]], mixture

    def _find_neighborhoods(self, start: int, rows: IntArray) -> tuple[BoolArray, BoolArray]:
        """Return the factors and the missing nodes that are connected to `start`: (nodes, rows).

        `start` is treated as missing. The search runs in all rows at once.
        """
        is_missing, has_evidence = self.is_missing[:, rows], self.has_evidence[:, rows]
        is_used, is_connected = np.zeros((2, *is_missing.shape), np.bool_)
        is_connected[start], queue = True, {start}
        while queue:
            v = queue.pop()
            for w in (v, *self._children[v]):
                if (is_new := is_connected[v] & ~is_used[w] & (has_evidence[w] | (w == v))).any():
                    is_used[w] |= is_new
                    members = np.array([w, *self._factors[w].parents])
                    is_reached = is_new & is_missing[members] & ~is_connected[members]
                    is_connected[members] |= is_reached
                    queue.update(members[is_reached.any(axis=1)].tolist())
        return is_used, is_connected


def predict_mixed(
    network: Network,
    values: FloatArray,
    targets: IntArray,
    predictors: str,
    quantile_levels: FloatArray,
) -> Forecast:
    """Predict each target from "all" other values, from its "parents", or only where "missing".

    A value outside its node's support counts as missing.
    """
    forecast = Forecast.allocate(network, len(values), targets, quantile_levels)
    factors = build_factors(network, network.order.tolist())
    is_missing = np.isnan(values) | find_outside_support(network, values)
    graph = MissingnessGraph(factors, values, is_missing)
    with progress_bar("Predicting", len(targets)) as advance:
        for column, v in enumerate(targets.tolist()):
            if predictors == "parents":
                graph = MissingnessGraph(
                    factors, values, is_missing | find_descendants(network, [v])
                )
            rows = np.flatnonzero(is_missing[:, v] | (predictors != "missing"))
            graph.predict_target(forecast, column, v, rows)
            advance(1)
    _warn_if_inaccurate(np.fmax.reduce(forecast.error, axis=1, initial=0))
    return forecast


def compute_mixed_log_densities(
    network: Network, values: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the log density of the observed values of each row, and its numerical error."""
    factors = build_factors(network, network.order.tolist())
    is_outside = find_outside_support(network, values)
    graph = MissingnessGraph(factors, values, np.isnan(values) | is_outside)
    log_densities, squared_errors, log_masses, errors = np.zeros((4, len(values)))
    log_densities[is_outside.any(axis=1)] = -np.inf
    is_pending = graph.is_missing & graph.has_evidence
    with progress_bar("Integrating", len(factors)) as advance:
        for v, factor in factors.items():
            members = [v, *factor.parents]
            complete = np.flatnonzero(~graph.is_missing[members].any(axis=0))
            observed = {u: values[complete, u, None, None] for u in members}
            plan = EliminationPlan({v: factor}, members, [], {}, TABLE_SETTINGS)
            log_densities[complete] += Particles(plan, observed, np.empty(0)).log_weights.ravel()

            rows = np.flatnonzero(is_pending[v])
            for batch, mixture in graph.integrate_neighborhoods(v, rows, []):
                is_pending[np.ix_(list(mixture.plan.factors), batch)] = False
                log_masses[batch], errors[batch] = mixture.log_mass, np.nan_to_num(mixture.error)
            log_densities[rows] += log_masses[rows]
            squared_errors[rows] += errors[rows] ** 2
            advance(1)
    _warn_if_inaccurate(np.sqrt(squared_errors))
    return log_densities, np.sqrt(squared_errors)


def _warn_if_inaccurate(errors: FloatArray) -> None:
    if count := np.count_nonzero(errors > TABLE_SETTINGS.warning_error):
        warnings.warn(
            f"In {count:,} of {len(errors):,} rows the missing values are so hard to sample that "
            f"the answer is accurate only to {errors.max():.2g} standard deviations.",
            GbnxWarning,
            stacklevel=2,
        )
