import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx

G = nx.DiGraph([("x", "y")])
CALLS = {
    "Dataset": gbnx.Dataset,
    "screen_dataset": gbnx.screen_dataset,
    "learn": gbnx.learn,
    "fit": lambda table: gbnx.fit(G, table),
    "estimate_effect": lambda table: gbnx.estimate_effect(table, "x", "y", structure=G),
}


def simulate_coded_table(code, row_count=500, seed=0):
    """Return a table in which y = x + noise, and every tenth x is replaced by `code`."""
    x, noise = np.random.default_rng(seed).normal([[10], [0]], [[2], [1]], (2, row_count))
    return pd.DataFrame({"x": np.where(np.arange(row_count) % 10 == 3, code, x), "y": x + noise})


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("code", [-1, -999, 99])
def test_a_frequent_code_is_an_error_that_names_both_remedies(call, code):
    message = rf"'x' holds {code} in 10%.*na_values={{'x': {code}}}.*kinds={{'x': 'gaussian'}}"
    with pytest.raises(ValueError, match=message):
        CALLS[call](simulate_coded_table(code))


@pytest.mark.parametrize("row_count", [100, 2000, 20_000])
def test_a_code_is_detected_at_any_table_size(row_count):
    for seed in range(10):
        with pytest.raises(ValueError, match="na_values"):
            gbnx.Dataset(simulate_coded_table(-1, row_count, seed))


def test_masking_the_code_gives_the_true_slope(tmp_path):
    simulate_coded_table(-999).to_csv(path := tmp_path / "table.csv", index=False)
    model = gbnx.fit(G, gbnx.screen_dataset(gbnx.read_table(path, na_values={"x": -999})))
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("read", [gbnx.Dataset, gbnx.screen_dataset])
@pytest.mark.parametrize("kinds", [{"x": "gaussian"}, "gaussian"])
def test_a_stated_kind_makes_the_value_real(read, kinds):
    table = simulate_coded_table(-1)
    model = gbnx.fit(G, read(table, kinds=kinds))
    slope = np.polyfit(table.x, table.y, 1)[0]
    assert model.edges["x", "y"]["coefficient"] == pytest.approx(slope)


def test_a_column_outside_the_graph_is_not_checked():
    table = simulate_coded_table(-999).assign(z=lambda frame: frame.y**2)
    assert gbnx.fit(nx.DiGraph([("y", "z")]), table).has_edge("y", "z")


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.choice([-1, 1], 500),
        lambda rng: rng.integers(-1, 2, 500),
        lambda rng: rng.integers(-9, 10, 500),
        lambda rng: rng.integers(1, 100, 500),
        lambda rng: rng.normal(85, 12, 500).round().clip(max=99),
        lambda rng: rng.normal(0, 0.7, 500).clip(-1, 1),
    ],
)
def test_a_customary_number_at_the_end_of_a_scale_is_real(draw):
    values = draw(np.random.default_rng(0))
    np.testing.assert_array_equal(gbnx.Dataset(pd.DataFrame({"x": values})).values[:, 0], values)
