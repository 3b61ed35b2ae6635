"""A fitted model as arrays, under one or many draws of its parameters.

A fitted graph is a posterior with a single draw, so every calculation is written once. Values
have the shape (nodes, parameter draws, cases).
"""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol

import networkx as nx
import numpy as np
import pandas as pd

from gbnx.data.columns import DISCRETE, Support, get_support
from gbnx.data.frames import build_label_index
from gbnx.data.levels import Levels, are_numbers, build_named_frame
from gbnx.graphs.arrays import check_digraph, from_matrix, sort_topologically
from gbnx.graphs.attributes import (
    PARENT_SET,
    build_stale_error,
    get_parameter,
    has_mismatched_marks,
)
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.numerics import ROUNDING_TOLERANCE, TOLERANCE, split_blocks
from gbnx.support.types import BoolArray, FloatArray, IntArray, Nodes
lazy from gbnx.families.continuous import NormalFamily
lazy from gbnx.families.discrete import DiscreteFamily
lazy from gbnx.families.family import Family
lazy from gbnx.families.registry import is_linear_gaussian, read_node_model


class HasNetwork(Protocol):
    """A model that holds its own array form, as a `Posterior` does."""

    @property
    def network(self) -> Network: ...


@dataclass(frozen=True)
class Network:
    """Arc ``i`` is ``parent[i] -> child[i]``. Parameters have a column per draw.

    Arcs are sorted by child and then by parent, and `order` lists parents before children. Both
    follow from the positions of the nodes alone, so no result depends on the order in which the
    arcs were added to the graph.

    The parameters are those of the linear Gaussian nodes. A node of another kind has NaN there, and
    its model in `families`. `get_node_model` returns either.
    `kinds` has the kind of each node that is not Gaussian, and `levels` its levels if it has any.
    A node keeps both when it is held constant.
    """

    nodes: Nodes
    order: IntArray
    parent: IntArray
    child: IntArray
    coefficient: FloatArray
    intercept: FloatArray
    sigma: FloatArray
    families: Mapping[Hashable, Family] = field(default_factory=dict)
    kinds: Mapping[Hashable, str] = field(default_factory=dict)
    levels: Mapping[Hashable, Levels] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.families:
            models = self.families.items()
            kinds = {v: model.kind for v, model in models if model.kind != "gaussian"}
            levels = {v: model.levels for v, model in models if isinstance(model, DiscreteFamily)}
            vars(self).update(kinds={**self.kinds, **kinds}, levels={**self.levels, **levels})

    @classmethod
    def from_model(cls, model: nx.DiGraph | HasNetwork, *, slopes_only: bool = False) -> Network:
        """Read a posterior or a graph, or raise an error if it is cyclic, unfitted or stale.

        With `slopes_only`, a graph needs only its coefficients, and the other parameters are 0.
        """
        if isinstance(network := getattr(model, "network", None), Network):
            return network
        check_digraph(model)
        assert isinstance(model, nx.DiGraph)
        index = {node: v for v, node in enumerate(model)}
        in_edges: list[list[tuple[int, Hashable, Any]]] = [[] for _ in index]
        children: list[list[int]] = [[] for _ in index]
        for tail, edges in model.adjacency():
            u = index[tail]
            for head, edge in edges.items():
                children[u].append(v := index[head])
                in_edges[v].append((u, tail, edge))
        if len(order := _sort_by_generation(children, list(map(len, in_edges)))) < len(index):
            sort_topologically(model)  # Raises an error that names the cycle.
        parent, child, coefficient, others = [], [], [], {}
        intercept, sigma = [0.0] * len(index), [0.0] * len(index)
        has_kinds = any("kind" in attributes for attributes in model.nodes.values())
        kinds, levels = {}, {}
        for v, (node, attributes) in enumerate(model.nodes(data=True)):
            if has_kinds and not is_linear_gaussian(model, node):
                others[node], intercept[v], sigma[v] = read_node_model(model, node), np.nan, np.nan
            elif not slopes_only:
                intercept[v] = get_parameter(attributes, "intercept", node)
                sigma[v] = get_parameter(attributes, "sigma", node)
                if sigma[v] < 0:
                    raise ValueError(f"{node!r} has sigma {sigma[v]}, but it cannot be negative.")
            # Version 0.1 marked no equations, and a `kind` on one of its nodes is the user's own.
            if PARENT_SET in attributes or not {"method", "kind"} <= attributes.keys():
                if (kind := attributes.get("kind", "gaussian")) != "gaussian":
                    kinds[node] = kind
                if (kind != "gaussian" or "levels" in attributes) and (
                    values := get_node_levels(model, node)
                ):
                    levels[node] = values
            in_edges[v].sort()  # A graph view can list edges in another order than nodes.
            marks = []
            for u, tail, edge in in_edges[v]:
                parent.append(u)
                child.append(v)
                coefficient.append(
                    np.nan if node in others else get_parameter(edge, "coefficient", tail, node)
                )
                marks.append(edge.get(PARENT_SET))
            if has_mismatched_marks(attributes.get(PARENT_SET), marks):
                raise build_stale_error(model, node)
        return cls(
            tuple(index),
            np.array(order, np.int64),
            np.array(parent, np.int64),
            np.array(child, np.int64),
            np.array(coefficient, np.float64)[:, None],
            np.array(intercept, np.float64)[:, None],
            np.array(sigma, np.float64)[:, None],
            others,
            kinds,
            levels,
        )

    @classmethod
    def from_matrix(cls, nodes: Nodes, dag: BoolArray) -> Network:
        """Return the network of the adjacency matrix `dag`, with every parameter 0."""
        child, parent = np.nonzero(dag.T)
        children: list[list[int]] = [[] for _ in nodes]
        for u, v in zip(parent.tolist(), child.tolist(), strict=True):
            children[u].append(v)
        order = _sort_by_generation(children, np.bincount(child, minlength=len(nodes)).tolist())
        if len(order) < len(nodes):
            sort_topologically(from_matrix(dag, nodes))  # Raises an error that names the cycle.
        coefficient, (intercept, sigma) = np.zeros((len(child), 1)), np.zeros((2, len(nodes), 1))
        return cls(
            nodes, np.array(order), parent.copy(), child.copy(), coefficient, intercept, sigma
        )

    @property
    def is_mixed(self) -> bool:
        """Whether any node is not linear Gaussian."""
        return bool(self.families or self.kinds)

    @cached_property
    def discrete(self) -> frozenset[Hashable]:
        """The binary, categorical and ordinal nodes."""
        return frozenset(node for node, kind in self.kinds.items() if kind in DISCRETE)

    @cached_property
    def supports(self) -> dict[Hashable, Support]:
        """The support of each node, which it keeps when it is held constant."""
        return {v: get_support(self.kinds.get(v), self.levels.get(v, ())) for v in self.nodes}

    def to_frame(
        self, values: FloatArray, nodes: Nodes | None = None, index: pd.Index | None = None
    ) -> pd.DataFrame:
        """Return `values`, which have a column for each of `nodes`, with levels by name."""
        nodes = self.nodes if nodes is None else nodes
        if not self.discrete:
            return pd.DataFrame(values, index, build_label_index(nodes), copy=False)
        frame = build_named_frame(values, nodes, {v: self.levels[v] for v in self.discrete}, index)
        for j, node in enumerate(nodes):
            if self.kinds.get(node) == "ordinal" and not are_numbers(self.levels[node]):
                frame.isetitem(j, frame.iloc[:, j].cat.as_ordered())
        return frame

    def get_node_model(self, v: int) -> Family:
        """Return the model of the node at `v`, whatever its kind, under all draws at once."""
        if (node := self.nodes[v]) in self.families:
            return self.families[node]
        edges = slice(self.edge_offsets[v], self.edge_offsets[v + 1])
        return NormalFamily.from_equation(
            (*(self.nodes[u] for u in self.parent[edges].tolist()), node),
            self.intercept[v, :, None],
            self.coefficient[edges, :, None],
            self.sigma[v, :, None],
        )

    def select_draw(self, draw: int) -> Network:
        """Return the network under one draw of the parameters."""
        return replace(
            self,
            coefficient=self.coefficient[:, draw, None],
            intercept=self.intercept[:, draw, None],
            sigma=self.sigma[:, draw, None],
            families={node: model.select_draw(draw) for node, model in self.families.items()},
        )

    def relabel_nodes(self, nodes: Nodes) -> Network:
        """Return the same network, whose nodes have the labels `nodes`."""
        new_labels = dict(zip(self.nodes, nodes, strict=True))
        others = {
            new_labels[node]: replace(
                model, node=new_labels[node], parents=tuple(map(new_labels.get, model.parents))
            )
            for node, model in self.families.items()
        }
        kinds = {new_labels[node]: kind for node, kind in self.kinds.items()}
        levels = {
            new_labels[node]: values for node, values in self.levels.items() if node in new_labels
        }
        return replace(self, nodes=nodes, families=others, kinds=kinds, levels=levels)

    @property
    def draw_count(self) -> int:
        """The number of draws of the parameters."""
        return self.sigma.shape[1]

    @cached_property
    def is_deterministic(self) -> BoolArray:
        """Which nodes have no noise."""
        return np.asarray((self.sigma == 0).any(axis=1))

    @cached_property
    def edge_offsets(self) -> list[int]:
        """The arcs into node ``v`` are ``edge_offsets[v]:edge_offsets[v + 1]``."""
        return [0, *accumulate(np.bincount(self.child, minlength=len(self.nodes)).tolist())]

    @cached_property
    def parent_sets(self) -> dict[int, tuple[IntArray, FloatArray]]:
        """The parents and coefficients of each node that has some, in causal order."""
        start = self.edge_offsets
        return {
            v: (self.parent[start[v] : start[v + 1]], self.coefficient[start[v] : start[v + 1]])
            for v in self.order.tolist()
            if start[v] < start[v + 1]
        }

    @cached_property
    def reference_std(self) -> FloatArray:
        """The sds if all parents were uncorrelated: a scale that cannot cancel to zero."""
        squares = replace(self, coefficient=self.coefficient**2)
        return np.sqrt(squares.forward_substitute(self.sigma[:, :, None] ** 2)[:, :, 0])

    def build_mask(self, nodes: IntArray | list[int]) -> BoolArray:
        """Return a flag per node, set for `nodes`."""
        flags = np.zeros(len(self.nodes), np.bool_)
        flags[nodes] = True
        return flags

    def fix_nodes(self, nodes: IntArray, values: FloatArray) -> Network:
        """Return the network in which `nodes` are constants."""
        if not len(nodes):
            return self
        edges = ~self.build_mask(nodes)[self.child]
        intercept, sigma = self.intercept.copy(), self.sigma.copy()
        intercept[nodes], sigma[nodes] = values[:, None], 0
        remaining = self.parent[edges], self.child[edges], self.coefficient[edges]
        held_nodes = {self.nodes[v] for v in nodes.tolist()} if self.families else ()
        others = {node: family for node, family in self.families.items() if node not in held_nodes}
        return Network(
            self.nodes, self.order, *remaining, intercept, sigma, others, self.kinds, self.levels
        )

    def select_subnetwork(self, is_kept: BoolArray) -> Network:
        """Return the `is_kept` nodes, with the arcs between them."""
        if is_kept.all():
            return self
        indices = np.cumsum(is_kept) - 1
        edges = is_kept[self.parent] & is_kept[self.child]
        nodes = tuple(self.nodes[v] for v in np.flatnonzero(is_kept).tolist())
        return Network(
            nodes,
            indices[self.order[is_kept[self.order]]],
            indices[self.parent[edges]],
            indices[self.child[edges]],
            self.coefficient[edges],
            self.intercept[is_kept],
            self.sigma[is_kept],
            {node: self.families[node] for node in nodes if node in self.families},
            {node: self.kinds[node] for node in nodes if node in self.kinds} if self.kinds else {},
            self.levels,
        )

    def find_reachable(self, starts: BoolArray, tails: IntArray, heads: IntArray) -> BoolArray:
        """Flag the nodes that are reachable from `starts` by the edges ``tails[i] -> heads[i]``."""
        by_tail = np.argsort(tails, kind="stable")
        offsets = np.searchsorted(tails[by_tail], np.arange(len(starts) + 1)).tolist()
        sorted_heads, is_reached = heads[by_tail].tolist(), starts.tolist()
        queue = np.flatnonzero(starts).tolist()
        for tail in queue:
            for head in sorted_heads[offsets[tail] : offsets[tail + 1]]:
                if not is_reached[head]:
                    is_reached[head] = True
                    queue.append(head)
        return self.build_mask(queue)

    def forward_substitute(self, values: FloatArray) -> FloatArray:
        """Add its parents' terms to each node, in place, turning inputs into values."""
        if values.size == len(values):  # For one case, floats are ten times as fast as arrays.
            start, parent = self.edge_offsets, self.parent.tolist()
            slope, value = self.coefficient.ravel().tolist(), values.ravel().tolist()
            for v in self.order.tolist():
                for edge in range(start[v], start[v + 1]):
                    value[v] += slope[edge] * value[parent[edge]]
            values[:, 0, 0] = value
            return values
        for block in self._split_blocks(values):
            for v, (parents, slopes) in self.parent_sets.items():
                block[v] += np.einsum("pd,pdk->dk", slopes, block[parents])
        return values

    def propagate_noise(self, noise: FloatArray, inputs: FloatArray) -> FloatArray:
        """Turn standardized `noise` into values, in place. `inputs` stand for the intercepts."""
        for block in self._split_blocks(noise):
            block *= self.sigma[:, :, None]
            block += inputs
            self.forward_substitute(block)
        return noise

    def sample_cases(self, rng: np.random.Generator, count: int) -> FloatArray:
        """Return `count` independent cases for each draw of the parameters."""
        if not self.families:
            noise = rng.standard_normal((*self.sigma.shape, count))
            return self.propagate_noise(noise, self.intercept[:, :, None])
        values, index = (
            np.empty((*self.sigma.shape, count)),
            {u: v for v, u in enumerate(self.nodes)},
        )
        models = {v: self.get_node_model(v) for v in self.order.tolist()}
        for block in self._split_blocks(values):
            for v, model in models.items():
                block[v] = model.sample(block[[index[u] for u in model.parents]], rng)
        return values

    def _split_blocks(self, values: FloatArray) -> Iterable[FloatArray]:
        """Yield views of blocks of cases that fit in the processor's cache."""
        blocks = split_blocks(values.shape[2], 4 * self.draw_count, min_size=64)  # With 3 parents.
        return (values[:, :, block] for block in blocks)

    def back_substitute(self, weights: FloatArray) -> FloatArray:
        """Turn weights on the values into weights on the inputs, in place: the transposed solve."""
        for v, (parents, slopes) in reversed(self.parent_sets.items()):
            if weights[v].any():
                weights[parents] += slopes[:, :, None] * weights[v]
        return weights

    def build_impulses(self, nodes: IntArray | list[int]) -> FloatArray:
        """Return a case for each of `nodes`, in which it is one and all others are zero."""
        values = np.zeros((len(self.nodes), self.draw_count, len(nodes)))
        for case, v in enumerate(nodes):
            values[v, :, case] = 1
        return values

    def compute_total_effects(self, causes: IntArray | list[int]) -> FloatArray:
        """Return the total effect of each of `causes` on each node: (nodes, draws, causes)."""
        return self.forward_substitute(self.build_impulses(causes))

    def compute_residuals(self, nodes: IntArray, values: FloatArray) -> FloatArray:
        """Return the residual of each of `nodes` from its regression on its parents."""
        residuals = values[nodes] - self.intercept[nodes, :, None]
        for i, parents, slopes in self.iterate_parent_sets(nodes):
            residuals[i] -= np.einsum("pd,pdk->dk", slopes, values[parents])
        return residuals

    def find_contradictions(self, nodes: IntArray, values: FloatArray) -> BoolArray:
        """Return where each of `nodes`, taken to have no noise, departs from its equation."""
        if not len(nodes):
            return np.zeros((0, *values.shape[1:]), np.bool_)
        magnitude = np.abs(values[nodes])
        for i, parents, slopes in self.iterate_parent_sets(nodes):
            magnitude[i] += np.einsum("pd,pdk->dk", np.abs(slopes), np.abs(values[parents]))
        tolerance = ROUNDING_TOLERANCE * magnitude + TOLERANCE * self.reference_std[nodes, :, None]
        return np.abs(self.compute_residuals(nodes, values)) > tolerance

    def iterate_parent_sets(self, nodes: IntArray) -> Iterable[tuple[int, IntArray, FloatArray]]:
        """Yield the index in `nodes`, parents and coefficients of each one that has parents."""
        for i, v in enumerate(nodes.tolist()):
            if v in self.parent_sets:
                yield i, *self.parent_sets[v]


def _sort_by_generation(children: list[list[int]], parent_counts: list[int]) -> list[int]:
    """Return the nodes by generation and then by position, less any at or below a cycle.

    `parent_counts` counts the parents of each, and is overwritten.
    """
    order, generation = [], [v for v, count in enumerate(parent_counts) if not count]
    while generation:
        order += generation
        ready = []
        for u in generation:
            for v in children[u]:
                parent_counts[v] -= 1
                if not parent_counts[v]:
                    ready.append(v)
        generation = sorted(ready)
    return order
