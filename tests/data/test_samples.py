import numpy as np
import pandas as pd

import gbnx


def test_a_pair_is_tested_in_the_arm_that_sets_the_cause_if_every_row_sets_one():
    x, noise, dose = np.random.default_rng(0).normal(size=(3, 400))
    sets_x = np.arange(400) < 200
    frame = pd.DataFrame({"x": x, "y": np.where(sets_x, x + noise, 30 * dose)})
    dataset = gbnx.Dataset(frame, intervened={"x": sets_x, "y": ~sets_x})
    assert list(gbnx.pc(dataset).edges) == [("x", "y")]
