import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import gbnx
from gbnx.families.registry import read_node_model

NUMERIC_NODES = ["age", "dose", "level", "wave", "ill", "visits", "cost"]


@pytest.fixture(scope="module")
def incomplete_rows(clinic_rows):
    rows = clinic_rows[:24]
    return rows.mask(np.random.default_rng(1).random(rows.shape) < np.linspace(0, 0.7, 24)[:, None])


def test_complete_rows_score_as_their_nodes_do(clinic, clinic_rows):
    values = gbnx.Dataset(clinic_rows).to_frame()
    models = [read_node_model(clinic, node) for node in clinic]
    expected = sum(
        m.log_density(values[m.node].to_numpy(), values[list(m.parents)].to_numpy().T)
        for m in models
    )
    assert_allclose(gbnx.log_likelihood(clinic, clinic_rows), expected, 1e-12)


def test_rows_with_missing_values_agree_with_brute_force(clinic, incomplete_rows, brute_force):
    scores, filled = (
        gbnx.log_likelihood(clinic, incomplete_rows),
        gbnx.impute(clinic, incomplete_rows),
    )
    assert not filled.isna().any(axis=None) and (filled.dtypes == incomplete_rows.dtypes).all()
    for i in range(9, 24, 2):
        reference = brute_force(clinic, incomplete_rows.loc[i].dropna().to_dict(), size=100_000)
        assert abs(scores[i] - np.log(reference.density)) < 0.05
        for node in incomplete_rows.columns[incomplete_rows.loc[i].isna()]:
            values = reference.rows[node]
            if node in NUMERIC_NODES and node != "ill":
                reference.assert_mean(filled.at[i, node], values, 0.03 * values.std())
            else:
                fractions = gbnx.query(
                    clinic, node, given=incomplete_rows.loc[i].dropna()
                ).probabilities(node)
                assert fractions[filled.at[i, node]] > fractions.max() - 0.03


def test_predictions_are_the_queries_given_the_other_cells(clinic, incomplete_rows):
    rows = incomplete_rows[::3]
    means, stds = gbnx.predict(clinic, rows, NUMERIC_NODES, std=True)
    ends = gbnx.predict(clinic, rows, NUMERIC_NODES, quantiles=[0.05, 0.95])
    fractions = gbnx.predict(clinic, rows, probabilities=True)
    assert 0 < means.attrs["error"] <= 0.03
    for i in rows.index:
        for node in clinic:
            answer = gbnx.query(clinic, node, given=rows.loc[i].drop(node).dropna())
            if node in fractions:
                assert_allclose(fractions.loc[i, node], answer.probabilities(node), atol=0.02)
                continue
            tolerance = 0.03 * answer.std[node]
            assert_allclose(
                [means.at[i, node], stds.at[i, node]], answer.to_frame().loc[node], atol=tolerance
            )
            assert_allclose(
                ends.loc[i, node], answer.quantile([0.05, 0.95])[node], atol=3 * tolerance
            )


def test_a_blanket_is_integrated_accurately(clinic, clinic_rows):
    rows, grid = clinic_rows[:5], np.linspace(-6, 12, 3001)
    for i, mean in gbnx.predict(clinic, rows, "level")["level"].items():
        weights = np.exp(gbnx.log_likelihood(clinic, rows.loc[[i] * len(grid)].assign(level=grid)))
        assert_allclose(mean, np.average(grid, weights=weights), atol=1e-4)


@pytest.mark.parametrize("predictors", ["all", "parents"])
def test_intervals_cover(clinic, predictors):
    rows, nodes = gbnx.sample(clinic, 3000, seed=2), ["age", "dose", "level", "wave", "cost"]
    ends = gbnx.predict(clinic, rows, nodes, predictors=predictors, quantiles=[0.05, 0.95])
    for node in nodes:
        assert abs(rows[node].between(ends[node, 0.05], ends[node, 0.95]).mean() - 0.9) < 0.02


def test_parents_alone_give_the_regression(clinic, clinic_rows):
    actual = gbnx.predict(clinic, clinic_rows, "visits", predictors="parents")["visits"]
    assert_allclose(
        actual, read_node_model(clinic, "visits").mean(clinic_rows[["level"]].to_numpy().T)
    )


