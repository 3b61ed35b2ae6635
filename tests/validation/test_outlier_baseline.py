"""The baseline of R² leaves out the outliers that are not scored."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("learner", [gbnx.learn, nx.DiGraph([("x", "y")])])
def test_r_squared_is_against_the_training_mean_of_the_inliers(learner, is_weighted):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(50, 1, size=(2, 200))
    table, folds = pd.DataFrame({"x": x, "y": 0.4 * x + noise}), np.arange(200) % 2
    table.loc[5, "y"] = 700
    weights = rng.uniform(1, 3, 200) if is_weighted else np.ones(200)
    data = gbnx.Dataset(table, weights=weights) if is_weighted else table
    with pytest.warns(gbnx.GbnxWarning, match="not scored"):
        result = gbnx.cross_validate(data, learner, targets="y", folds=folds, progress=False)

    scored = result.predictions
    rows, observed = scored.row.to_numpy(), scored.observed.to_numpy()
    means = [np.average(observed, weights=weights[rows] * (folds[rows] != k)) for k in (0, 1)]
    error = weights[rows] @ (observed - scored.predicted) ** 2
    baseline_error = weights[rows] @ (observed - np.take(means, folds[rows])) ** 2
    assert result.summary.r_squared["y"] == pytest.approx(1 - error / baseline_error)
