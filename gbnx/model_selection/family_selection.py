"""Selecting the identity, log or square-root transform of a nonnegative column.

One penalized likelihood ranks the transforms. As in a Box-Cox analysis, its winner is used only if
the linear model fails its diagnostics: a skewed histogram alone may be skewed noise about a
straight line, which a logarithm would make nonlinear.
"""

from collections.abc import Hashable, Mapping
from itertools import compress

import numpy as np
lazy from scipy.special import log_ndtr, ndtr

from gbnx.data.columns import CONTINUOUS, DISCRETE
from gbnx.data.preprocessing import standardize_rows
from gbnx.model_selection.selection_data import MIN_ROWS_PER_CELL, SelectionData
from gbnx.model_selection.trial_equation import TrialEquation
from gbnx.support.linear_algebra import (
    add_constant,
    center_columns,
    compute_group_means,
    residualize,
)
from gbnx.support.types import FloatArray

MAX_IMPLAUSIBLE_SHARE = 0.002
"""The share of values below 0, or above twice the maximum, that a family may predict."""

MAX_EXPECTED_BY_CHANCE = 5
"""So many such rows are always allowed, since seeing none then has a probability of 0.007."""

IMPLAUSIBLE_ROW_PENALTY = 100.0
"""The deviance that is charged for each further row that is predicted to be implausible."""

MAX_UNOBSERVED_NEGATIVES = 20
"""A column that may be a change or a score is nonnegative if more negative rows are expected."""


def select_family(equation: TrialEquation, simulated_shares: Mapping[str, float] = {}) -> str:
    """Return the kind of a nonnegative node that has the lowest penalized deviance.

    The penalty counts a transform as a parameter, and charges for implausible values.
    `simulated_shares` holds, by kind, the shares of those that were drawn from the whole network.
    Without them, a transform wins only if the linear model fails its diagnostics.
    """
    data, rows, columns = equation.data, equation.effective_rows, _build_flexible_columns(equation)
    has_rows = len(columns) >= columns.shape[1] + MIN_ROWS_PER_CELL
    if not (has_rows and np.ptp(equation.values[equation.node])):
        return "sqrt" if simulated_shares.get("gaussian") else data.get_kind(equation.node)
    deviances, shares = _fit_transforms(equation, columns)
    simulated = np.array([simulated_shares.get(kind, 0.0) for kind in CONTINUOUS])
    excess = np.maximum(shares - compute_allowed_share(data), simulated - MAX_IMPLAUSIBLE_SHARE)
    criteria = rows * (deviances + IMPLAUSIBLE_ROW_PENALTY * excess.clip(0))
    criteria[1:] += data.compute_penalty(rows, 1)
    best = CONTINUOUS[criteria.argmin()]
    if best == "gaussian" or simulated_shares:
        return best
    return "gaussian" if _is_linear_model_adequate(equation, columns, shares[0]) else best


def _build_flexible_columns(equation: TrialEquation) -> FloatArray:
    """Return columns that span any term that a parent may yet be given, if the rows suffice."""
    data, edges = equation.data, equation.edges
    scales = {p: data.get_default_transform(p) for p in filter(equation.is_numeric, edges)}
    linear = [equation.build_term(parent) for parent in edges if parent not in scales]
    linear += [equation.build_columns(parent, scale) for parent, scale in scales.items()]
    lags = edges.keys() & data.lags.get(equation.node, ())  # They will share the node's transform.
    linear += [equation.build_columns(lag, scale) for lag in lags for scale in ("log", "sqrt")]
    further = [equation.build_columns(parent, scale, True)[:-1] for parent, scale in scales.items()]
    further += [equation.build_columns(p, "gaussian") for p in scales if scales[p] != "gaussian"]
    has_rows = len(equation.rows) >= 2 * sum(map(len, linear + further)) + MIN_ROWS_PER_CELL
    return equation.stack_terms(linear + further if has_rows else linear)


