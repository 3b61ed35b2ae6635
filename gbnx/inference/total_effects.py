"""Total effects: how far setting one node moves the mean of another.

They read the arcs as causes, under the conditions that `gbnx.inference.causal` states.
"""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, overload

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.frames import build_label_index
from gbnx.families.network import Network
from gbnx.families.parameter_draws import Model, Posterior
from gbnx.graphs.attributes import list_reversible_edges
from gbnx.inference.evidence import IN_GRAPH, parse_value
from gbnx.inference.forecasts import lacks_mean
from gbnx.inference.gaussian.directions import check_gaussian_effects
from gbnx.inference.table_values import read_graph_network
from gbnx.support.errors import GbnxWarning, find_indices, join_names
from gbnx.support.types import FloatArray
lazy from gbnx.inference.mixed.effects import compute_mixed_effects

__all__ = ["total_effect", "total_effects"]

type Contrast = tuple[Any, Any] | None


@overload
def total_effect(
    model: Posterior,
    cause: Hashable,
    outcome: Hashable,
    *,
    contrast: Contrast = None,
    as_drawn: bool = False,
) -> pd.Series: ...
@overload
def total_effect(
    model: nx.DiGraph,
    cause: Hashable,
    outcome: Hashable,
    *,
    contrast: Contrast = None,
    as_drawn: bool = False,
) -> float: ...
def total_effect(
    model: Model,
    cause: Hashable,
    outcome: Hashable,
    *,
    contrast: Contrast = None,
    as_drawn: bool = False,
) -> float | pd.Series:
    """Return the change in the mean of `outcome` per unit that `cause` is raised.

    Among Gaussian nodes this is the sum, over directed paths, of the product of the coefficients.
    For a `Posterior` the result is a Series of the effect under each draw, whose quantiles are a
    credible interval.

    Parameters
    ----------
    model, as_drawn
        As in `query`.
    cause, outcome
        Two nodes. The mean of an outcome with two levels is the probability of the second.
    contrast
        Two values or levels of `cause`: return the change from setting the first to setting the
        second. It is needed where the effect is nonlinear, unless `cause` has two levels.

    Examples
    --------
    >>> model = nx.DiGraph()
    >>> arcs = [("x", "m", 2.0), ("m", "y", 3.0), ("x", "y", -1.0)]
    >>> model.add_weighted_edges_from(arcs, weight="coefficient")
    >>> total_effect(model, "x", "y"), total_effect(model, "x", "y", contrast=(10, 12))
    (5.0, 10.0)
    """
    network = Network.from_model(model, slopes_only=True)
    cause_index, outcome_index = find_indices([cause, outcome], network.nodes, IN_GRAPH)
    values = _parse_contrast(contrast, cause, network)
    if network.is_mixed:
        network = Network.from_model(model)
        effects = compute_mixed_effects(
            model, network, cause_index, [outcome_index], values, as_drawn
        )
        if (draws := effects[0]).isna().any():
            raise _make_contrast_error(network, cause, outcome)
    else:
        if not as_drawn:
            check_gaussian_effects(model, cause, [outcome])
        slopes = network.compute_total_effects([cause_index])[outcome_index, :, 0]
        draws = pd.Series(slopes if values is None else slopes * np.diff(values))
    return draws.rename("total_effect") if isinstance(model, Posterior) else float(draws.iloc[0])


def total_effects(
    model: nx.DiGraph,
    *,
    contrasts: Mapping[Hashable, Contrast] | None = None,
    as_drawn: bool = False,
) -> pd.DataFrame:
    """Return every `total_effect`, with a row per cause and a column per outcome.

    `contrasts` has the `contrast` of each cause that needs one. An effect that no one number states
    is NaN. Every open arc changes some effect, so a graph that has one needs ``as_drawn=True``.

    Examples
    --------
    >>> model = nx.DiGraph()
    >>> model.add_weighted_edges_from([("x", "m", 2.0), ("m", "y", 3.0)], weight="coefficient")
    >>> total_effects(model).loc["x"].to_dict()
    {'x': 1.0, 'm': 2.0, 'y': 6.0}
    """
    network = read_graph_network(model, slopes_only=True)
    nodes, contrasts = network.nodes, contrasts or {}
    causes = find_indices(contrasts, nodes, IN_GRAPH)
    values = {v: _parse_contrast(contrasts[nodes[v]], nodes[v], network) for v in causes}
    if network.is_mixed:
        network, indices = Network.from_model(model), range(len(nodes))
        effects = np.vstack(
            [
                compute_mixed_effects(model, network, v, indices, values.get(v), as_drawn)
                for v in indices
            ]
        )
        has_mean = [not lacks_mean(network, node) for node in nodes]
        if len(undefined := np.flatnonzero(np.isnan(effects[:, has_mean]).any(axis=1))):
            warnings.warn(
                f"Some effects of {join_names(nodes[v] for v in undefined)} are nonlinear, and "
                "are left as NaN. Name two values of each: contrasts={cause: (first, second)}.",
                GbnxWarning,
                stacklevel=2,
            )
    else:
        for cause in () if as_drawn else dict(list_reversible_edges(model)):
            check_gaussian_effects(model, cause, nodes)
        effects = network.compute_total_effects(np.arange(len(nodes)))[:, 0].T
        for v, pair in values.items():
            effects[v] *= 1 if pair is None else pair[1] - pair[0]
    return pd.DataFrame(
        effects, build_label_index(nodes, "cause"), build_label_index(nodes, "outcome"), copy=False
    )


def _parse_contrast(contrast: Contrast, cause: Hashable, network: Network) -> FloatArray | None:
    if contrast is None:
        return None
    if not isinstance(contrast, tuple | list | np.ndarray) or len(contrast) != 2:
        raise ValueError(f"A contrast must be two values or levels of {cause!r}, not {contrast!r}.")
    return np.array([parse_value(value, cause, network, "contrast") for value in contrast])


def _make_contrast_error(network: Network, cause: Hashable, outcome: Hashable) -> ValueError:
    if lacks_mean(network, outcome):
        return ValueError(
            f"The levels of {outcome!r} are names, so it has no mean for an effect to move. "
            f"Compare query(model, {outcome!r}, do={{{cause!r}: ...}}).probabilities({outcome!r})."
        )
    if cause in network.discrete:
        return ValueError(
            f"The effect of {cause!r} depends on which levels are compared. Pass "
            f"contrast=(first, second), with two of {join_names(network.levels[cause])}."
        )
    return ValueError(
        f"The effect of {cause!r} on {outcome!r} is nonlinear, so it has no size per "
        "unit. Pass contrast=(first, second), with two of its values."
    )
