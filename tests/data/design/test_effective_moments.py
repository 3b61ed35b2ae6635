import numpy as np
import pandas as pd
import pytest

import gbnx
from benchmarks import designs
from gbnx import Dataset


@pytest.mark.parametrize("autocorrelation", [0.0, 0.7, 1.0])
def test_innovations_of_a_few_short_series_are_tested_at_the_nominal_level(autocorrelation):
    rng, p_values = np.random.default_rng(0), []
    groups, time = np.divmod(np.arange(48), 6)
    for _ in range(400):
        values = designs.apply_autoregression(rng.normal(size=(8, 36, 2)), autocorrelation)
        data = Dataset(values.reshape(-1, 2), groups=groups, time=time, lags=0)
        p_values.append(gbnx.independence_test(data, 0, 1).p_value)
    assert np.mean(np.array(p_values) < 0.05) == pytest.approx(0.05, abs=0.03)


@pytest.mark.filterwarnings("error")
def test_an_age_stands_in_for_the_periods_of_a_staggered_panel():
    rng = np.random.default_rng(0)
    groups, visit = np.divmod(np.arange(1200), 4)
    time = rng.integers(17, size=300)[groups] + visit
    age = time + rng.uniform(20, 60, 300)[groups]
    frame = pd.DataFrame({"age": age, "y": 0.3 * age + rng.normal(size=1200)})
    G = gbnx.learn(Dataset(frame, groups=groups, time=time, lags=0, kinds="gaussian"))
    assert G.to_undirected().has_edge("age", "y")