def test_levels_come_back_by_name(clinic, clinic_rows):
    rows = clinic_rows[:50].assign(site=lambda d: " " + d["site"].str.lower())
    predictions, fractions = (
        gbnx.predict(clinic, rows),
        gbnx.predict(clinic, rows, probabilities=True),
    )
    for node in ("site", "treated", "grade"):
        assert predictions[node].tolist() == fractions[node].idxmax(axis=1).tolist()
    assert_allclose(predictions["ill"], fractions["ill", 1])
    single_level_rows = rows[
        rows["site"] == " c"
    ]  # Its own numbering of the levels is not the model's.
    assert_allclose(
        gbnx.predict(clinic, single_level_rows, "dose"),
        predictions.loc[single_level_rows.index, ["dose"]],
    )
    assert set(gbnx.predict(clinic, rows, "grade", quantiles=0.5)["grade", 0.5]) <= {
        "low",
        "mid",
        "high",
    }
    assert set(gbnx.impute(clinic, rows.assign(site=np.nan))["site"]) <= {"A", "B", "C"}
    assert gbnx.predict(clinic, rows[:0]).shape == (0, 10)


def test_gaussian_quantiles(build_network):
    model = build_network([("x", "y", 2.0)], x=("gaussian", 0, 1), y=("gaussian", 1, 3))
    ends = gbnx.predict(model, pd.DataFrame({"x": [1.0]}), "y", quantiles=[0.025, 0.5])
    assert_allclose(ends["y"], [[3 - 3 * 1.959963985, 3]])


def test_bad_tables_and_requests(clinic, clinic_rows):
    rows = clinic_rows[:3]
    for call in (gbnx.predict, gbnx.impute, gbnx.log_likelihood):
        with pytest.raises(ValueError, match="'D' is not a level of 'site'"):
            call(clinic, rows.assign(site="D"))
    with pytest.raises(ValueError, match="Row 1 has -2 for 'dose'"):
        gbnx.predict(clinic, rows.assign(dose=[1, -2, 1]))
    with pytest.raises(ValueError, match="'age' holds the text"):
        gbnx.predict(clinic, rows.assign(age=["a", "b", "c"]))
    assert np.isfinite(gbnx.log_likelihood(clinic, rows.assign(dose=[1, -2, 0]))).tolist() == [
        1,
        0,
        1,
    ]
    with pytest.raises(ValueError, match="'site' have no order"):
        gbnx.predict(clinic, rows, ["age", "site"], quantiles=0.5)
    with pytest.raises(ValueError, match="unlike 'age'"):
        gbnx.predict(clinic, rows, ["age", "site"], probabilities=True)
    with pytest.raises(ValueError, match="only one"):
        gbnx.predict(clinic, rows, std=True, probabilities=True)


def test_simulated_log_and_sqrt_nodes_are_never_negative(shared):
    rows = pd.read_table(shared / "data/sachs.tsv")
    G = nx.path_graph(rows.columns, nx.DiGraph)
    model = gbnx.fit(G, gbnx.Dataset(rows, kinds=dict.fromkeys(G, "log")))
    assert (gbnx.sample(model, 5000, seed=0) > 0).all(axis=None)


def test_missing_levels_beside_sampled_nodes_keep_every_mode(shared):
    path = shared / "data/networks/healthcare.csv"
    rows = pd.read_csv(path, index_col=0, keep_default_na=False)
    G = gbnx.from_model_string("[A][C|A][H|A][O|A][D|A:H][I|C:D][T|O:I]")
    for tail, head in G.edges:
        if tail in "ACH":
            G.edges[tail, head].update(slopes_by_level=True, sigma_by_level=head in "DIOT")
    nx.set_node_attributes(G, {v: "sqrt" for v in "DIOT" if rows[v].min() >= 0}, "kind")
    model = gbnx.fit(G, rows)
    for given in ({"H": "any", "T": 1926.16}, {"H": "any", "I": 2775.26, "T": 3225.19}):
        expected = gbnx.query(model, "D", given=given)
        actual = gbnx.predict(model, pd.DataFrame([given]), "D").at[0, "D"]
        assert abs(actual - expected.mean["D"]) < 0.03 * expected.std["D"]
