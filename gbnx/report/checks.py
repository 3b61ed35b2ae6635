"""Residual checks: whether the noise has the model's distribution, and no nonlinearity is left.

A departure is reported only if it is both large and significant. On a long table every test
rejects, and on a short one every statistic varies widely.
"""

from collections import defaultdict
from collections.abc import Hashable

import networkx as nx
import numpy as np
import pandas as pd
lazy from scipy import stats

from gbnx.data.dataset import Dataset
from gbnx.families.family import Family
from gbnx.families.registry import read_node_model
from gbnx.features.bases import build_nonlinear_basis
from gbnx.regressions.score_tests import TermSelector
from gbnx.report.analysis import encode_columns
from gbnx.report.formatting import join_phrases, quote_names
from gbnx.support.linear_algebra import add_constant, orthonormalize, residualize
from gbnx.support.types import FloatArray

MAX_SKEWNESS = 1.0
KURTOSIS_RANGE = (-1.3, 3.0)  # Of the excess kurtosis.
MAX_NONLINEAR_SHARE = 0.05  # Of the residual variance, that a spline may explain.
FAMILYWISE_ALPHA = 0.01  # For each kind of departure, over the whole table.
MIN_RESIDUAL_COUNT = 20


class ResidualCheck:
    """The residuals of one node, and their departures from its model.

    Attributes
    ----------
    fitted, residuals
        On the node's transform, with NaN in the rows that do not fit it. A node that is not normal
        has quantile residuals.
    skewness, kurtosis
        NaN if the residuals are too few, or constant. The kurtosis is the excess.
    shape
        The name of their departure from the normal distribution, if there is one.
    nonlinear_in
        The columns in which a spline would explain them, the best first.
    """

    skewness = kurtosis = np.nan
    shape = ""
    nonlinear_in: tuple[Hashable, ...] = ()

    def __init__(
        self, family: Family, columns: dict[Hashable, FloatArray], dataset: Dataset
    ) -> None:
        self.node = node = family.node
        cells = np.array([columns[v] for v in (*family.parents, node)])
        is_used = ~(np.isnan(cells).any(axis=0) | dataset.intervened.get(node, False))
        if dataset.groups is not None and node in dataset.design.group_level:
            is_used &= ~pd.Index(dataset.groups).duplicated()
        values, parent_values = cells[-1, is_used], cells[:-1, is_used]
        fitted, residuals = family.compute_residuals(values, parent_values)
        variance = np.nanvar(fitted + residuals) if family.parents and len(values) else 0
        self.r_squared = max(1 - np.nanmean(residuals**2) / variance, 0.0) if variance else 0.0
        if not family.is_normal:
            rng = np.random.default_rng(0)
            residuals = family.compute_quantile_residuals(values, parent_values, rng)
        self.fitted, self.residuals = np.full((2, len(dataset)), np.nan)
        self.fitted[is_used], self.residuals[is_used] = fitted, residuals

    def test_shape(self, alpha: float) -> None:
        """Set `skewness` and `kurtosis`, and `shape` if one is large and significant at `alpha`."""
        observed = self.residuals[~np.isnan(self.residuals)]
        scores = (observed - observed.mean()) / observed.std()
        squares = scores * scores
        self.skewness, self.kurtosis = np.mean(squares * scores), np.mean(squares**2) - 3
        if abs(self.skewness) > MAX_SKEWNESS:
            self.shape = "skewed" * bool(stats.skewtest(scores).pvalue < alpha)
        elif not KURTOSIS_RANGE[0] <= self.kurtosis <= KURTOSIS_RANGE[1]:
            shape = "heavy-tailed" if self.kurtosis > 0 else "flat or bimodal"
            self.shape = shape * bool(stats.kurtosistest(scores).pvalue < alpha)

    @property
    def severity(self) -> tuple[bool, bool, float]:
        """A sort key that is larger where a plot of the residuals shows more."""
        departure = np.nan_to_num(abs(self.skewness) + abs(self.kurtosis) / 3)
        is_continuous = self.shape != "two-valued"
        return (
            bool(self.nonlinear_in),
            is_continuous and bool(self.shape),
            is_continuous * departure,
        )


