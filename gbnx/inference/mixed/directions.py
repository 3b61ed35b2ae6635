"""Whether an intervention in a mixed network depends on an open direction.

A reversed arc cannot be refitted without the data, so the graph decides: a result stands if
adjusting for each alternative parent set is valid in the graph as drawn.
"""

from collections.abc import Hashable, Mapping, Sequence
from itertools import product

import networkx as nx
import numpy as np

from gbnx.families.network import Network
from gbnx.inference.engine_selection import query_intervention
from gbnx.inference.forecasts import lacks_mean
from gbnx.inference.open_directions import (
    is_valid_adjustment,
    iter_alternative_parents,
    make_direction_error,
)
from gbnx.inference.rows import predict_rows
from gbnx.support.types import FloatArray

ADJUSTMENT_SAMPLE_SIZE = 1000
"""The number of simulated rows behind the alternative answer in an `OpenDirectionError`."""


def check_mixed_directions(
    G: nx.DiGraph,
    do: Mapping[Hashable, FloatArray | None],
    outcomes: Sequence[Hashable],
    observed: Sequence[Hashable] = (),
) -> None:
    """Refuse an intervention whose result for `outcomes` depends on an open direction.

    `do` says what the message states for each cause: the mean at one value, the effect between
    two, or for None the effect per unit.
    """
    targets = [node for node in outcomes if node not in do and node not in observed]
    for arc, parent_sets in iter_alternative_parents(G, list(do), [*targets, *observed]):
        if observed and nx.is_d_separator(G, set(do), set(targets), set(observed)):
            return
        changed = [cause for cause in do if set(parent_sets[cause]) != set(G.pred[cause])]
        for cause, outcome in product(changed, [*targets, *observed]):
            if not is_valid_adjustment(G, cause, outcome, parents := parent_sets[cause]):
                answers = _format_answers(Network.from_model(G), cause, do[cause], outcome, parents)
                raise make_direction_error(arc, *answers)


def _format_answers(
    network: Network,
    cause: Hashable,
    values: FloatArray | None,
    outcome: Hashable,
    parents: list[Hashable],
) -> tuple[str, str, str]:
    """Return a quantity's name, its value as drawn, and its value by adjustment for `parents`."""
    u, v, divisor = network.nodes.index(cause), network.nodes.index(outcome), 1.0
    samples = network.sample_cases(np.random.default_rng(0), ADJUSTMENT_SAMPLE_SIZE)[:, 0].T
    if values is None:  # Use two typical values.
        values = np.quantile(np.unique(samples[:, u]), [0.1, 0.9], method="nearest")
        divisor = np.ptp(values) or 1.0
    # If the outcome is a parent instead, it keeps its marginal distribution.
    covariates = [] if outcome in parents else [cause, *parents]
    is_covariate = [node in covariates for node in network.nodes]
    rows = samples if len(covariates) > 1 else samples[:1]
    is_by_level = lacks_mean(network, outcome)

    def compute_answers(value: float) -> FloatArray:
        rows[:, u] = value
        drawn = query_intervention(network, u, value, v)
        adjusted = predict_rows(network, np.where(is_covariate, rows, np.nan), np.array([v]))
        if is_by_level:
            probabilities = np.nanmean(adjusted.probabilities[0], axis=0)
            return np.array([drawn.compute_level_probabilities(0), probabilities])
        return np.array([drawn.mean, np.nanmean(adjusted.mean, axis=0)])

    is_effect = len(values) == 2
    answers = (
        compute_answers(values[-1]) - (compute_answers(values[0]) if is_effect else 0)
    ) / divisor
    index, quantity = np.abs(answers[0] - answers[1]).argmax(), f"the mean of {outcome!r}"
    if is_by_level:
        quantity = f"the probability that {outcome!r} is {network.levels[outcome][index]!r}"
    name = (
        f"the effect of {cause!r} on {quantity}"
        if is_effect
        else f"{quantity} when {cause!r} is set"
    )
    return name, f"{answers[0, index] + 0.0:.4g}", f"about {answers[1, index] + 0.0:.3g}"
