"""Forward simulation of the selected equations, to find nonnegative nodes that become negative.

A node that its parents almost determine is far from zero given the observed rows. It can still be
negative, or far too large, given parents that were themselves simulated.
"""

from collections.abc import Hashable

import networkx as nx
import numpy as np

from gbnx.families.registry import create_node_model
from gbnx.model_selection.family_selection import (
    compute_allowed_share,
    estimate_negative_share,
)
from gbnx.model_selection.selection_data import SelectionData
from gbnx.model_selection.trial_equation import TrialEquation
from gbnx.support.types import FloatArray

MAX_NEGATIVE_ROW_SHARE = 0.03
"""If fewer simulated rows can have a negative value, linear equations are left as they are."""

_DRAW_COUNT = 2000


class NetworkSimulator:
    """Draws of the `nonnegative` nodes that are near enough to zero, and of their ancestors.

    `nodes` is empty if too few rows are at risk.
    """

    def __init__(self, data: SelectionData, nonnegative: set[Hashable]) -> None:
        self._nonnegative, self._draws = nonnegative, dict[Hashable, FloatArray]()
        shares = {
            node: share
            for node in nonnegative
            if data.get_kind(node) == "gaussian" and data.G.pred[node]
            if (share := estimate_negative_share(data, node)) > compute_allowed_share(data)
        }
        self.nodes: set[Hashable] = set()
        # Lags would be drawn as if independent, so the rows that follow from them show nothing.
        if sum(shares.values()) > MAX_NEGATIVE_ROW_SHARE and not data.lags:
            self.nodes = set(shares).union(*(nx.ancestors(data.G, node) for node in shares))

    def simulate_implausible_share(self, equation: TrialEquation) -> float:
        """Draw a node, after its parents, and return its share of implausible values.

        That is 0 for a node that is not simulated, or whose family is not to be selected.
        """
        data, node = equation.data, equation.node
        if node not in self.nodes:
            return 0.0
        values = np.sort(data.columns[node][~np.isnan(data.columns[node])])
        # The seed follows from the column's shape, so that neither its index nor its unit matters.
        rng = np.random.default_rng(int(1e4 * np.mean(values - values[0]) / (np.ptp(values) or 1)))
        if len(equation.rows) <= len(equation.edges) + 1:
            self._draws[node] = rng.choice(values, _DRAW_COUNT)
        else:
            model = create_node_model(data.G, node, data.dataset)
            model = model.refit(equation.rows, lenient=True, is_trial=True)
            parent_values = np.reshape([self._draws[p] for p in equation.edges], (-1, _DRAW_COUNT))
            self._draws[node] = model.sample(parent_values, rng)
        is_implausible = (self._draws[node] < 0) | (self._draws[node] > 2 * values[-1])
        return float(is_implausible.mean()) * (node in self._nonnegative)
