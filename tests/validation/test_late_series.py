"""Cross-validation of simulated series, one of which starts late."""

import numpy as np
import pandas as pd
import pytest

import gbnx


def test_folds_that_end_before_a_series_starts_are_not_scored():
    x, y, noise = np.random.default_rng(0).normal(size=(3, 200))
    frame = pd.DataFrame(
        {"x": x, "y": x + y, "late": np.where(np.arange(200) < 150, np.nan, noise)}
    )
    data = gbnx.Dataset(frame, time=np.arange(200), lags=0, missing="em")
    with pytest.warns(gbnx.GbnxWarning, match="3 of 5 folds are not scored.*'late'"):
        result = gbnx.cross_validate(data, targets="y", folds=5, seed=0, progress=False)
    assert result.predictions.row.tolist() == list(range(160, 200))
