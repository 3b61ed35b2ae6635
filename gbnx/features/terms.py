"""How one parent enters an equation: as a linear term, a spline, or indicators of its levels."""

import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress, islice
from typing import Any

import networkx as nx
import numpy as np

from gbnx.data.columns import DISCRETE, KINDS
from gbnx.data.levels import Levels, are_numbers, encode_cells, find_level_codes, get_level_values
from gbnx.features.bases import MAX_KNOT_VALUES, estimate_range, select_knots
from gbnx.features.transforms import IDENTITY, TRANSFORMS, LogTransform, Transform
from gbnx.graphs.level_attribute import get_node_levels
from gbnx.support.errors import check_choice
from gbnx.support.splines import build_cardinal_spline
from gbnx.support.types import FloatArray, IntArray

BY_LEVEL = ("slopes_by_level", "sigma_by_level")


@dataclass(frozen=True)
class Term(ABC):
    """The columns that `parent` adds to a design matrix."""

    parent: Hashable

    @property
    @abstractmethod
    def labels(self) -> list[Hashable]:
        """The name of each column."""

    @abstractmethod
    def compute_effect(self, coefficients: FloatArray, values: FloatArray) -> FloatArray:
        """Return the columns at the parent's `values`, times `coefficients`.

        Those are a vector, or have a column per equation, which is then the result's first axis.
        """

    @abstractmethod
    def to_attributes(self) -> dict[str, Any]:
        """Return what `read_term` needs."""

    def build_columns(self, values: FloatArray) -> FloatArray:
        """Return the columns at the parent's `values`, along a new first axis."""
        return self.compute_effect(np.eye(len(self.labels)), values)


@dataclass(frozen=True)
class TransformedTerm(Term):
    """A term in a transformed parent. It is constant beyond any `bounds`, in the user's units."""

    transform: Transform = IDENTITY
    bounds: tuple[float, ...] = field(default=(), kw_only=True)

    def _transform_values(self, values: FloatArray) -> FloatArray:
        self.transform.check_domain(self.parent, values)
        if self.bounds:
            values = np.minimum(np.maximum(values, self.bounds[0]), self.bounds[1])
        return self.transform.forward(values)

    def to_attributes(self) -> dict[str, Any]:
        """Return the transform and any bounds."""
        ends = {"ends": self.bounds} if self.bounds else {}
        return {"scale": self.transform.name, **self.transform.to_attributes(), **ends}


@dataclass(frozen=True)
class LinearTerm(TransformedTerm):
    """One slope on the transformed parent."""

    @property
    def labels(self) -> list[Hashable]:
        """The parent itself, or a label such as "log(x)"."""
        return [
            self.parent if self.transform == IDENTITY else self.transform.format_label(self.parent)
        ]

    def compute_effect(self, coefficients: FloatArray, values: FloatArray) -> FloatArray:
        """Return the slope times the transformed values."""
        return np.multiply.outer(coefficients[0], self._transform_values(values))


@dataclass(frozen=True)
class SplineTerm(TransformedTerm):
    """A natural cubic spline in the transformed parent, which is linear beyond its outer knots.

    Each coefficient is the height at a knot, above that at the first. `knots` are in the user's
    units. Unless it is `is_cubic`, it is linear between knots, since a cubic through each value
    of a column would oscillate between them.
    """

    knots: tuple[float, ...] = ()
    is_cubic: bool = True

    @classmethod
    def from_values(
        cls, parent: Hashable, scale: Transform, values: FloatArray
    ) -> SplineTerm | LinearTerm:
        """Return the spline with knots for `values`, or a linear term if those are only two."""
        if len(knots := select_knots(values)) < 3:
            return LinearTerm(parent, scale)
        is_cubic = len(np.unique(values)) > MAX_KNOT_VALUES
        return cls(parent, scale, tuple(knots.tolist()), is_cubic)

    @cached_property
    def labels(self) -> list[Hashable]:
        """Labels such as "x[at 2.5]", with enough digits to tell the knots apart."""
        digits = next(
            d for d in range(4, 18) if len({f"{k:.{d}g}" for k in self.knots}) == len(self.knots)
        )
        return [f"{self.parent}[at {knot:.{digits}g}]" for knot in self.knots[1:]]

    @cached_property
    def spline(self) -> Any:
        """The columns as a piecewise polynomial of the transformed values."""
        return build_cardinal_spline(
            self.transform.forward(np.array(self.knots)), is_cubic=self.is_cubic
        )

    def compute_effect(self, coefficients: FloatArray, values: FloatArray) -> FloatArray:
        """Evaluate the sum of the splines, which is one spline."""
        curve = self.spline.construct_fast(self.spline.c @ coefficients, self.spline.x)
        effects: FloatArray = curve(self._transform_values(values))
        return np.moveaxis(effects, -1, 0) if coefficients.ndim > 1 else effects

    def to_attributes(self) -> dict[str, Any]:
        """Add the knots."""
        return (
            super().to_attributes()
            | {"knots": self.knots}
            | ({} if self.is_cubic else {"smooth": False})
        )


