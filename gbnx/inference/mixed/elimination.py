"""Deciding, from the graph alone, how each unobserved node is integrated out.

A normal node remains a normal variable, handled in closed form, as long as its children are linear
in it. It is *instantiated* to a number when a spline, another transform or a child of another
family needs one. A node of any other family is instantiated if it has a child. Each instantiated
node is a dimension of a numerical integral. Nodes with levels are enumerated, as far as their
combinations are few enough, and otherwise sampled.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from gbnx.inference.evidence import Region, Regions
from gbnx.inference.mixed.factors import Factor, LevelFactor, NormalFactor
from gbnx.inference.mixed.settings import IntegrationSettings

MAX_ENUMERATED_VALUES = 16_000_000
"""The number of floats that an exact enumeration may hold."""


class EliminationPlan:
    """The steps that lead from the `observed` nodes to the distribution of the `targets`.

    Parameters
    ----------
    factors
        The relevant ones, in topological order. A parent without one must be `observed`.
    observed
        The nodes with an exact value. The factor of such a node is a likelihood.
    regions
        Evidence of intervals, and of sets of levels.

    Attributes
    ----------
    normal
        Maps each node that is a normal variable at some step to the index of its noise term.
    instantiated, sampled
        Map the instantiated nodes, and the sampled nodes with levels, to their noise dimensions.
    configurations
        The value of each enumerated node in each combination of levels: (1, configurations, 1).
    last_use
        The index of the last step that needs each node.
    """

    def __init__(
        self,
        factors: Mapping[int, Factor],
        observed: Collection[int],
        targets: Sequence[int],
        regions: Regions,
        settings: IntegrationSettings,
    ):
        self.targets, self.regions, self.settings = targets, regions, settings
        # A barren node, with no target or evidence at or below it, integrates to one.
        queried, has_children = {*targets, *observed, *regions}, set[int]()
        for v in reversed(list(factors)):
            if v in queried or v in has_children:
                has_children.update(factors[v].parents)
        self.factors = {v: factors[v] for v in factors if v in queried or v in has_children}
        self._order_steps(observed, has_children)
        self._select_enumerated(has_children.difference(observed))
        self.dimensions = len(self.instantiated) + len(self.sampled)
        self.last_use = {
            u: i for i, (_, v) in enumerate(self.steps) for u in (v, *factors[v].parents)
        } | dict.fromkeys(targets, len(self.steps))

    def _order_steps(self, observed: Collection[int], has_children: set[int]) -> None:
        """Instantiate each node as late as possible, so that earlier evidence guides its value."""
        self.steps: list[tuple[Literal["add", "instantiate", "truncate"], int]] = []
        self.instantiated: dict[int, int] = {}
        self.normal: dict[int, int] = {}
        free: set[int] = set()  # The normal nodes that have no value yet.

        def instantiate_nodes(nodes: Iterable[int]) -> None:
            for u in sorted(nodes, key=lambda u: (u not in self.regions, u)):
                self.steps.append(("instantiate", u))
                self.instantiated[u] = len(self.instantiated)
                free.remove(u)

        def add_node(v: int, factor: Factor) -> None:
            self.steps.append(("add", v))
            if v in observed or isinstance(factor, LevelFactor):
                return
            if not isinstance(factor, NormalFactor):
                has_marginal = factor.has_marginal and v not in self.regions
                if v in has_children or (v in self.targets and not has_marginal):
                    self.instantiated[v] = len(self.instantiated)
            elif not (factor.is_deterministic and free.isdisjoint(factor.parents)):
                free.add(v)
                self.normal[v] = len(self.normal)

        pending = dict(self.factors)
        while pending:
            # Each node whose parents are all added, with those among them that still need a value.
            blocking = {
                v: free.intersection(factor.parents) - factor.linear_parents
                for v, factor in pending.items()
                if pending.keys().isdisjoint(factor.parents)
            }
            if all(blocking.values()):
                instantiate_nodes(next(iter(blocking.values())))
            for v in [v for v, parents in blocking.items() if not parents]:
                add_node(v, pending.pop(v))
        bounded = [v for v in self.regions if v in free]
        # The last interval only adds a weight, unless it changes the distribution of a target.
        last_bounded = [bounded.pop()] if bounded and free.isdisjoint(self.targets) else []
        instantiate_nodes(bounded)
        self.steps += [("truncate", v) for v in last_bounded]

    def _select_enumerated(self, hidden_parents: set[int]) -> None:
        """Enumerate or sample each of the `hidden_parents` that has levels."""
        levels = {
            v: factor.level_values[self.regions.get(v, Region()).contains(factor.level_values)]
            for v, factor in self.factors.items()
            if v in hidden_parents and isinstance(factor, LevelFactor)
        }
        self.modulators = {u for factor in self.factors.values() for u in factor.modulators}
        # Quadrature has one dimension, and the quantile function of a family may have jumps.
        has_family_node = not self.instantiated.keys() <= self.normal.keys()
        is_sampling = len(self.instantiated) > 1 or has_family_node
        limits, count = self.settings.max_configurations, math.prod(map(len, levels.values()))
        loadings_size = 0 if self.modulators.isdisjoint(levels) else len(self.normal) ** 2
        fits = (
            count <= limits[2 if is_sampling else len(self.instantiated)]
            and count * (len(self.factors) + loadings_size) <= MAX_ENUMERATED_VALUES
        )
        enumerated, self.configuration_count = {}, 1
        self.sampled: dict[int, int] = {}
        for v, values in levels.items():
            # If some are sampled anyway, enumerate only those that would enlarge the loadings.
            is_cheap = v in self.modulators and self.configuration_count * len(values) <= limits[2]
            if fits or is_cheap or len(values) == 1:
                enumerated[v] = values
                self.configuration_count *= len(values)
            else:
                self.sampled[v] = len(self.instantiated) + len(self.sampled)
        self.is_sampling = is_sampling or bool(self.sampled)
        grids = zip(enumerated, np.meshgrid(*enumerated.values(), indexing="ij"), strict=True)
        self.configurations = {v: grid.reshape(1, -1, 1) for v, grid in grids}

    def estimate_size(self, point_count: int) -> int:
        """Return about how many floats a row takes, with `point_count` in each configuration."""
        loadings_size = len(self.normal) ** 2 * bool(self.modulators)
        if self.modulators & self.sampled.keys():
            loadings_size *= point_count
        return self.configuration_count * (point_count * (len(self.factors) + 2) + loadings_size)
