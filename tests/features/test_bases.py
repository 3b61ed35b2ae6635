import numpy as np
import pytest
from scipy.interpolate import CubicSpline

from gbnx.features.bases import (
    build_nonlinear_basis,
    estimate_range,
    select_knots,
)
from gbnx.features.transforms import LogTransform
from gbnx.support.encodings import build_indicators
from gbnx.support.splines import build_cardinal_spline


def test_the_basis_spans_a_natural_spline_and_its_tangents():
    knots, x = np.array([1.0, 2.0, 4.5, 5.0, 9.0]), np.linspace(-20, 40, 601)
    spline, inner = CubicSpline(knots, [0, 3, -1, 2, 1], bc_type="natural"), x.clip(1, 9)
    expected = spline(inner) + spline(inner, 1) * (x - inner)
    matrix = np.vstack([np.ones(601), x, build_nonlinear_basis(x, knots)]).T
    assert matrix.shape[1] == len(knots)
    assert matrix @ np.linalg.lstsq(matrix, expected)[0] == pytest.approx(expected, abs=1e-9)


def test_indicators_keep_missing_values():
    actual = build_indicators(np.array([2.0, np.nan, 5.0, 7.0]))
    np.testing.assert_array_equal(actual, [[0, np.nan, 1, 0], [0, np.nan, 0, 1]])


@pytest.mark.parametrize("seed", range(5))
def test_stored_knots_bounds_and_shifts_are_no_cell_values_and_follow_the_units(seed):
    values = np.random.default_rng(seed).lognormal(size=101)

    def get_stored_numbers(column):
        floor, shift = (
            LogTransform.from_column(column).floor,
            LogTransform.from_column(np.append(column, [0] * 9)).shift,
        )
        return np.array([*select_knots(column), *estimate_range(column), 2 * floor, shift])

    stored = get_stored_numbers(values)
    assert not np.isclose(stored[:, None], values, rtol=1e-9).any()
    assert get_stored_numbers(1e5 * values) == pytest.approx(1e5 * stored)


@pytest.mark.parametrize("knots", [[0.0, 1.0], [-3.0, 0.1, 0.2], [1.0, 2.0, 4.5, 5.0, 9.0]])
def test_the_cardinal_splines_are_those_of_scipy(knots):
    knots, x = np.array(knots), np.linspace(-20, 40, 601)
    splines = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
    inner = x.clip(knots[0], knots[-1])
    expected = splines(inner) + splines(inner, 1) * (x - inner)[:, None]
    assert build_cardinal_spline(knots)(x) == pytest.approx(expected, abs=1e-9)
