"""Draws of a whole network's parameters, under the labels of its graph."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gbnx.data.frames import build_label_index
from gbnx.families.network import Network
from gbnx.graphs.attributes import PARENT_SET
from gbnx.support.types import FloatArray
lazy from gbnx.families.family import Family


class Posterior:
    """Draws of a whole network's parameters, made by `posterior`.

    Pass it to `query` or `total_effect` in place of the model, and their answers carry the
    uncertainty of the parameters.

    Parameters
    ----------
    model
        The fitted graph, with the posterior means as its parameters. It is kept as the attribute
        `model`. If that is relabelled in place, the draws follow their nodes.
    intercept, sigma
        A row per draw and a column per node, in the order of ``model.nodes``.
    coefficient
        A row per draw and a column per arc, in the order of ``model.in_edges``.
    others
        The models of the nodes that are not linear and Gaussian, each with all its draws.
    """

    def __init__(
        self,
        model: nx.DiGraph,
        intercept: ArrayLike,
        sigma: ArrayLike,
        coefficient: ArrayLike,
        others: Mapping[Hashable, Family] | None = None,
    ) -> None:
        self.model = model
        self._marks = dict(model.nodes(data=PARENT_SET))
        index = {node: v for v, node in enumerate(model)}
        self._edges = [(index[tail], index[head]) for tail, head in model.in_edges]
        self._edge_order = np.lexsort(np.reshape(self._edges, (-1, 2)).T)
        means = Network.from_model(model, slopes_only=True)
        self._network = replace(
            means,
            families={**means.families, **(others or {})},
            coefficient=np.asarray(coefficient, np.float64).T[self._edge_order],
            intercept=np.asarray(intercept, np.float64).T,
            sigma=np.asarray(sigma, np.float64).T,
        )

    @property
    def network(self) -> Network:
        """The array form, under the labels that the nodes of `model` have now."""
        marks, nodes = dict(self.model.nodes(data=PARENT_SET)), self._network.nodes
        if marks != self._marks:  # A relabeled node keeps its mark.
            nodes_by_mark = {mark: node for node, mark in marks.items() if mark is not None}
            nodes = tuple(nodes_by_mark.get(mark, node) for node, mark in self._marks.items())
        edges = {(nodes[u], nodes[v]) for u, v in self._edges}
        if len(nodes) != len(marks) or set(nodes) != marks.keys() or edges != set(self.model.edges):
            raise ValueError(
                "The model of this Posterior has gained or lost nodes or arcs since its parameters "
                "were drawn. Refit it with posterior(model, data)."
            )
        return self._network.relabel_nodes(nodes)

    @property
    def intercept(self) -> pd.DataFrame:
        """A row per draw, and a column labelled by each node."""
        return _build_frame(self._get_scalar_draws("intercept"), self.network.nodes)

    @property
    def sigma(self) -> pd.DataFrame:
        """A row per draw, and a column labelled by each node."""
        return _build_frame(self._get_scalar_draws("sigma"), self.network.nodes)

    @property
    def coefficient(self) -> pd.DataFrame:
        """A row per draw, and a column labelled by each arc: ``coefficient["x", "y"]``.

        Here and above, a column is NaN if it stands for several numbers. `summary` has them all.
        """
        nodes, network = self.network.nodes, self._network
        draws = network.coefficient[np.argsort(self._edge_order)]
        for row, (u, v) in zip(draws, self._edges, strict=True):
            model = network.families.get(network.nodes[v])
            if model is not None:
                span = model.predictor.spans[model.parents.index(network.nodes[u])]
                values = model.coefficients[span]
                row[:] = values.ravel() if values.shape[:2] == (1, 1) else np.nan
        return _build_frame(draws, [(nodes[u], nodes[v]) for u, v in self._edges])

    def _get_scalar_draws(self, name: str) -> FloatArray:
        """Return the draws of a parameter, for each node that has just one."""
        draws: FloatArray = getattr(self._network, name).copy()
        for node, model in self._network.families.items():
            if len(values := getattr(model, f"{name}s", ())) == 1:
                draws[self._network.nodes.index(node)] = np.ravel(values)
        return draws

    def __len__(self) -> int:
        return self._network.draw_count

    def __repr__(self) -> str:
        nodes, edges = len(self._marks), len(self._edges)
        return f"<Posterior: {len(self):,} draws of a network with {nodes} nodes and {edges} arcs>"


def _build_frame(draws: FloatArray, names: Iterable[Hashable]) -> pd.DataFrame:
    return pd.DataFrame(draws.T, columns=build_label_index(names), copy=True)


type Model = nx.DiGraph | Posterior
