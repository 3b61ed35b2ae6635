"""The design matrix of an equation: a term per parent, and interactions with levels."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product

import numpy as np

from gbnx.features.terms import IndicatorTerm, Term, encode_levels_checked
from gbnx.support.types import FloatArray, IntArray

MAX_CELLS = 500
"""The most combinations of levels by which one node's slopes, or its noise, may differ."""


@dataclass(frozen=True)
class LevelCombinations:
    """The combinations of the levels of the parents at some indices. The last varies fastest."""

    term_indices: tuple[int, ...] = ()
    terms: tuple[IndicatorTerm, ...] = ()

    @classmethod
    def from_terms(cls, terms: tuple[Term, ...], flags: list[bool]) -> LevelCombinations:
        """Return the cells of the flagged terms."""
        flagged = {j: t for j, t in enumerate(terms) if flags[j] and isinstance(t, IndicatorTerm)}
        return cls(tuple(flagged), tuple(flagged.values()))

    @property
    def count(self) -> int:
        """The number of cells, which is 1 without parents."""
        return math.prod(len(term.levels) for term in self.terms)

    @property
    def labels(self) -> list[str]:
        """Labels such as "sex[f]:site[B]"."""
        factor_labels = (
            [f"{term.parent}[{level}]" for level in term.levels] for term in self.terms
        )
        return [":".join(cell) for cell in product(*factor_labels)]

    def find_cells(self, parent_values: FloatArray) -> IntArray:
        """Return the cell of each row."""
        index = np.zeros(parent_values.shape[1:], np.int64)
        for j, term in zip(self.term_indices, self.terms, strict=True):
            index = index * len(term.levels) + encode_levels_checked(
                term.parent, parent_values[j], term.levels
            )
        return index


@dataclass(frozen=True)
class DesignMatrix:
    """The columns of a regression, except its constant.

    First come each term's. Then come the interactions, which give each of the `cells` its own
    intercept and its own slopes. They are coded as deviations from the simpler equation, lowest
    order first, so a cell with too few rows falls back on that.
    """

    terms: tuple[Term, ...]
    cells: LevelCombinations = LevelCombinations()

    @cached_property
    def spans(self) -> list[slice]:
        """The columns of each term, and last those of the interactions."""
        ends = [0, *accumulate(len(term.labels) for term in self.terms)]
        return [
            *map(slice, ends, ends[1:], strict=False),
            slice(ends[-1], ends[-1] + len(self._interactions)),
        ]

    @property
    def width(self) -> int:
        """The number of columns."""
        return int(self.spans[-1].stop)

    @property
    def labels(self) -> list[Hashable]:
        """The name of each column."""
        interactions = (
            self._contrast_labels[k] + self._slope_labels[s] for k, s in self._interactions
        )
        term_labels = [label for term in self.terms for label in term.labels]
        return term_labels + [":".join(map(str, parts)) for parts in interactions]

    def build_columns(self, parent_values: FloatArray) -> FloatArray:
        """Return the columns at the parents' values, along the first axis."""
        parts = [
            term.build_columns(values)
            for term, values in zip(self.terms, parent_values, strict=True)
        ]
        if self._interactions.size:
            k, s = self._interactions.T
            contrasts = self._contrasts.T[k].take(self.cells.find_cells(parent_values), axis=1)
            parts.append(contrasts * self._build_numeric_columns(parent_values)[s])
        return np.concatenate([np.empty((0, *parent_values.shape[1:])), *parts])

    def compute_predictor(self, coefficients: FloatArray, parent_values: FloatArray) -> FloatArray:
        """Return each equation's value, given `coefficients` of the shape (columns, equations).

        With many draws they have the shape (columns, equations, draws, 1). With one, and no
        `cells`, `parent_values` may be a list of arrays that broadcast against each other.
        """
        if coefficients.ndim > 2:
            design = self.build_columns(parent_values)
            if design.ndim == 3 and design.shape[1] == 1:  # The draws share their rows.
                return np.tensordot(coefficients[..., 0], design[:, 0], (0, 0))
            return np.einsum("ce...,c...->e...", coefficients, design)
        shape = parent_values[0].shape if len(parent_values) else parent_values.shape[1:]
        total = np.zeros((coefficients.shape[1], *shape))
        for term, span, values in zip(self.terms, self.spans, parent_values, strict=False):
            total = total + term.compute_effect(coefficients[span], values)
        if self._interactions.size:
            columns, index = (
                self._build_numeric_columns(parent_values),
                self.cells.find_cells(parent_values),
            )
            for by_cell, column in zip(self.compute_deviations(coefficients), columns, strict=True):
                total += by_cell.take(index, axis=1) * column
        return total

    def compute_deviations(self, coefficients: FloatArray) -> FloatArray:
        """Return what each cell adds to the intercept and then to each slope.

        The shape is (1 + the columns of all terms but `IndicatorTerm`, equations, cells).
        """
        shape = len(self._slope_labels), coefficients.shape[1], self._contrasts.shape[1]
        deviations, (k, s) = np.zeros(shape), self._interactions.T
        deviations[s, :, k] = coefficients[self.spans[-1]]
        return deviations @ self._contrasts.T

    @cached_property
    def _numeric_terms(self) -> dict[int, Term]:
        """The terms whose slopes differ by cell, by index."""
        return {j: term for j, term in enumerate(self.terms) if not isinstance(term, IndicatorTerm)}

    @cached_property
    def _slope_labels(self) -> list[list[Hashable]]:
        return [[], *([label] for term in self._numeric_terms.values() for label in term.labels)]

    def _build_numeric_columns(self, parent_values: FloatArray) -> FloatArray:
        parts = (term.build_columns(parent_values[j]) for j, term in self._numeric_terms.items())
        return np.concatenate([np.ones((1, *parent_values.shape[1:])), *parts])

    @cached_property
    def _contrasts(self) -> FloatArray:
        """The products of the cells' indicators, with a row per cell."""
        table: FloatArray = np.ones((1, 1))
        for term in self.cells.terms:
            table = np.kron(table, np.insert(term.contrasts, 0, 1.0, axis=1)).astype(np.float64)
        return table

    @cached_property
    def _contrast_labels(self) -> list[list[Hashable]]:
        factors = ([[], *([label] for label in term.labels)] for term in self.cells.terms)
        return [[label for part in parts for label in part] for parts in product(*factors)]

    @cached_property
    def _interactions(self) -> IntArray:
        """A row per interaction: its column of `_contrasts`, and of `_build_numeric_columns`."""
        slopes = range(len(self._slope_labels))
        orders = enumerate(map(len, self._contrast_labels))
        interactions = sorted((order + (s > 0), k, s) for k, order in orders for s in slopes)
        return np.array([(k, s) for order, k, s in interactions if order > 1], int).reshape(-1, 2)
