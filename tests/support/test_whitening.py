"""The Cholesky path of `compute_whitening` must find the rank that the eigenvalues give."""

import numpy as np
import pytest

from gbnx.regressions.score_tests import TermSelector
from gbnx.support.linear_algebra import compute_whitening, invert_gram, residualize


@pytest.mark.parametrize("width", [0, 1, 4, 12])
def test_the_inverse_is_exact_in_any_units(width):
    rng = np.random.default_rng(width)
    columns, units = rng.normal(size=(50, width)), np.logspace(-8, 8, width)
    gram, scale = columns.T @ columns, np.outer(units, units)
    np.testing.assert_allclose(invert_gram(gram * scale) * scale, np.linalg.inv(gram), atol=1e-12)


def test_collinear_columns_with_large_pivots_lose_one_direction():
    for seed in range(50):
        a, b = np.random.default_rng(seed).normal(size=(2, 200))
        start_end_duration = np.column_stack([1e7 * a, 1e7 * a + 1e3 * b, 1e3 * b])
        assert compute_whitening(start_end_duration.T @ start_end_duration).shape == (3, 2)


def test_zero_and_duplicate_columns_do_not_change_the_residuals():
    a, b, response = np.random.default_rng(0).normal(size=(3, 100))
    columns = np.column_stack([a, b])
    expected = response - columns @ np.linalg.lstsq(columns, response)[0]
    np.testing.assert_allclose(residualize(response, columns), expected)
    np.testing.assert_allclose(residualize(response, np.column_stack([a, 0 * a, b, a])), expected)


def test_rank_is_relative_to_the_given_variances():
    gram = np.diag([1.0, 1e-9])
    assert compute_whitening(gram).shape == (2, 2)
    assert compute_whitening(gram, np.ones(2), 1e-8).shape == (2, 1)


def test_the_symmetric_design_effect_is_the_mean_of_both_directions():
    first, noise, controls = np.random.default_rng(0).normal(size=(3, 300, 2))
    second = first * noise + controls
    forward, backward = (
        TermSelector(response, controls, [candidate])
        for response, candidate in [(first, second), (second, first)]
    )
    effects = [1 / test.compute_robust_test(0, 1.0, 1).statistic for test in (forward, backward)]
    assert min(effects) > 1
    assert forward.compute_symmetric_design_effect(0) == pytest.approx(np.mean(effects))


def test_the_robust_test_ignores_the_reference_level_of_the_response():
    rng = np.random.default_rng(0)
    candidate = rng.standard_t(4, size=(400, 2))
    codes = np.digitize(candidate[:, 0] + candidate[:, 1] * rng.normal(size=400), [-2, 0, 1])
    indicators = np.eye(4)[codes]
    first, second = (
        TermSelector(response, candidate[:, :0], [candidate]).compute_symmetric_design_effect(0)
        for response in (indicators[:, 1:], indicators[:, [2, 0, 1]])
    )
    assert first > 1
    assert first == pytest.approx(second, rel=1e-9)
