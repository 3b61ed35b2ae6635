import numpy as np
import pandas as pd

import gbnx


def test_na_as_level_keeps_the_level_that_the_warning_names(run_command, collider):
    regions = np.resize(["NA", "EMEA", "APAC"], len(collider))
    collider.assign(region=regions).to_csv("regions.csv", index=False)
    assert "--na-as-level 'region'" in run_command("learn", "regions.csv", "-o", "g.json").err
    messages = run_command("learn", "regions.csv", "--na-as-level", "region", "-o", "h.json").err
    assert "'region' has 3 levels" in messages and "missing" not in messages


def test_fit_uses_the_kind_that_learn_stored(run_command):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    x[::10] = -99
    pd.DataFrame({"x": x, "y": x / 10 + noise}).to_csv("coded.csv", index=False)
    run_command("learn", "coded.csv", "--kinds", "x=gaussian", "-o", "g.json")
    assert "--na-values" not in run_command("fit", "g.json", "coded.csv", "-o", "fitted.json").err
    assert gbnx.load("fitted.json").nodes["x"]["kind"] == "gaussian"
