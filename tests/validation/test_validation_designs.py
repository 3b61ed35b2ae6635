"""Cross-validation on simulated mixed tables, and under each design."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import gbnx

XY = nx.DiGraph([("x", "y")])


@pytest.fixture
def frame():
    x, noise = np.random.default_rng(0).normal(size=(2, 240))
    return pd.DataFrame({"x": x, "y": x + noise})


def test_log_loss_and_accuracy_are_those_of_a_logistic_regression(frame):
    ill, half = frame.y > 0, np.arange(240) % 2
    X, probability = sm.add_constant(frame.x), np.empty(240)
    for k in 0, 1:
        probability[half == k] = (
            sm.Logit(ill[half != k], X[half != k]).fit(disp=0).predict(X[half == k])
        )
    result = gbnx.cross_validate(frame.assign(y=np.where(ill, "yes", "no")), XY, folds=half)
    actual = result.summary.loc["y"]
    assert actual.log_loss == pytest.approx(
        -np.log(np.where(ill, probability, 1 - probability)).mean()
    )
    assert actual.accuracy == pytest.approx(np.mean((probability > 0.5) == ill))
    rows = result.predictions.query("target == 'y'").sort_values("row")
    assert rows.observed_level.tolist() == np.where(ill, "yes", "no").tolist()


@pytest.mark.parametrize("levels", [["a", "b", "rare"], [10, 20, 35]])
def test_a_level_that_training_lacks_gets_a_finite_answer(frame, levels):
    codes = np.r_[2, frame.y[1:] > 0]
    G = XY.copy()
    G.nodes["y"]["kind"] = "categorical"
    result = gbnx.cross_validate(frame.assign(y=np.array(levels)[codes]), G, folds=3, seed=1)
    assert 0 < result.predictions.query("row == 0 and target == 'y'").probability.item() < 0.05
    assert np.isfinite(result.log_likelihood)
    assert np.isnan(result.summary.rmse["y"])


def test_the_transforms_that_a_learner_chooses_are_used_in_the_users_units(frame):
    skewed = frame.assign(y=np.exp(frame.y))
    actual = gbnx.cross_validate(skewed, folds=3, seed=1).log_likelihood
    on_logs = gbnx.cross_validate(frame, XY, folds=3, seed=1).log_likelihood
    assert actual == pytest.approx(on_logs - frame.y.mean(), abs=0.02)
    custom = gbnx.cross_validate(skewed, lambda rows: gbnx.learn(rows), folds=3, seed=1)
    assert custom.log_likelihood == pytest.approx(actual, abs=0.02)


def test_folds_take_whole_groups(frame):
    result = gbnx.cross_validate(gbnx.Dataset(frame, groups=frame.index // 8), runs=2, folds=3)
    rows = result.predictions
    assert (rows.groupby([rows.run, rows.row // 8]).fold.nunique() == 1).all()
    assert len(rows) == 2 * frame.size


def test_time_is_validated_forwards(frame):
    data = gbnx.Dataset(frame, time=np.arange(240))
    rows = gbnx.cross_validate(data, XY, targets="y", folds=4).predictions
    assert rows.row.tolist() == list(range(120, 240))
    coefficients = np.polyfit(frame.x[:150], frame.y[:150], 1)
    assert rows.predicted[30:60].tolist() == pytest.approx(
        np.polyval(coefficients, frame.x[150:180])
    )
    lagged = gbnx.cross_validate(data, folds=4)
    assert lagged.summary.index.tolist() == ["x", "y"]
    assert lagged.log_likelihood == pytest.approx(-np.log(2 * np.pi) - 1, abs=0.2)


def test_metrics_are_weighted(frame):
    weights = np.exp(frame.x.to_numpy())
    result = gbnx.cross_validate(gbnx.Dataset(frame, weights=weights), XY, targets="y", folds=3)
    rows = result.predictions
    squares = np.average((rows.observed - rows.predicted) ** 2, weights=weights[rows.row])
    assert result.summary.rmse["y"] == pytest.approx(squares**0.5)


def test_a_cell_that_was_set_is_neither_scored_nor_evidence_of_its_parents(frame):
    flags = np.arange(240) % 3 == 0

    def validate_with(value):
        data = gbnx.Dataset(frame.assign(y=frame.y.mask(flags, value)), intervened={"y": flags})
        return gbnx.cross_validate(data, XY, folds=4, seed=1)

    first, second = validate_with(0.0), validate_with(50.0)
    assert first.summary.rmse.tolist() == pytest.approx(second.summary.rmse.tolist())
    assert first.summary.r_squared.tolist() == pytest.approx(second.summary.r_squared.tolist())
    assert first.log_likelihood == pytest.approx(second.log_likelihood)


def test_the_averaged_network_is_independent_of_its_test_rows(frame):
    half = np.arange(240) % 2

    def predict_first_fold(table):
        result = gbnx.cross_validate(table, targets="y", folds=half, replicates=10, seed=1)
        return result.predictions.query("fold == 0").predicted.tolist()

    coefficients = np.polyfit(frame.x[1::2], frame.y[1::2], 1)
    assert predict_first_fold(frame) == pytest.approx(np.polyval(coefficients, frame.x[::2]))
    assert predict_first_fold(
        frame.assign(y=frame.y.where(half == 1, -frame.y))
    ) == predict_first_fold(frame)


@pytest.mark.parametrize("weighted", [False, True])
def test_transforms_splines_and_outliers_are_selected_from_the_training_rows_alone(weighted):
    rng = np.random.default_rng(0)
    x, *noise = rng.normal(size=(4, 500))
    table = pd.DataFrame({"x": x, "y": np.exp(x + noise[0] / 2), "z": x**2 + noise[1] / 2})
    table["w"] = noise[2] + table.z
    table.loc[450, "w"] = 999
    # In the other held-out rows, another transform, spline and set of outliers would be selected.
    corrupted, x = table.copy(), x[1:250]
    corrupted.iloc[1:250, 1:] = np.column_stack([50 + 9 * x, -(x**2), 999 + np.sin(3 * x)])
    options = {"weights": rng.uniform(1, 2, 500)} if weighted else {}
    first, second = (
        gbnx.cross_validate(gbnx.Dataset(rows, **options), folds=[list(range(250))])
        .predictions.query("row == 0")
        .predicted.to_numpy()
        for rows in (table, corrupted)
    )
    np.testing.assert_allclose(first, second, rtol=1e-9)

    training = gbnx.Dataset(table[250:], **{k: v[250:] for k, v in options.items()})
    with pytest.warns(gbnx.GbnxWarning, match="999"):
        model = gbnx.fit(gbnx.learn(training), training)
    assert model.nodes["y"]["kind"] == "log"
    assert any(curved for *_, curved in model.edges(data="curved"))
    np.testing.assert_allclose(first, gbnx.predict(model, table[:1], list(table)).iloc[0], 1e-6)


@pytest.mark.parametrize("learner", [gbnx.learn, gbnx.hill_climb, XY])
def test_a_held_out_outlier_is_named_and_not_scored(frame, learner):
    frame.loc[17, "x"] = 500
    with pytest.warns(gbnx.GbnxWarning, match="outlier in 'x' are not scored: 17"):
        result = gbnx.cross_validate(frame, learner, seed=1)
    assert set(result.predictions.row) == set(range(240)) - {17}
    # Only learn also keeps the outlier out of its fit. It flattens the others' slope.
    assert result.summary.rmse["y"] < 1.1 * (1 if learner is gbnx.learn else frame.y.std())
    untrimmed = gbnx.cross_validate(gbnx.Dataset(frame, kinds="gaussian"), learner, seed=1)
    assert untrimmed.summary.rmse["y"] > 10


@pytest.mark.parametrize("replicates", [None, 5])
def test_no_transform_is_chosen_that_forbids_a_held_out_sign(frame, replicates):
    positive = frame.assign(y=np.exp(frame.y))
    positive.loc[:19, "y"] *= -0.1
    assert gbnx.learn(positive[20:]).nodes["y"]["kind"] == "log"
    result = gbnx.cross_validate(positive, folds=[list(range(20))], replicates=replicates, seed=0)
    assert np.isfinite(result.log_likelihood)


def test_positions_are_refused_once_the_time_has_sorted_the_rows(frame):
    table, halves = gbnx.Dataset(frame, time=np.arange(240)[::-1], lags=0), np.arange(240) // 120
    with pytest.raises(ValueError, match=r"positions in folds are ambiguous.*Series"):
        gbnx.cross_validate(table, XY, folds=halves)
    rows = gbnx.cross_validate(table, XY, folds=pd.Series(halves)).predictions
    assert (rows.row // 120).groupby(rows.fold).nunique().tolist() == [1, 1]
