"""`fit`, `regression` and `estimate_effect` give one estimate and error for one model."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import gbnx

pytestmark = pytest.mark.filterwarnings("ignore:The two settings")

ROW_COUNT = 240
GRAPH = nx.DiGraph([("z", "x"), ("z", "y"), ("x", "y")])
INDEX = np.arange(ROW_COUNT)
WEIGHTS = 1.0 + INDEX % 4
DESIGNS = {
    "independent": {},
    "weights": {"weights": WEIGHTS},
    "groups": {"groups": INDEX // 6},
    "unequal groups": {"groups": np.sqrt(INDEX).astype(int)},
    "three groups": {"groups": INDEX // 80},
    "weighted groups": {"groups": INDEX // 6, "weights": WEIGHTS},
    "time": {"time": INDEX, "lags": 0},
    "panel": {"groups": INDEX // 6, "time": INDEX % 6, "lags": 0},
}


def simulate_dataset(options):
    """Return a table confounded by the groups and a trend, with autocorrelated noise in time."""
    rng = np.random.default_rng(0)
    z, x_noise, y_noise = rng.normal(size=(3, ROW_COUNT))
    confounder = np.zeros(ROW_COUNT)
    if "groups" in options:
        confounder += rng.normal(size=ROW_COUNT)[options["groups"]]
    if "time" in options:
        confounder += 4 * options["time"] / options["time"].max()
        x_noise, y_noise = lfilter([1], [1, -0.6], [x_noise, y_noise])
    x = z + confounder + x_noise
    table = pd.DataFrame({"z": z, "x": x, "y": 0.5 * x + z + confounder + y_noise})
    return gbnx.Dataset(table, kinds="gaussian", **options)


@pytest.mark.parametrize("design", DESIGNS)
def test_slope_and_standard_error_are_equal(design):
    data = simulate_dataset(DESIGNS[design])
    arc = gbnx.fit(GRAPH, data).edges["x", "y"]
    expected = pytest.approx((arc["coefficient"], arc["std_error"]))
    results = gbnx.regression(GRAPH, data, "y")
    effect = gbnx.estimate_effect(data, "x", "y", structure=GRAPH, contrast=(0, 1))
    assert (effect.estimate, effect.std_error) == expected
    assert (results.params["x"], results.bse["x"]) == expected