def check_residuals(model: nx.DiGraph, dataset: Dataset) -> list[ResidualCheck]:
    """Check the nodes that have no levels, and return the most doubtful first."""
    columns, alpha = encode_columns(model, dataset), FAMILYWISE_ALPHA / len(model)
    families = [read_node_model(model, node) for node in model]
    bases = {f.node: _build_spline_basis(columns[f.node]) for f in families if not f.support.levels}
    checks = [
        ResidualCheck(family, columns, dataset)
        for family in families
        if family.node in bases and family.node not in dataset.design.lagged
    ]
    for check in checks:
        observed = check.residuals[~np.isnan(check.residuals)]
        if len(observed) >= MIN_RESIDUAL_COUNT and observed.std():
            check.test_shape(alpha)
            # A node's noise is independent of all but its descendants, so this also finds a
            # nonlinear relation with no slope, which has no arc.
            excluded = nx.descendants(model, check.node) | {check.node}
            centered = np.nan_to_num(check.residuals - observed.mean())
            shares = {
                other: float(np.sum((centered @ basis) ** 2) / (centered @ centered))
                for other, basis in bases.items()
                if other not in excluded
            }
            check.nonlinear_in = tuple(
                other
                for other in sorted(shares, key=shares.__getitem__, reverse=True)
                if shares[other] > MAX_NONLINEAR_SHARE
                and _test_spline(check.residuals, columns[other], bases[other], dataset)
                < alpha / len(model)
            )
        if check.node in dataset.two_valued:
            check.shape = "two-valued"
    return sorted(checks, key=lambda check: check.severity, reverse=True)


def _build_spline_basis(column: FloatArray) -> FloatArray:
    """Return an orthonormal basis of the splines in `column` that are orthogonal to any line.

    It is zero where `column` is missing.
    """
    is_observed = ~np.isnan(column)
    observed = column[is_observed] - np.nanmean(column)
    splines = build_nonlinear_basis(observed).T
    if splines.size:
        splines = orthonormalize(residualize(splines, add_constant(observed[:, None])))
    basis = np.zeros((len(column), splines.shape[1]))
    basis[is_observed] = splines
    return basis


def _test_spline(
    residuals: FloatArray, column: FloatArray, basis: FloatArray, dataset: Dataset
) -> float:
    """Return the p-value of the robust score test for the spline `basis`, beyond a line."""
    rows = np.flatnonzero(~np.isnan(residuals + column))
    design = dataset.design.take(rows)
    selector = TermSelector(
        residuals[rows], column[rows, None], [basis[rows]], design.weights, design
    )
    return selector.compute_score_tests()[0].p_value


def describe_departures(
    checks: list[ResidualCheck], is_model_selected: bool = True
) -> tuple[list[str], list[str]]:
    """Return the departures that change conclusions, and the others, a sentence for each kind.

    Unless `is_model_selected`, the sentences suggest selecting transforms and splines.
    """
    remedy = " With the option kinds set to auto, transforms and splines are selected."
    remedy = "" if is_model_selected else remedy
    advice = "Trust the means in What if? more than its prediction intervals"
    advice_by_shape = {
        "skewed": f"{advice}.{remedy}",
        "heavy-tailed": f"{advice}, and check the extreme rows for errors.",
        "flat or bimodal": f"{advice}. If the rows are a mixture, add what tells them apart.",
    }
    nodes_by_shape = defaultdict(list)
    for check in checks:
        nodes_by_shape[check.shape].append(check.node)
    serious = []
    if nodes := nodes_by_shape["two-valued"]:
        serious.append(
            f"Taken as Gaussian, with only two values: {quote_names(*nodes)}. Read their means as "
            "approximate proportions, or leave their kind unstated to get probabilities."
        )
    if pairs := [
        f"{quote_names(check.node)} against {quote_names(check.nonlinear_in[0])}"
        for check in checks
        if check.nonlinear_in
    ]:
        serious.append(
            f"The model misses a nonlinear relation in {join_phrases(pairs)}. See the plots under "
            f"Residual checks before you rely on an effect on these.{remedy}"
        )
    return serious, [
        f"The residuals are {shape} in {quote_names(*nodes_by_shape[shape])}. {text}"
        for shape, text in advice_by_shape.items()
        if shape in nodes_by_shape
    ]
