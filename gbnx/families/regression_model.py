"""The parameters of a regression on the parents' terms: their errors, draws and attributes."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import networkx as nx
import numpy as np
lazy from scipy.special import chdtrc, fdtrc

from gbnx.data.columns import KINDS, Support
from gbnx.data.dataset import Dataset
from gbnx.families.parameter_attributes import (
    Attributes,
    encode_parameters,
    read_optional_parameters,
    read_parameters,
)
from gbnx.features.design_matrix import MAX_CELLS, DesignMatrix, LevelCombinations
from gbnx.features.terms import LinearTerm, Term, build_term, read_term
from gbnx.graphs.attributes import PARENT_SET, clear_fitted_attributes, mark_equation
from gbnx.support.errors import UndeterminedError
from gbnx.support.linear_algebra import invert_gram
from gbnx.support.types import BoolArray, FloatArray, Nodes

MAX_PARAMETERS = 2000
"""The most coefficients of one node. The time to fit them grows with their cube."""

_FIT_DETAILS = {"method": str, "residual_df": float, "penalty": float}


@dataclass(frozen=True, eq=False, kw_only=True)
class RegressionModel:
    """A node whose distribution depends on its parents through one or more linear predictors.

    Attributes
    ----------
    node, parents
        The labels. `predictor` has a term for each parent, in this order.
    intercepts
        One per equation, or an ordinal node's cutpoints.
    coefficients
        Of the shape (columns of the `predictor`, equations). With many draws, both arrays have
        two more axes, (draws, 1).
    dispersion
        One number if the class `has_dispersion`, and otherwise empty.
    std_errors
        Of the `parameters`. NaN marks one that is not estimable, and is 0.
    covariance
        Of the `parameters`. It is not stored on the graph.
    p_values
        For each parent, of the Wald test that all the coefficients of its term are 0.
    separated
        Whether the likelihood has no maximum, so that only a weak prior keeps the slopes finite.
    """

    intercept_name: ClassVar[str] = "intercept"
    auxiliary_name: ClassVar[str] = "dispersion"
    has_dispersion: ClassVar[bool] = False

    node: Hashable = field(kw_only=False)
    parents: Nodes = field(kw_only=False)
    predictor: DesignMatrix
    intercepts: FloatArray
    coefficients: FloatArray
    dispersion: FloatArray = field(default_factory=lambda: np.empty(0))
    std_errors: FloatArray | None = None
    covariance: FloatArray | None = None
    p_values: FloatArray | None = None
    separated: bool = False
    method: str | None = None
    residual_df: float | None = None
    penalty: float | None = None

    @property
    def kind(self) -> str:
        """The node's attribute `kind`."""
        return "gaussian"

    @property
    def support(self) -> Support:
        """The values that the node can take."""
        return KINDS[self.kind].support

    @property
    def link(self) -> str:
        """The scale of the coefficients, such as "identity", "log" or "log odds"."""
        return KINDS[self.kind].link

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of intercepts and of equations."""
        return 1, 1

    def compute_linear_predictor(self, parent_values: FloatArray) -> FloatArray:
        """Return each equation without its intercept, of the shape (equations, ..., rows)."""
        return self.predictor.compute_predictor(self.coefficients, parent_values)

    @property
    def parameters(self) -> FloatArray:
        """The intercepts and then the flattened coefficients, of a single draw."""
        return np.append(self.intercepts, self.coefficients)

    def with_parameters(self, values: FloatArray) -> Self:
        """Return the model with other `parameters`, which may have further axes for draws."""
        intercept_count, equation_count = self.shape
        shape = self.predictor.width, equation_count, *values.shape[1:]
        intercepts, coefficients = values[:intercept_count], values[intercept_count:]
        return replace(self, intercepts=intercepts, coefficients=coefficients.reshape(shape))

    def constrain_parameters(self, values: FloatArray) -> FloatArray:
        """Return valid `parameters` near `values`, along the first axis. Valid ones are kept."""
        return values

    @property
    def auxiliary(self) -> FloatArray:
        """The nonnegative parameters outside the linear predictor: sigmas, a dispersion or none."""
        return self.dispersion

    @property
    def auxiliary_labels(self) -> list[str]:
        """The name of each `auxiliary` parameter."""
        return [self.auxiliary_name] * len(self.auxiliary)

    def with_auxiliary(self, values: FloatArray) -> Self:
        """Return the model with other `auxiliary` parameters, which may have axes for draws."""
        return replace(self, dispersion=values)

    def select_draw(self, index: int) -> Self:
        """Return the model under one of its draws, or itself if it has only one."""
        model = self
        if self.auxiliary.ndim > 1:
            model = self.with_auxiliary(self.auxiliary[..., index, 0])
        if self.coefficients.ndim == 2:
            return model
        intercepts, coefficients = self.intercepts[..., index, 0], self.coefficients[..., index, 0]
        return replace(model, intercepts=intercepts, coefficients=coefficients)

    def remove_parent_effects(self) -> Self:
        """Return the model in which nothing depends on the parents."""
        model = replace(self, coefficients=np.zeros_like(self.coefficients))
        return model.with_auxiliary(np.full_like(self.auxiliary, self.auxiliary.max(initial=0.0)))

    def factor_covariance(self) -> FloatArray:
        """Return a factor of `covariance`, with a column for each estimable parameter."""
        assert self.covariance is not None
        errors = np.sqrt(self.covariance.diagonal().clip(0))
        free = np.flatnonzero(errors)
        correlation = self.covariance[np.ix_(free, free)] / np.outer(errors[free], errors[free])
        variances, axes = np.linalg.eigh(correlation)
        factor = np.zeros((len(errors), len(free)))
        factor[free] = errors[free, None] * (axes * np.sqrt(variances.clip(0))) @ axes.T
        return factor

    def with_covariance(self, covariance: FloatArray) -> Self:
        """Return the model with the standard errors and Wald tests of `covariance`."""
        errors, values = np.sqrt(np.maximum(covariance.diagonal(), 0.0)), self.parameters
        all_indices = np.arange(self.shape[0], len(values)).reshape(self.coefficients.shape)
        p_values, df = np.full(len(self.parents), np.nan), self.residual_df
        for j, span in enumerate(self.predictor.spans[:-1]):
            indices = all_indices[span][errors[all_indices[span]] > 0]
            if count := len(indices):
                precision = invert_gram(covariance[indices[:, None], indices])
                wald = values[indices] @ precision @ values[indices]
                p_values[j] = fdtrc(count, df, wald / count) if df else chdtrc(count, wald)
        errors[(errors == 0) & (values == 0)] = np.nan
        return replace(self, covariance=covariance, std_errors=errors, p_values=p_values)

    @classmethod
    def create_unfitted(cls, G: nx.DiGraph, node: Hashable, table: Dataset) -> Self:
        """Return the unfitted model that `G` specifies, with transforms and knots from `table`."""
        response = table.values[:, table.nodes.index(node)]
        terms, is_intervened = [], table.intervened.get(node, np.False_)
        for parent in G.pred[node]:
            column = table.values[:, table.nodes.index(parent)]
            rows: BoolArray | slice = slice(None)
            if table.has_missing or is_intervened.any():
                rows = ~(np.isnan(response) | np.isnan(column) | is_intervened)
            usable = column[rows]
            if parent in table.design.group_level and G.pred[node][parent].get("curved"):
                assert table.groups is not None  # One value per group, so no knot is one group's.
                usable = usable[np.unique(table.groups[rows], return_index=True)[1]]
            if not len(usable):
                raise UndeterminedError(
                    f"No row can show how {node!r} depends on {parent!r}. Remove the arc."
                )
            terms.append(build_term(G, parent, node, column, usable))
        model = cls._from_terms(G, node, tuple(terms), response)
        if model.coefficients.size > MAX_PARAMETERS:
            raise ValueError(
                f"The equation of {node!r} has {model.coefficients.size:,} coefficients, and the "
                f"limit is {MAX_PARAMETERS:,}. Merge levels, or remove a parent."
            )
        return model

    @classmethod
    def _from_terms(
        cls, G: nx.DiGraph, node: Hashable, terms: tuple[Term, ...], column: FloatArray | None
    ) -> Self:
        """Return the model whose parameters are all 0."""
        predictor = DesignMatrix(terms, build_cells(G, node, terms, "slopes_by_level"))
        model = cls(
            node=node,
            parents=tuple(term.parent for term in terms),
            predictor=predictor,
            intercepts=np.empty(0),
            coefficients=np.empty(0),
            **cls._get_fields(G, node, terms, column),
        )
        return model.with_parameters(np.zeros(model.shape[0] + predictor.width * model.shape[1]))

    @classmethod
    def _get_fields(
        cls, G: nx.DiGraph, node: Hashable, terms: tuple[Term, ...], column: FloatArray | None
    ) -> dict[str, Any]:
        """Return the further fields: before a fit to `column`, or as stored if that is None."""
        count = int(cls.has_dispersion)
        if column is not None:
            return {"dispersion": np.zeros(count)}
        return {"dispersion": cls._read_auxiliary(G, node, count)}

    @classmethod
    def _read_auxiliary(cls, G: nx.DiGraph, node: Hashable, count: int) -> FloatArray:
        name = cls.auxiliary_name
        if ((values := read_parameters(G.nodes[node], name, count, node)) < 0).any():
            raise ValueError(f"{node!r} has {name} {values.min()}, but it cannot be negative.")
        return values

    @property
    def _depends_on_parent_order(self) -> bool:
        """Whether a list on the node depends on the order of the parents."""
        return bool(self.predictor.cells.term_indices)

    def to_attributes(self) -> tuple[Attributes, list[Attributes]]:
        """Return the attributes of the node, and of the edge from each parent."""
        count, name, spans = self.shape[0], self.intercept_name, self.predictor.spans
        attributes: Attributes = {"kind": self.kind, **encode_parameters(name, self.intercepts)}
        edges: list[Attributes] = [{} for _ in self.parents]
        arrays = {"coefficient": self.coefficients}
        if self.std_errors is not None:
            attributes |= encode_parameters(f"{name}_std_error", self.std_errors[:count])
            arrays["std_error"] = self.std_errors[count:].reshape(self.coefficients.shape)
        for key, values in arrays.items():
            for edge, span in zip(edges, spans, strict=False):
                edge |= encode_parameters(key, values[span])
            attributes |= encode_parameters(f"interaction_{key}", values[spans[-1]])
        for j, (edge, term) in enumerate(zip(edges, self.predictor.terms, strict=True)):
            position = {"position": j} if self._depends_on_parent_order else {}
            if position or term != LinearTerm(term.parent):
                edge["term"] = json.dumps(term.to_attributes() | position, ensure_ascii=False)
            if "coefficients" in edge and self.p_values is not None:
                edge |= encode_parameters("wald_p_value", self.p_values[j])
        for key, convert in _FIT_DETAILS.items():
            if (value := getattr(self, key)) is not None:
                attributes[key] = convert(value)
        attributes |= encode_parameters(self.auxiliary_name, self.auxiliary)
        return attributes | ({"separated": True} if self.separated else {}), edges

    def write_to_graph(self, G: nx.DiGraph) -> None:
        """Store the model on `G`, in place of any earlier one."""
        clear_fitted_attributes(G, [self.node])
        node_attributes, edge_attributes = self.to_attributes()
        G.nodes[self.node].update(node_attributes)
        in_edges = G.pred[self.node]
        for parent, attributes in zip(self.parents, edge_attributes, strict=True):
            in_edges[parent].update(attributes)
        mark_equation(G, self.node)

    @classmethod
    def from_graph(cls, G: nx.DiGraph, node: Hashable) -> Self:
        """Return the model of `node`, or raise a ValueError if it lacks a parameter."""
        attributes, edges, name = G.nodes[node], G.pred[node], cls.intercept_name
        parents = sorted(
            edges, key=lambda parent: json.loads(edges[parent].get("term", "{}")).get("position", 0)
        )
        terms = tuple(read_term(G, parent, node, PARENT_SET in attributes) for parent in parents)
        model = cls._from_terms(G, node, terms, None)
        *sizes, interaction_count = (model.coefficients[s].size for s in model.predictor.spans)
        values, errors = [], []

        def read_block(
            source: dict[str, Any], names: tuple[str, str], size: int, *owner: Hashable
        ) -> None:
            values.append(read_parameters(source, names[0], size, *owner))
            errors.append(read_optional_parameters(source, names[1], size))

        read_block(attributes, (name, f"{name}_std_error"), model.shape[0], node)
        for parent, size in zip(parents, sizes, strict=True):
            read_block(edges[parent], ("coefficient", "std_error"), size, parent, node)
        interaction_names = "interaction_coefficient", "interaction_std_error"
        read_block(attributes, interaction_names, interaction_count, node)
        std_errors = np.concatenate(errors)
        return replace(
            model.with_parameters(np.concatenate(values)),
            std_errors=None if np.isnan(std_errors).all() else std_errors,
            p_values=np.array([edges[parent].get("wald_p_value", np.nan) for parent in parents]),
            separated=bool(attributes.get("separated")),
            **{key: attributes.get(key) for key in _FIT_DETAILS},
        )


def build_cells(
    G: nx.DiGraph, node: Hashable, terms: tuple[Term, ...], flag: str
) -> LevelCombinations:
    """Return the combinations of the levels of the parents whose edges have `flag` set."""
    cells = LevelCombinations.from_terms(
        terms, [bool(G.pred[node][term.parent].get(flag)) for term in terms]
    )
    if cells.count > MAX_CELLS:
        raise ValueError(
            f"The parents of {node!r} with {flag} have {cells.count:,} combinations of levels, "
            f"and the limit is {MAX_CELLS}. Remove that attribute from an arc."
        )
    return cells
