"""The level and the power of the score test, and forward selection. Tables are simulated."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.special import chdtrc, expit

from gbnx.data.design.design import Design
from gbnx.regressions.score_tests import TermSelector
from gbnx.regressions.trial_fits import fit_trial_logit


def test_the_classical_test_matches_the_f_test():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(100, 4))
    response = columns @ [1, 1, 0.2, 0.1] + rng.normal(size=100)
    selector = TermSelector(response, columns[:, :2], [columns[:, 2:]])
    statistics, dfs = selector.compute_classical_tests()
    expected = sm.OLS(response, sm.add_constant(columns)).fit().f_test(np.eye(5)[3:]).pvalue
    assert chdtrc(dfs, statistics).item() == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("case", ["independent", "heteroskedastic", "clustered", "binary"])
def test_a_needless_term_is_rejected_at_about_the_nominal_rate(case):
    rng, groups, rejections = np.random.default_rng(0), np.arange(300) // 10, 0
    for _ in range(400):
        x, response = rng.normal(size=(2, 300))
        weights = design = None
        if case == "heteroskedastic":
            response *= 0.5 + np.abs(x)
        elif case == "clustered":
            x, response = [x, response] + rng.normal(size=(2, 30))[:, groups]
            design = Design(groups=groups)
        elif case == "binary":
            codes = rng.binomial(1, expit(x))
            scores = fit_trial_logit(codes, x[:, None], np.ones(300)).scores
            response, weights = scores.working_residuals, scores.working_weights
        selector = TermSelector(response, x[:, None], [x[:, None] ** 2], weights, design)
        rejections += selector.compute_score_tests()[0].p_value < 0.05
    assert 0.015 < rejections / 400 < 0.09


def test_the_multinomial_test_is_conservative_and_finds_a_square():
    rng, rejections = np.random.default_rng(0), {0.0: 0, 0.4: 0}
    for coefficient in [*rejections] * 100:
        x = rng.normal(size=300)
        utilities = np.outer(x, [0, 1, 2]) + np.outer(x**2, [0, coefficient, 0])
        codes = np.argmax(utilities + rng.gumbel(size=(300, 3)), axis=1)
        scores = fit_trial_logit(codes, x[:, None], np.ones(300)).scores
        selector = TermSelector(
            scores.working_residuals, x[:, None], [x[:, None] ** 2], scores.working_weights
        )
        rejections[coefficient] += selector.compute_score_tests()[0].p_value < 0.05
    assert rejections[0.0] <= 5
    assert rejections[0.4] > 50


def test_one_distant_row_is_no_evidence():
    x, response = np.random.default_rng(0).normal(size=(2, 200))
    x[0] = response[0] = 30
    (result,) = TermSelector(response, np.empty((200, 0)), [x[:, None]]).compute_score_tests()
    assert result.p_value > 0.05


def test_forward_selection_finds_the_true_terms_strongest_first():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(500, 8))
    response = 0.4 * columns[:, 1] + columns[:, 5] + 0.3 * columns[:, 7] + rng.normal(size=500)
    candidates = [*columns.T[:6, :, None], columns[:, 6:], np.empty((500, 0)), np.ones((500, 1))]
    selector = TermSelector(response, columns[:, :1], candidates)
    assert selector.select_forward(lambda _: 0.001) == [5, 1, 6]


def test_a_trial_logit_has_the_deviance_of_statsmodels():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(600, 2))
    response = rng.binomial(2, expit(columns @ [1, -0.5]))
    expected = -2 * sm.MNLogit(response, sm.add_constant(columns)).fit(disp=False).llf
    assert fit_trial_logit(response, columns, np.ones(600)).deviance == pytest.approx(
        expected, abs=0.1
    )
