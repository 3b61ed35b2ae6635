import itertools
import pickle

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import gbnx
from gbnx.fitting.summaries import format_equation

COLLIDER = nx.DiGraph([("a", "c"), ("b", "c"), ("c", "d")])


def test_the_table_agrees_with_statsmodels(collider):
    data = collider[:15]
    rows = gbnx.summary(gbnx.fit(COLLIDER, data), level=0.9).query("node == 'c'")
    reference = sm.OLS(data["c"], sm.add_constant(data[["a", "b"]])).fit()
    assert rows["term"].tolist() == ["intercept", "coefficient", "coefficient", "sigma"]
    assert rows["parent"].tolist() == [None, "a", "b", None]
    expected = np.c_[reference.params, reference.bse, reference.conf_int(0.1), reference.pvalues]
    np.testing.assert_allclose(rows.loc[:, "estimate":][:3], expected)
    bounds = np.sqrt(reference.ssr / stats.chi2(12).ppf([0.95, 0.05]))
    np.testing.assert_allclose(rows[["lower", "upper"]].iloc[3], bounds)


def test_each_slope_is_printed_with_its_parent_in_any_order(collider):
    data = collider.eval("c = 5 + 2 * a - b")
    for order in itertools.permutations("abc"):
        G = nx.empty_graph(order, nx.DiGraph)
        G.add_edges_from([("b", "c"), ("a", "c")])
        last = gbnx.summary(gbnx.fit(G, data)).equations.splitlines()[-1]
        assert last in ("c = 5 + 2 a - 1 b", "c = 5 - 1 b + 2 a")


def test_a_model_built_by_hand_has_estimates_alone():
    table = gbnx.summary(gbnx.random_network(40, seed=0))
    assert len(table) == 120
    assert table["estimate"].notna().all()
    assert table.loc[:, "std_error":].isna().all(axis=None)
    assert "and 10 more in .equations" in repr(table)
    assert gbnx.summary(nx.DiGraph()).empty


def test_a_summary_behaves_as_a_dataframe(collider):
    table = gbnx.summary(gbnx.fit(COLLIDER, collider))
    assert repr(table).startswith(table.equations)
    assert "..." not in repr(table)
    assert type(table[table["node"] == "c"]) is pd.DataFrame
    assert table.to_csv(index=False).startswith("node,term,parent,estimate,std_error,lower,upper,")
    assert pickle.loads(pickle.dumps(table)).equations == table.equations


def test_bad_input_is_named(collider):
    with pytest.raises(ValueError, match="Call fit first"):
        gbnx.summary(COLLIDER)
    model = gbnx.fit(COLLIDER, collider)
    with pytest.raises(ValueError, match="level must lie between 0 and 1"):
        gbnx.summary(model, level=95)
    with pytest.raises(ValueError, match="Did you mean 'c'"):
        format_equation(model, "C")


def test_a_notebook_shows_the_equations_as_text(collider):
    data = collider.rename(columns={"a": "<b>a"})
    page = gbnx.summary(gbnx.fit(nx.DiGraph([("<b>a", "c")]), data))._repr_html_()
    equations, table = page.split("</pre>")
    assert "c = " in equations and "&lt;b&gt;a + noise" in equations
    assert "<table" in table and "<b>" not in page
