"""The imputation step: a draw of each missing cell from a network, given the rest of its row.

This is the only code that draws missing cells in order to estimate something. `data_augmentation`
alternates it with the estimation of the network.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
lazy from scipy.special import ndtr

from gbnx.data.dataset import Dataset
from gbnx.data.levels import get_level_values
from gbnx.families.family import Family
from gbnx.features.terms import LinearTerm
from gbnx.support.errors import join_names
from gbnx.support.types import FloatArray, IntArray

METROPOLIS_STEPS = 3
"""For each numeric cell in a cycle. The first proposal is independent, and the others local."""

NONLINEAR_CYCLES = 2
"""The cycles in a sweep if a child has a spline or a product, which can give a cell two modes."""

TARGET_ACCEPTANCE = 0.4
"""The step size of the local proposal adapts to reach this acceptance rate."""

type LogLikelihood = Callable[[FloatArray], FloatArray]


class Imputer:
    """The state of `chain_count` Gibbs samplers over the missing cells of `table`.

    A missing cell with no observed descendant says nothing of any parameter, so its density is left
    out of the likelihood. Under groups or time it stays, since their effects need every row.

    Parameters
    ----------
    models
        In topological order. An incomplete column needs one if it is a parent in any of them. The
        models that `sweep` takes have the same nodes, and may have an intercept for each row.

    Attributes
    ----------
    rows
        The indices of the incomplete rows.
    cells
        Those rows, of the shape (columns, chains, rows). They start with random observed values.
    in_likelihood
        By column and row of the table, whether the cell's density is a factor of the likelihood.
    """

    def __init__(
        self,
        table: Dataset,
        models: Sequence[Family],
        rng: np.random.Generator,
        *,
        chain_count: int = 1,
    ) -> None:
        self.table, self.rng, self.chain_count = table, rng, chain_count
        self.column_index = {node: j for j, node in enumerate(table.nodes)}
        self.weights = np.ones(len(table)) if table.weights is None else table.weights
        self.is_missing = np.isnan(table.values.T)
        self.in_likelihood = ~self.is_missing | table.design.is_dependent
        for model in reversed(models):
            *parents, column = self.get_columns(model)
            was_set = table.intervened.get(model.node, np.False_)
            if (is_unknown := self.in_likelihood[column] & self.is_missing[column] & was_set).any():
                raise ValueError(
                    f"{model.node!r} is missing in rows where it was set from outside: "
                    f"{join_names(table.index[is_unknown].tolist(), max_count=5)}. Fill in what it "
                    "was set to, drop those rows, or pass missing='drop'."
                )
            self.in_likelihood[column] &= ~was_set
            self.in_likelihood[parents] |= self.in_likelihood[column]
        self.rows = np.flatnonzero(self.is_missing.any(axis=0))
        self.cells = table.values[self.rows].T[:, None].repeat(chain_count, axis=1)
        for column in np.flatnonzero(self.is_missing.any(axis=1)).tolist():
            indices = np.flatnonzero(self.is_missing[column, self.rows])
            observed = np.sort(table.values[~self.is_missing[column], column])
            self.cells[column][:, indices] = rng.choice(observed, (chain_count, len(indices)))
        self._row_splits = {model.node: self._split_rows(model) for model in models}
        self._step_sizes = dict.fromkeys(table.nodes, 0.5)

    def get_columns(self, model: Family) -> list[int]:
        """Return the column indices of the parents and then the node."""
        return [self.column_index[node] for node in (*model.parents, model.node)]

    def get_row_indices(self, model: Family) -> tuple[IntArray, IntArray]:
        """Return the rows that enter the likelihood of `model`: the complete, and the imputed.

        The first are indices into the table, and the second into `rows`.
        """
        return self._row_splits[model.node]

    def _split_rows(self, model: Family) -> tuple[IntArray, IntArray]:
        columns = self.get_columns(model)
        is_used, is_imputed = self.in_likelihood[columns[-1]], self.is_missing[columns].any(axis=0)
        complete = np.flatnonzero(is_used & ~is_imputed)
        return complete, np.flatnonzero((is_used & is_imputed)[self.rows])

    def has_imputed_rows(self, model: Family) -> bool:
        """Return whether the likelihood of `model` depends on the imputations."""
        return len(self.get_row_indices(model)[1]) > 0

    def stack_chains(self, model: Family) -> tuple[Dataset, FloatArray]:
        """Return the complete rows of `model`, then every chain's imputed rows, and weights."""
        columns, (complete, indices) = self.get_columns(model), self.get_row_indices(model)
        observed = self.table.values.T[columns].take(complete, axis=1)
        imputed = self.cells[columns].take(indices, axis=2).reshape(len(columns), -1)
        values = np.hstack([observed, imputed]).T
        shares = np.tile(self.weights[self.rows[indices]] / self.chain_count, self.chain_count)
        nodes = (*model.parents, model.node)
        rows = Dataset.from_values(nodes, values, pd.RangeIndex(len(values)), False)
        return rows, np.append(self.weights[complete], shares)

    def build_table(self, cells: FloatArray | None = None) -> Dataset:
        """Return the table as the first chain completes it, now or with its earlier `cells`."""
        values = np.array(self.table.values, order="F")
        values[self.rows] = (self.cells if cells is None else cells)[:, 0].T
        return self.table.replace(values=values, has_missing=False)

    def sweep(self, models: Sequence[Family]) -> None:
        """Update each missing cell, but those of group-level columns, given the rest of its row."""
        for model in models:
            columns = self.get_columns(model)
            indices = np.flatnonzero(self.is_missing[columns[-1], self.rows])
            if len(indices) and model.node not in self.table.design.group_level:
                children = list_children(model, models)
                self.cells[columns[-1]][:, indices] = self.draw_values(
                    self._select_rows(model, indices),
                    self.cells[columns].take(indices, axis=2),
                    self._build_likelihood(columns[-1], indices, children),
                    is_conjugate=_is_conjugate(model, children),
                    is_linear=all(_is_linear(child, model) for child in children),
                )

    def draw_values(
        self,
        model: Family,
        cells: FloatArray,
        log_likelihood: LogLikelihood | None,
        *,
        is_conjugate: bool = False,
        is_linear: bool = True,
    ) -> FloatArray:
        """Return a node's next values, given `cells` of its parents and then its present values.

        `log_likelihood` is that of its children. If `is_conjugate`, the node is normal on its
        transform, in which that function is quadratic. If `is_linear`, the node has one slope in
        each child's equation.
        """
        if log_likelihood is None or is_deterministic(model):
            return model.sample(cells[:-1], self.rng)
        if model.support.levels:
            return self._draw_level(model, cells[:-1], log_likelihood)
        if is_conjugate:
            return self._draw_normal(model, cells[:-1], log_likelihood)
        cycle_count = 1 if is_linear else NONLINEAR_CYCLES
        return self._run_metropolis(model, cells[-1], cells[:-1], log_likelihood, cycle_count)

    def _select_rows(self, model: Family, indices: IntArray) -> Family:
        if model.intercepts.ndim == 1:
            return model
        return replace(model, intercepts=model.intercepts[:, None, self.rows[indices]])

    def _build_likelihood(
        self, column: int, indices: IntArray, children: Sequence[Family]
    ) -> LogLikelihood | None:
        """Return any log density of `children`, as a function of some cells of `column`."""
        factors: list[tuple[LogLikelihood, IntArray | slice, FloatArray | float]] = []
        for child in children:
            columns = self.get_columns(child)
            if len(subset := np.flatnonzero(self.in_likelihood[columns[-1], self.rows[indices]])):
                cells = self.cells[columns].take(indices[subset], axis=2)
                child = self._select_rows(child, indices[subset])
                factor = child.build_parent_likelihood(columns.index(column), cells[-1], cells[:-1])
                share: FloatArray | float = 1.0
                if child.node in self.table.design.group_level:  # It counts once for each group.
                    groups = np.asarray(self.table.groups)
                    share = 1 / np.bincount(groups)[groups[self.rows[indices[subset]]]]
                selection = subset if len(subset) < len(indices) else slice(None)
                factors.append((factor, selection, share))

        def compute_log_likelihood(values: FloatArray) -> FloatArray:
            total = np.zeros(values.shape)
            for factor, subset, share in factors:
                total[:, subset] += share * factor(values[:, subset])
            return total

        return compute_log_likelihood if factors else None

    def _draw_level(
        self, model: Any, parent_values: FloatArray, log_likelihood: LogLikelihood
    ) -> FloatArray:
        """Draw from the exact conditional distribution, by the Gumbel-max method."""
        levels, shape = get_level_values(model.levels), parent_values.shape[1:]
        logits = self.rng.gumbel(size=(len(levels), *shape))
        logits += model.compute_log_probabilities(parent_values)
        logits += [log_likelihood(np.full(shape, level)) for level in levels]
        return levels[logits.argmax(axis=0)]

    def _draw_normal(
        self, model: Any, parent_values: FloatArray, log_likelihood: LogLikelihood
    ) -> FloatArray:
        """Draw from the exact conditional distribution. Three points determine a quadratic."""
        location, sigma = model.compute_location(parent_values), model.compute_sigma(parent_values)
        low, middle, high = (
            log_likelihood(model.transform.inverse(location + step * sigma)) for step in (-1, 0, 1)
        )
        precision = 1 + np.maximum(2 * middle - low - high, 0.0)
        noise = self.rng.standard_normal(location.shape) * np.sqrt(precision)
        z_scores = ((high - low) / 2 + noise) / precision
        return np.asarray(model.transform.inverse(location + sigma * z_scores))

    def _run_metropolis(
        self,
        model: Any,
        values: FloatArray,
        parent_values: FloatArray,
        log_likelihood: LogLikelihood,
        cycle_count: int,
    ) -> FloatArray:
        """Make Crank-Nicolson steps on the quantile residuals (Cotter and others, 2013).

        They leave the distribution given the parents invariant, for any family, so the children's
        likelihood alone decides acceptance. A step size of 1 is an independent draw, which can
        reach any value. A smaller one still moves where the children leave little variance.
        """
        residuals = model.compute_quantile_residuals(values, parent_values, self.rng)
        if model.is_normal:
            location = model.compute_location(parent_values)
            sigma = model.compute_sigma(parent_values)
        current = log_likelihood(values)
        for is_local in np.tile(np.arange(METROPOLIS_STEPS) > 0, cycle_count):
            step = self._step_sizes[model.node] if is_local else 1.0
            noise = self.rng.standard_normal(values.shape)
            proposal = residuals * (1 - step**2) ** 0.5 + step * noise
            if model.is_normal:
                candidates = model.transform.inverse(location + sigma * proposal)
            else:
                candidates = model.quantile(ndtr(proposal), parent_values)
            proposed = log_likelihood(candidates)
            is_accepted = proposed + self.rng.exponential(size=values.shape) > current
            residuals = np.where(is_accepted, proposal, residuals)
            values = np.where(is_accepted, candidates, values)
            current = np.where(is_accepted, proposed, current)
            if is_local:
                growth = np.exp(2 * (is_accepted.mean() - TARGET_ACCEPTANCE))
                self._step_sizes[model.node] = min(step * growth, 1.0)
        return values


def _is_conjugate(model: Any, children: Sequence[Any]) -> bool:
    """Return whether the node and its `children` are normal, uncensored and linear in it."""
    return all(m.is_normal and not m.transform.has_zeros for m in (model, *children)) and all(
        child.get_linear_transform(model.node) == model.transform for child in children
    )


def _is_linear(child: Family, parent: Family) -> bool:
    """Return whether `child` has a linear term in `parent`, and no interactions."""
    predictor = child.predictor
    term = predictor.terms[child.parents.index(parent.node)]
    return isinstance(term, LinearTerm) and predictor.spans[-1].start == predictor.width


def is_deterministic(model: Family) -> bool:
    """Return whether the node is an exact function of its parents, and so has no density."""
    return model.is_normal and not model.auxiliary.all()


def list_children(model: Family, models: Sequence[Family]) -> list[Family]:
    """Return those of `models` whose density depends on the node of `model`."""
    return [m for m in models if model.node in m.parents and not is_deterministic(m)]
