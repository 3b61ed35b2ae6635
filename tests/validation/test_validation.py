from functools import partial

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

TRUTH = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])
HALVES = [range(100), range(100, 200)]


@pytest.mark.parametrize(("entry", "predictors"), [("exact", "all"), ("parents", "parents")])
def test_results_match_bnlearn(dental, dental_constraints, reference, entry, predictors):
    stored = reference["cross_validation"]
    result = gbnx.cross_validate(
        gbnx.Dataset(dental, kinds="gaussian"),
        gbnx.hill_climb,
        constraints=dental_constraints,
        folds=stored["folds"],
        predictors=predictors,
    )
    runs = result.by_run.set_index("target")
    for target, expected in stored[entry]["correlation"].items():
        np.testing.assert_allclose(runs.correlation[target], expected["runs"], atol=1e-8, rtol=0)
        assert result.summary.correlation[target] == pytest.approx(expected["mean"], abs=1e-8)
        std = np.std(expected["runs"], ddof=1)
        assert result.summary.correlation_std[target] == pytest.approx(std, abs=1e-8)
    expected = stored[entry]["growth_error"]["runs"]
    np.testing.assert_allclose(runs.error_rate["Growth"], expected, atol=1e-8, rtol=0)
    assert np.isnan(result.summary.error_rate["dANB"])


@pytest.mark.parametrize(
    "options", [{}, {"method": {"c": "robust"}}, {"method": "ridge", "penalty": 1}]
)
def test_a_fixed_graph_against_a_loop_of_public_calls(collider, options):
    result = gbnx.cross_validate(collider, TRUTH, folds=HALVES, **options)
    predicted, densities = [], []
    for fold in HALVES:
        model = gbnx.fit(TRUTH, collider.drop(fold), **options)
        predicted.append(gbnx.predict(model, collider.loc[fold], "c")["c"])
        densities.append(gbnx.log_likelihood(model, collider.loc[fold]))
    errors = pd.concat(predicted) - collider.c
    assert result.summary.rmse["c"] == pytest.approx(np.sqrt((errors**2).mean()))
    baseline = np.repeat([collider.c.drop(fold).mean() for fold in HALVES], 100)
    expected = 1 - (errors**2).sum() / ((collider.c - baseline) ** 2).sum()
    assert result.summary.r_squared["c"] == pytest.approx(expected)
    assert result.log_likelihood == pytest.approx(pd.concat(densities).mean())
    rows = result.predictions.query("target == 'c'").set_index("row")
    np.testing.assert_allclose(rows.predicted - rows.observed, errors[rows.index])


@pytest.mark.parametrize("missing_share", [0, 0.15])
def test_the_training_fit_is_independent_of_the_test_fold(collider, missing_share):
    table = collider.mask(np.random.default_rng(0).random(collider.shape) < missing_share)
    corrupted = table.copy()
    corrupted.iloc[1:100] = 1000 * corrupted.iloc[1:100].to_numpy()[:, ::-1]
    first, second = (
        gbnx.cross_validate(rows, folds=HALVES[:1], missing="em").predictions.query("row == 0")
        for rows in (table, corrupted)
    )
    pd.testing.assert_frame_equal(first, second, rtol=1e-12)


@pytest.mark.parametrize("name", ["learn", "grow_shrink", "pc", "mmhc"])
def test_results_are_independent_of_n_jobs_and_of_wrapping_the_learner(collider, name):
    learner = getattr(gbnx, name)
    validate = partial(gbnx.cross_validate, collider, runs=2, seed=3)
    expected = validate(learner).predictions
    pd.testing.assert_frame_equal(validate(learner, n_jobs=2).predictions, expected)
    pd.testing.assert_frame_equal(validate(lambda rows: learner(rows)).predictions, expected)
    assert (expected.groupby(["run", "row", "target"]).size() == 1).all()


def test_folds_by_label_and_with_dropped_rows(collider):
    table = collider.assign(a=collider.a.where(collider.index != 3)).set_index(collider.index + 7)
    validate = partial(gbnx.cross_validate, table, TRUTH, missing="drop", targets="d")
    by_label = validate(folds=["early"] * 100 + ["late"] * 100).predictions
    pd.testing.assert_frame_equal(by_label, validate(folds=HALVES).predictions)
    assert by_label.groupby("fold").row.agg(["size", "max"]).to_numpy().tolist() == [
        [99, 106],
        [100, 206],
    ]


