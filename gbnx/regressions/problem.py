"""The input and the output of `fit_regression`."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gbnx.data.design.design import Design, normalize_weights
from gbnx.regressions.likelihoods import Likelihood
from gbnx.support.linear_algebra import compute_group_means
from gbnx.support.types import BoolArray, FloatArray


@dataclass(frozen=True)
class RegressionProblem:
    """The regression of `response` on a constant and `columns`, which has a row per observation.

    Attributes
    ----------
    node
        The name of the response, for messages.
    design
        Of the same rows. Its sampling weights are already part of `weights`.
    weights
        The number of rows that each counts for.
    likelihood
        None means least squares.
    parent_values
        The values from which the columns were built, of the shape (parents, rows).
    is_trial
        Whether only the coefficients are of use, as in a fold or a step of EM. The covariance then
        ignores the design, and least squares works on the QR triangle.
    """

    node: Hashable
    response: FloatArray
    columns: FloatArray
    design: Design
    weights: FloatArray
    likelihood: Likelihood | None = None
    parent_values: FloatArray | None = None
    is_trial: bool = False

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum())

    @cached_property
    def unequal_weights(self) -> FloatArray | None:
        """The weights, or None if all are 1."""
        return None if (self.weights == 1).all() else self.weights

    def aggregate_groups(self) -> Self:
        """Return the regression with a row per group, for a response that is constant in each."""
        groups = self.design.groups
        assert groups is not None
        _, first_rows, sizes = np.unique(groups, return_index=True, return_counts=True)
        weights = normalize_weights(np.bincount(groups, self.weights) / sizes)
        return replace(
            self,
            response=self.response[first_rows],
            columns=compute_group_means(self.columns, groups, self.weights),
            design=Design() if self.design.weights is None else Design(weights=weights),
            weights=weights,
            parent_values=None if self.parent_values is None else self.parent_values[:, first_rows],
        )


@dataclass(frozen=True)
class RegressionEstimate:
    """The result of `fit_regression`, in the units of the problem.

    Attributes
    ----------
    intercepts
        One per equation, or the cutpoints.
    coefficients
        Of the shape (columns, equations).
    covariance
        Of the intercepts and then the flattened coefficients. It is the sandwich estimate if there
        is a `robust_df`, and otherwise the inverse information times `dispersion`.
    is_estimable
        Flags the columns that are not collinear with earlier ones. The others' coefficients are 0.
    separated
        Whether the likelihood has no maximum, so that a weak prior keeps the slopes finite.
    dispersion
        The residual variance of least squares, or the dispersion of a likelihood.
    residuals
        Those of least squares.
    robust_df
        The smallest degrees of freedom among the slopes. It is 0 if there are too few groups for
        the columns that are compared between them.
    """

    intercepts: FloatArray
    coefficients: FloatArray
    covariance: FloatArray
    is_estimable: BoolArray
    separated: bool = False
    dispersion: float = 1.0
    residuals: FloatArray | None = None
    robust_df: float | None = None

    @property
    def parameters(self) -> FloatArray:
        """The intercepts, and then the flattened coefficients."""
        return np.append(self.intercepts, self.coefficients)
