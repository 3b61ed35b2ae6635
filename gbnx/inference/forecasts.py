"""The predictive distributions of some targets in the rows of a table."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

import numpy as np

from gbnx.data.levels import are_numbers, get_level_values
from gbnx.families.network import Network
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, IntArray


@dataclass(frozen=True)
class Forecast:
    """The distribution of each target in each row. It is NaN where a row is impossible.

    Attributes
    ----------
    mean, std
        (rows, targets), in the user's units.
    error
        (rows, targets): three standard errors of the mean, in standard deviations.
    quantiles
        (`quantile_levels`, rows, targets).
    probabilities
        (rows, levels) for each target that has levels, by its index among the targets.
    """

    mean: FloatArray
    std: FloatArray
    error: FloatArray
    quantile_levels: FloatArray
    quantiles: FloatArray
    probabilities: dict[int, FloatArray]

    @classmethod
    def allocate(
        cls, network: Network, row_count: int, targets: IntArray, quantile_levels: FloatArray
    ) -> Forecast:
        """Return a forecast that is filled with NaN."""
        arrays = np.full((3 + len(quantile_levels), row_count, len(targets)), np.nan)
        probabilities = {
            i: np.full((row_count, len(network.levels[node])), np.nan)
            for i, v in enumerate(targets.tolist())
            if (node := network.nodes[v]) in network.discrete
        }
        return cls(arrays[0], arrays[1], arrays[2], quantile_levels, arrays[3:], probabilities)

    def get_point_predictions(
        self, network: Network, targets: IntArray, *, in_support: bool = False
    ) -> FloatArray:
        """Return the means, but the mode of a target whose levels are names or have no order.

        With `in_support`, every target with levels gets its mode, and an integer-valued one the
        integer nearest its mean.
        """
        values = self.mean.copy() if network.is_mixed else self.mean
        for column, v in enumerate(targets.tolist() if network.is_mixed else ()):
            support = network.supports[node := network.nodes[v]]
            if not support.levels:
                if in_support and support.is_integer:
                    values[:, column] = values[:, column].round()
            elif in_support or not are_numbers(support.levels) or is_unordered(network, node):
                mode = get_level_values(support.levels)[self.probabilities[column].argmax(axis=1)]
                values[:, column] = np.where(np.isnan(values[:, column]), np.nan, mode)
        return values

    @property
    def max_error(self) -> float:
        """The largest numerical error of any prediction."""
        return float(np.nanmax(self.error, initial=0))


def is_unordered(network: Network, node: Hashable) -> bool:
    """Return whether `node` has more than two levels without an order, and so no quantiles."""
    has_many_levels = node in network.discrete and len(network.levels[node]) > 2
    return has_many_levels and not network.supports[node].is_ordered


def lacks_mean(network: Network, node: Hashable) -> bool:
    """Return whether `node` has more than two levels, which are not numbers."""
    levels = network.levels[node] if node in network.discrete else ()
    return len(levels) > 2 and not are_numbers(levels)


def make_no_quantiles_error(nodes: Iterable[Hashable]) -> ValueError:
    """Return the error for quantiles of nodes whose levels have no order."""
    return ValueError(
        f"The levels of {join_names(nodes)} have no order, and so no quantiles. Ask for their "
        "probabilities instead."
    )