def _fit_transforms(equation: TrialEquation, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return, for each of `CONTINUOUS`, the deviance per row and the share of implausible values.

    Deviances are in the user's units. Each combination of the parents' levels has its own sigma.
    """
    data, values = equation.data, equation.values[equation.node]
    transforms = [data.get_term(equation.node, kind).transform for kind in CONTINUOUS]
    responses = np.array([transform.forward(values) for transform in transforms]).T
    residuals = residualize(center_columns(responses), add_constant(columns), equation.rows.weights)
    cells = equation.encode_cells(filter(data.has_levels, equation.edges))
    cells *= np.bincount(cells).min() >= MIN_ROWS_PER_CELL
    stds = np.sqrt(compute_group_means(residuals**2, cells, equation.rows.weights))
    fitted, sigma = responses - residuals, (stds + 1e-9 * np.ptp(responses, axis=0))[cells]

    # A zero is censored: it stands for any value below half of the smallest positive one.
    is_zero = values == 0
    limits = np.array([0, values[~is_zero].min() / 2, 2 * values.max()])
    low, censoring, high = np.array([transform.forward(limits) for transform in transforms]).T
    log_density = np.array([transform.compute_log_jacobian(values) for transform in transforms]).T
    log_density -= ((residuals / sigma) ** 2 + np.log(2 * np.pi)) / 2 + np.log(sigma)
    log_density[is_zero] = log_ndtr((censoring - fitted[is_zero]) / sigma[is_zero])
    is_signed = [transform.lower_bound < 0 for transform in transforms]
    tail_shares = ndtr(np.where(is_signed, low - fitted, fitted - high) / sigma)
    weights = equation.weights / equation.weights.sum()
    return -2 * weights @ log_density, weights @ tail_shares


def _is_linear_model_adequate(
    equation: TrialEquation, columns: FloatArray, negative_share: float
) -> bool:
    """Return whether the node, in its own units, has a small `negative_share` and passes 3 tests.

    They are Glejser's for a variance that follows its mean given the flexible `columns`, Ramsey's
    RESET for its own equation, and a test for a spline of it in the equation of each child.
    """
    data, node = equation.data, equation.node
    if node in data.lags:  # A lag has no parents that would keep it positive.
        negative_share = estimate_negative_share(data, node)
    if negative_share > MAX_IMPLAUSIBLE_SHARE:
        return False
    if any(map(equation.is_numeric, equation.edges)):
        flexible, linear = equation.fit_terms([columns.T]), equation.fit()
        response = equation.build_columns(node, "gaussian")[0]
        series = np.array(
            [flexible.residuals, response - flexible.residuals, response - linear.residuals]
        )
        residuals, mean, line = standardize_rows(series).clip(-3, 3)
        cell_terms = equation.build_cell_terms(filter(data.has_levels, equation.edges))
        glejser = equation.fit_least_squares(np.abs(residuals), [cell_terms])
        if 0 in (
            equation.select_term(glejser, [mean[None]]),
            equation.select_term(linear, [line[None] ** 2]),
        ):
            return False
    children = (TrialEquation(data, child) for child in data.G.succ[node])
    return all(
        child.select_term(child.fit(), [child.build_columns(node, "gaussian", True)]) is None
        for child in children
        if child.has_enough_rows
    )


def compute_allowed_share(data: SelectionData) -> float:
    """Return the share of implausible values that a table without any does not rule out."""
    return max(MAX_IMPLAUSIBLE_SHARE, MAX_EXPECTED_BY_CHANCE / len(data.full_dataset))


def estimate_negative_share(data: SelectionData, node: Hashable) -> float:
    """Return the share below 0 of a normal distribution with the mean and sd of `node`."""
    std = np.nanstd(data.columns[node])
    return float(ndtr(-np.nanmean(data.columns[node]) / std)) if std else 0.0


def find_nonnegative_nodes(data: SelectionData) -> set[Hashable]:
    """Return the nodes without a kind that cannot be negative. Lags follow their column."""
    G, table = data.G, data.full_dataset
    signed = set(compress(table.nodes, (table.values < 0).any(axis=0)))
    nodes = {
        v for v in G.nodes - signed if v not in table.stated_kinds and "kind" not in G.nodes[v]
    }
    other_numeric_count = sum(data.get_kind(v) not in DISCRETE for v in G) - 1
    if len(signed) > other_numeric_count / 2:
        nodes = {v for v in nodes if not _may_be_signed(data, v)}
    lags = {lag for node_lags in data.lags.values() for lag in node_lags}
    return {v for v in nodes - lags if nodes.issuperset(data.lags.get(v, ()))}


def _may_be_signed(data: SelectionData, node: Hashable) -> bool:
    """Return whether `node` reaches zero without being a count, as a change or a score does."""
    values = np.sort((column := data.columns[node])[~np.isnan(column)])
    reaches_zero = len(values) >= 5 and values[0] <= (values[4] - values[0]) / 2
    expected_count = estimate_negative_share(data, node) * len(data.full_dataset)
    return bool(reaches_zero and (values % 1).any() and expected_count <= MAX_UNOBSERVED_NEGATIVES)