@dataclass(frozen=True)
class IndicatorTerm(Term):
    """A difference from the reference level for each other level.

    `counts` are the levels' row counts in the fit. The reference is the first observed level. An
    unobserved level gets no column, and has the mean effect of the observed rows.
    """

    levels: Levels
    counts: tuple[int, ...]

    @property
    def reference(self) -> Any:
        """The level with which the others are compared."""
        return next(compress(self.levels, self.counts))

    @cached_property
    def labels(self) -> list[Hashable]:
        """Labels such as "species[Gentoo]"."""
        return [f"{self.parent}[{x}]" for x in islice(compress(self.levels, self.counts), 1, None)]

    @cached_property
    def contrasts(self) -> FloatArray:
        """The columns' values, with a row per level."""
        counts = np.array(self.counts)
        rows = np.where(counts[:, None] > 0, np.eye(len(counts)), counts / counts.sum())
        return rows[:, np.flatnonzero(counts)[1:]]

    def compute_effect(self, coefficients: FloatArray, values: FloatArray) -> FloatArray:
        """Look up each level's effect."""
        codes = encode_levels_checked(self.parent, values, self.levels)
        return (self.contrasts @ coefficients).T.take(codes, axis=-1)

    def to_attributes(self) -> dict[str, Any]:
        """Return the levels and their counts."""
        return {"levels": self.levels, "counts": self.counts}


def encode_levels_checked(node: Hashable, values: FloatArray, levels: Levels) -> IntArray:
    """Return the index of each of `values` in `levels`, or raise an error that names the value."""
    values = np.asarray(values)
    if (get_level_values(levels) == np.arange(len(levels))).all():  # This avoids a search.
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.int64)
        is_in_range = 0 <= codes.min(initial=0) <= codes.max(initial=0) < len(levels)
        if is_in_range and (codes == values).all():
            return codes
    codes = find_level_codes(values, levels)
    if (codes < 0).any():
        encode_cells(node, np.unique(values[codes < 0]).tolist(), levels)  # Raises the error.
    return codes


def get_term_form(G: nx.DiGraph, parent: Hashable, node: Hashable) -> str:
    """Return how `G` asks `parent` to enter: "levels", or the name of a transform."""
    arc, kind = G.pred[node][parent], G.nodes[parent].get("kind", "gaussian")
    if by_level := [name for name in BY_LEVEL if arc.get(name)]:
        if kind not in DISCRETE:
            raise ValueError(
                f"{parent!r} -> {node!r} has {by_level[0]}=True, but {parent!r} is {kind} and has "
                "no levels. Put it on the arc from a discrete parent."
            )
        return "levels"
    if "scale" not in arc:
        if kind == "ordinal" and not arc.get("curved") and are_numbers(get_node_levels(G, parent)):
            return "gaussian"
        return "levels" if kind in DISCRETE and kind != "binary" else KINDS[kind].parent_transform
    check_choice(f"The attribute 'scale' of {parent!r} -> {node!r}", arc["scale"], TRANSFORMS)
    if kind == "categorical":
        raise ValueError(
            f"{parent!r} -> {node!r} has a scale, but the levels of {parent!r} have no order. "
            "Remove the attribute 'scale', or make the column ordinal."
        )
    return str(arc["scale"])


def is_linear_arc(G: nx.DiGraph, parent: Hashable, node: Hashable) -> bool:
    """Return whether `G` asks for one slope in the user's units."""
    return get_term_form(G, parent, node) == "gaussian" and not G.pred[node][parent].get("curved")


def build_term(
    G: nx.DiGraph, parent: Hashable, node: Hashable, column: FloatArray, fitted_values: FloatArray
) -> Term:
    """Return the term that `G` asks for, from the parent's `column` and its `fitted_values`."""
    if (form := get_term_form(G, parent, node)) == "levels":
        levels = get_node_levels(G, parent)
        counts = np.bincount(
            encode_levels_checked(parent, fitted_values, levels), minlength=len(levels)
        )
        return IndicatorTerm(parent, levels, tuple(counts.tolist()))
    transform = TRANSFORMS[form].from_column(column)  # The one that the parent has as a node.
    term: TransformedTerm = LinearTerm(parent, transform)
    if G.pred[node][parent].get("curved"):
        term = SplineTerm.from_values(parent, transform, fitted_values)
    if isinstance(term, SplineTerm) and KINDS[G.nodes[node].get("kind", "gaussian")].link == "log":
        # The exponential of a steep extrapolation would dominate every mean.
        bounds = transform.inverse(estimate_range(transform.forward(fitted_values)))
        return replace(term, bounds=tuple(bounds.tolist()))
    is_unbounded = G.nodes[parent].get("kind") == "sqrt"  # Its draws come arbitrarily near zero.
    if is_unbounded and isinstance(transform, LogTransform) and not transform.shift:
        return replace(term, bounds=(transform.floor, sys.float_info.max))
    return term


def read_term(G: nx.DiGraph, parent: Hashable, node: Hashable, fitted: bool) -> Term:
    """Return the term of an arc. One set by hand, and not `fitted`, follows from the parent."""
    arc = G.pred[node][parent]
    if "term" in arc:
        stored = json.loads(arc["term"])
        if "levels" in stored:
            return IndicatorTerm(parent, tuple(stored["levels"]), tuple(stored["counts"]))
        transform = TRANSFORMS[stored["scale"]].from_attributes(stored)
        knots, bounds = tuple(stored.get("knots", ())), tuple(stored.get("ends", ()))
        if not knots:
            return LinearTerm(parent, transform, bounds=bounds)
        return SplineTerm(parent, transform, knots, stored.get("smooth", True), bounds=bounds)
    if fitted:
        return LinearTerm(parent)
    if arc.get("curved"):
        raise ValueError(f"The graph is not fitted: {parent!r} -> {node!r} has no curve. Call fit.")
    if (form := get_term_form(G, parent, node)) == "levels":
        levels = get_node_levels(G, parent)
        return IndicatorTerm(parent, levels, (1,) * len(levels))
    return LinearTerm(parent, TRANSFORMS[form].from_attributes(G.nodes[parent]))
