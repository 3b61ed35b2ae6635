import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose

import gbnx


@pytest.fixture
def draws(clinic, clinic_rows):
    return gbnx.posterior(clinic, clinic_rows[:300], draws=40, seed=0)


def test_the_answer_is_that_of_the_draws(draws):
    answer = gbnx.query(draws, ["treated", "dose", "ill"], do={"site": "B", "age": 60})
    rows = gbnx.sample(draws, 100_000, do={"site": "B", "age": 60}, seed=0)
    rows = rows.assign(treated=(rows["treated"] == "yes") * 1.0)[list(answer.nodes)]
    assert (abs(answer.mean - rows.mean()) < 4 * rows.sem()).all()
    assert_allclose(answer.covariance, rows.cov(), atol=0.01)
    assert_allclose(answer.probabilities("ill")[1], answer.mean["ill"])
    assert answer.mean_draws.shape == (40, 3) and (answer.mean_draws.std() > 0.01).all()
    dose = gbnx.query(draws, "dose", given={"treated": "no", "age": 60})
    assert_allclose(dose.probability({"dose": (None, dose.quantile(0.9)["dose"])}), 0.9, atol=0.003)


def test_an_effect_has_the_std_of_its_estimate(draws, clinic_rows):
    effects = gbnx.total_effect(draws, "site", "treated", contrast=("A", "C"))
    groups = (clinic_rows["treated"] == "yes")[:300].groupby(clinic_rows["site"])
    error = np.hypot(*groups.sem()[["A", "C"]])
    assert abs(effects.mean() - groups.mean().diff(2)["C"]) < error
    assert 0.6 < effects.std() / error < 1.4


def test_draws_follow_a_relabelling(draws):
    before = gbnx.query(draws, "treated", given={"site": "C"}).mean["treated"]
    nx.relabel_nodes(draws.model, {"site": "place", "treated": "t"}, copy=False)
    assert gbnx.query(draws, "t", given={"place": "C"}).mean["t"] == before
