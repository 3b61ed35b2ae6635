"""Total effects in a mixed network."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gbnx.data.levels import get_level_values
from gbnx.families.joint_lags import build_joint_network
from gbnx.families.network import Network
from gbnx.families.parameter_draws import Model
from gbnx.features.transforms import IDENTITY
from gbnx.inference.engine_selection import query_intervention
from gbnx.inference.forecasts import lacks_mean
from gbnx.inference.gaussian.conditioning import find_descendants
from gbnx.inference.mixed.directions import check_mixed_directions
from gbnx.inference.mixed.engine import thin_draws
from gbnx.inference.open_directions import get_graph
from gbnx.support.types import BoolArray, FloatArray


def compute_mixed_effects(
    model: Model,
    network: Network,
    cause: int,
    outcomes: Sequence[int],
    contrast: FloatArray | None,
    as_drawn: bool,
) -> pd.DataFrame:
    """Return the effects of `cause`, with a row per parameter draw and a column per outcome.

    They are between the two values of a `contrast`, or else per unit. One that no single number
    states is NaN. `network` is the array form of `model`.
    """
    G, nodes, values = get_graph(model), network.nodes, contrast
    network = build_joint_network(model, network, [nodes[cause]])
    if contrast is None and len(levels := network.supports[nodes[cause]].levels) == 2:
        values = get_level_values(levels)
    is_affected = find_descendants(network, [cause])
    is_undefined = _find_nonlinear_outcomes(network, is_affected) & (values is None)
    for v in outcomes:
        if not (as_drawn or is_undefined[v]):
            check_mixed_directions(G, {nodes[cause]: values}, [nodes[v]])

    # The sum over paths is NaN just where a path passes through a node of another family.
    on_paths = np.where(is_affected[network.parent, None], network.coefficient, 0)
    draws = thin_draws(network.draw_count)
    slopes = replace(network, coefficient=on_paths).compute_total_effects([cause])[:, draws, 0]
    first, second = (1.0, 2.0) if values is None else values
    effects = slopes[outcomes] * (second - first)
    for i, v in enumerate(outcomes):
        if np.isnan(effects[i, 0]) and not (is_undefined[v] or lacks_mean(network, nodes[v])):
            low, high = (
                query_intervention(network, cause, x, v).mean_draws for x in (first, second)
            )
            effects[i] = (high - low)[:, 0]
    return pd.DataFrame(effects.T / (second - first if contrast is None else 1), draws)


def _find_nonlinear_outcomes(network: Network, is_affected: BoolArray) -> BoolArray:
    """Return the nodes that a path from the cause reaches by a step that is not linear."""
    arcs = is_affected[network.parent]
    nonlinear = [
        v
        for u, v in zip(network.parent[arcs].tolist(), network.child[arcs].tolist(), strict=True)
        if not _is_linear_in(network.families.get(network.nodes[v]), network.nodes[u])
    ]
    return find_descendants(network, nonlinear)


def _is_linear_in(family: Any, parent: Hashable) -> bool:
    """Return whether a mean is linear in `parent`, in the user's units. None is linear Gaussian."""
    return family is None or (
        family.is_normal and family.transform == family.get_linear_transform(parent) == IDENTITY
    )
