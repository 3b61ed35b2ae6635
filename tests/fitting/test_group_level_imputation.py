"""Imputing a column that is constant within groups, against a known effect."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

G = nx.DiGraph([("z", "x"), ("z", "y"), ("x", "y")])


@pytest.mark.parametrize(
    ("is_binary", "group_sd", "row_sd"), [(False, 0, 2), (True, 0, 2), (False, 0.5, 0.3)]
)
def test_imputing_a_group_level_confounder_removes_its_confounding(is_binary, group_sd, row_sd):
    """The effect is 0.5. Imputing z from a single row of each group gives about 0.75."""
    rng, group_count = np.random.default_rng(0), 800
    groups = np.arange(group_count).repeat(6)
    z, x_noise, group_effects = rng.normal(size=(3, group_count))
    z = np.sign(z) if is_binary else z
    x = z + x_noise
    y = (0.5 * x + z + group_sd * group_effects)[groups] + row_sd * rng.normal(size=len(groups))
    z[rng.random(group_count) < 0.5] = np.nan
    frame = pd.DataFrame({"x": x[groups], "y": y, "z": z[groups], "group": groups})
    data = gbnx.Dataset(frame, groups="group", missing="em")
    effect = gbnx.estimate_effect(data, "x", "y", structure=G, seed=1)
    assert effect.std_error < 0.045
    assert effect.estimate == pytest.approx(0.5, abs=2.5 * effect.std_error)