def test_train_test_splits(collider):
    splits = [(np.delete(np.arange(200), test), test) for test in np.arange(200).reshape(4, 50)]
    validate = partial(gbnx.cross_validate, collider, TRUTH)
    pd.testing.assert_frame_equal(
        validate(folds=iter(splits)).summary, validate(folds=np.arange(200) // 50).summary
    )
    with pytest.raises(ValueError, match="all the others"):
        validate(folds=[(range(50), range(50, 100))])
    with pytest.raises(ValueError, match="different indexes"):
        validate(folds=(collider.a > 0).sort_values())


def test_empty_rows_are_ignored(collider):
    padded = pd.concat([collider, collider * np.nan])
    actual = gbnx.cross_validate(padded, TRUTH, folds=np.arange(400) % 2, missing="em")
    expected = gbnx.cross_validate(collider, TRUTH, folds=np.arange(200) % 2)
    assert actual.log_likelihood == pytest.approx(expected.log_likelihood)
    assert gbnx.fit(TRUTH, padded, missing="em").graph["fitted_rows"] == 200


def test_noise_has_no_correlation_and_explains_nothing():
    noise = np.random.default_rng(0).normal(size=(200, 4))
    result = gbnx.cross_validate(noise, runs=2, seed=0)
    assert result.summary.correlation.isna().all()
    assert result.by_run.correlation.isna().all()
    np.testing.assert_allclose(result.summary.r_squared, 0, atol=1e-12)


@pytest.mark.filterwarnings("ignore:The data cannot tell the direction")
@pytest.mark.parametrize("missing", ["drop", "em"])
@pytest.mark.parametrize("structure", [TRUTH, gbnx.hill_climb])
def test_a_dataset_supplies_the_missing_option(collider, monkeypatch, missing, structure):
    table = collider.mask(np.random.default_rng(0).random(collider.shape) < 0.05)
    sites = pd.Series(np.arange(200) % 3, table.index)

    def compute_results(data, **options):
        # A Dataset drops rows at once. An effect alone would keep those that have its columns.
        rows = data.dropna() if options.get("missing") == "drop" else data
        effect = gbnx.estimate_effect(
            rows, "a", "d", structure=structure, replicates=10, seed=0, **options
        )
        validation = gbnx.cross_validate(data, structure, folds=sites, **options)
        return [effect.estimate, *effect.interval, *validation.summary.rmse]

    expected, dataset = (
        compute_results(table, missing=missing),
        gbnx.Dataset(table, missing=missing),
    )
    monkeypatch.delattr("gbnx.data.dataset.convert_frame")
    monkeypatch.delattr(gbnx.Dataset, "to_frame")
    assert compute_results(dataset) == pytest.approx(expected, rel=1e-9)


def test_a_flag_that_is_constant_in_training(collider):
    flag = 1.0 * (collider.index < 1)
    table = gbnx.Dataset(collider.assign(k=flag, d=collider.d + 20 * flag), kinds="gaussian")
    G = nx.DiGraph([*TRUTH.edges, ("k", "d")])
    result = gbnx.cross_validate(table, G, folds=HALVES)
    reduced = gbnx.cross_validate(table, TRUTH, folds=HALVES)
    first = "fold == 0 and target == 'd'"
    np.testing.assert_allclose(
        *(item.predictions.query(first).predicted for item in (result, reduced))
    )
    assert np.isfinite(result.summary[["r_squared", "rmse"]]).all(axis=None)
    assert np.isfinite(result.summary.correlation.drop("k")).all()
    with pytest.raises(ValueError, match=r"'k' is constant.*fold 0"):
        _ = result.log_likelihood
    with pytest.raises(ValueError, match="'k' does not vary"):
        gbnx.cross_validate(table, G, folds=HALVES[1:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"folds": 1}, "at least 2"),
        ({"folds": 201}, "at most 200"),
        ({"folds": [[0, 1], [1, 2]]}, "Row 1 is held out twice"),
        ({"folds": [[0, 200]]}, "from 0 to 199"),
        ({"folds": [1, 2, 3]}, "one for each of the 200 rows"),
        ({"folds": [range(199)]}, "under 3 rows"),
        ({"targets": "C"}, "Did you mean 'c'"),
        ({"predictors": "children"}, "'all', 'parents'"),
    ],
)
def test_invalid_options_raise(collider, options, message):
    with pytest.raises(ValueError, match=message):
        gbnx.cross_validate(collider, TRUTH, **options)
