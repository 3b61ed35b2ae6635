import io

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib import pyplot
from matplotlib.figure import Figure
from scipy import stats

import gbnx
from gbnx import plot
from gbnx.plot.canvas import RED

pytestmark = pytest.mark.filterwarnings("ignore:Glyph .* missing")

GRAPH = nx.DiGraph(["ac", "bc", "cd"])
STRENGTHS = pd.DataFrame(
    {"from": [*"abac", 0], "to": [*"bacd", "a"], "strength": [1, 1, 0.5, 0.8, 0]}
)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def model(collider):
    return gbnx.fit(GRAPH, collider)


def get_texts(labels):
    return [label.get_text() for label in labels]


def test_heat_map_cells_match_their_labels(collider):
    data = collider.assign(e=collider["a"] + 0.1 * collider["d"] ** 2)
    ax = plot.correlations(data)
    order = get_texts(ax.get_xticklabels())
    assert order == get_texts(ax.get_yticklabels())
    assert abs(order.index("a") - order.index("e")) == 1
    np.testing.assert_allclose(ax.collections[0].get_array(), data[order].corr(), atol=1e-12)
    assert get_texts(plot.correlations(data, cluster=False).get_xticklabels()) == list(data)


def test_constant_column_has_masked_correlations(collider):
    cells = plot.correlations(collider.assign(k=1), cluster=False).collections[0].get_array()
    assert cells.mask[-1].all()
    assert not cells.mask[:-1, :-1].any()


def test_pairs_panels_match_their_labels(collider):
    figure = plot.pairs(collider, ["d", "a", "b"])
    (corner,) = [ax for ax in figure.axes if (ax.get_xlabel(), ax.get_ylabel()) == ("d", "b")]
    np.testing.assert_array_equal(corner.lines[0].get_xydata(), collider[["d", "b"]])


def test_strengths_counts_pairs_as_average_does():
    ax = plot.strengths(STRENGTHS, [0.5, 1])
    curve = dict(ax.lines[0].get_xydata())
    assert [curve[x] for x in (0, 0.5, 0.8, 1)] == [0.25, 0.5, 0.75, 1]
    assert get_texts(ax.get_legend().texts) == ["0.5 keeps 2 links", "1 keeps 1 link"]


def test_residuals_and_quantiles_are_those_of_statsmodels(collider, model):
    ols = sm.OLS(collider["c"], sm.add_constant(collider[["a", "b"]])).fit()
    points = plot.residuals(model, collider, "c").lines[0].get_xydata()
    np.testing.assert_allclose(points, np.c_[ols.fittedvalues, ols.resid], atol=1e-10)
    normal, errors = plot.qq(model, collider, "c").lines[0].get_data()
    ranks = np.rint(stats.norm.cdf(normal) * 200 - 0.5).astype(int)
    assert (ranks[0], ranks[-1]) == (0, 199)
    np.testing.assert_allclose(errors, np.sort(ols.resid)[ranks], atol=1e-10)


@pytest.mark.parametrize("missing", ["drop", "em"])
def test_residuals_against_column_drop_only_incomplete_rows(collider, model, missing):
    collider.loc[0, "a"] = collider.loc[1, "c"] = collider.loc[2, "b"] = np.nan
    ax = plot.residuals(model, collider, "d", against="a", missing=missing)
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), collider["a"][2:])


def test_residuals_against_a_lag_use_the_rows_that_have_it(collider, model):
    series = gbnx.Dataset(collider.assign(a=collider["a"].cumsum()), time=np.arange(200))
    ax = plot.residuals(model, series, "d", against="a[t-1]")
    np.testing.assert_allclose(ax.lines[0].get_xdata(), collider["a"].cumsum()[:-1])


def test_a_plot_without_a_title_keeps_that_of_the_axes(collider):
    ax = Figure().add_subplot(title="Before treatment")
    assert plot.scatter(collider, "a", "c", ax=ax).get_title() == "Before treatment"


def test_a_node_without_complete_rows_is_refused(collider, model):
    is_even = np.arange(len(collider)) % 2 == 0
    table = collider.assign(c=collider["c"].mask(is_even), d=collider["d"].where(is_even))
    with pytest.raises(ValueError, match="No row has all of 'c', 'd'"):
        plot.residuals(model, table, "d", missing="em")


def test_one_name_gives_axes_and_a_list_gives_a_figure(collider, model):
    assert [ax.get_title() for ax in plot.residuals(model, collider).axes] == ["c", "d"]
    assert isinstance(plot.qq(model, collider, ["c"]), Figure)
    ax = Figure().add_subplot()
    assert plot.qq(model, collider, "c", ax=ax) is ax


def test_predictions_are_the_first_run_of_the_target(collider):
    validation = gbnx.cross_validate(collider, GRAPH, runs=2, seed=0)
    rows = validation.predictions.query("run == 0 and target == 'c'")
    points = plot.predictions(validation, "c").lines[0].get_xydata()
    np.testing.assert_array_equal(points, rows[["predicted", "observed"]])
    assert len(plot.predictions(validation).axes) == 4


def test_the_line_of_a_scatter_is_least_squares_in_any_units(collider, model):
    slope = np.polyfit(collider["c"], collider["d"], 1)[0]
    x, y = plot.scatter(collider.assign(c=collider["c"] + 1.7e9), "c", "d").lines[1].get_data()
    assert np.diff(y) / np.diff(x) == pytest.approx(slope, rel=1e-5)
    answer = gbnx.query(model, ["c", "d"], given={"c": (1, 2)})
    samples = plot.scatter(answer, "c", "d", seed=0).lines[0].get_xdata()
    assert 1 <= samples.min() < samples.max() <= 2


@pytest.mark.parametrize(
    ("cut", "names", "medians"),
    [
        (None, ["0", "1", "2"], [1, 4, 8]),
        (1, ["< 1", "≥ 1"], [1, 6]),
        ([0.5, 0.7], ["< 0.5", "0.5 to 0.7", "≥ 0.7"], [1, 6]),
    ],
)
def test_boxes_have_the_medians_of_their_groups(cut, names, medians):
    rows = pd.DataFrame({"g": [2, 2, 0, 0, 1, 1], "y": [7, 9, 0, 2, 3, 5]})
    ax = plot.box(rows, "y", "g", cut=cut)
    assert get_texts(ax.get_xticklabels()) == names
    assert [line.get_ydata()[0] for line in ax.lines if line.get_color() == RED] == medians


@pytest.mark.parametrize(
    "call",
    [
        lambda model, data: plot.correlations(data),
        lambda model, data: plot.pairs(data, ["a", "c"]),
        lambda model, data: plot.residuals(model, data, "c", against="d"),
        lambda model, data: plot.qq(model, data, "c"),
        lambda model, data: plot.scatter(data, "a", "c"),
        lambda model, data: plot.box(data, "c", "a"),
    ],
)
def test_dataset_and_dataframe_render_identically(call, model, collider):
    pictures = io.BytesIO(), io.BytesIO()
    for data, file in zip((collider, gbnx.Dataset(collider)), pictures, strict=True):
        call(model, data).figure.savefig(file, format="raw", dpi=30)
    assert pictures[0].getvalue() == pictures[1].getvalue()


def test_labels_are_literal_text_and_input_is_not_mutated(collider):
    names = dict(zip("abcd", [r"$\nonsense$", ("a", 1), "키", 0], strict=True))
    data = collider.set_axis(pd.Index(names.values(), tupleize_cols=False), axis=1)
    before, model = data.copy(), gbnx.fit(nx.relabel_nodes(GRAPH, names), data)
    for result in (
        plot.correlations(data),
        plot.pairs(data, [names["a"], names["b"]]),
        plot.residuals(model, data, "키", against=names["a"]),
        plot.qq(model, data, names["b"]),
        plot.predictions(gbnx.cross_validate(data, model, seed=0), names["a"]),
        plot.scatter(data, names["a"], 0),
        plot.box(data, names["a"], names["b"]),
    ):
        result.figure.savefig(io.BytesIO(), dpi=30)
    pd.testing.assert_frame_equal(data, before)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model, data: plot.scatter(data, "A", "b"), "Did you mean 'a'"),
        (lambda model, data: plot.qq(model, data, "C"), "Did you mean 'c'"),
        (lambda model, data: plot.residuals(GRAPH, data, "c"), "Call fit first"),
        (lambda model, data: plot.qq(model, data, ax=Figure().add_subplot()), "Name one node"),
        (lambda model, data: plot.pairs(np.eye(16)), "from 2 to 15 columns"),
        (lambda model, data: plot.correlations(data.where(data > -2)), "missing cells"),
        (lambda model, data: plot.strengths(STRENGTHS, 85), "between 0 and 1"),
        (lambda model, data: plot.strengths(data), "'from' is not a column"),
        (lambda model, data: plot.predictions(data), "result of cross_validate"),
        (lambda model, data: plot.box(data, "a", "b", cut=[]), "cut must be"),
        (lambda model, data: plot.box(data, "a", "b", cut="15"), "cut must be a number"),
        (lambda model, data: plot.strengths(STRENGTHS, "0.5"), "thresholds must be a number"),
    ],
)
def test_invalid_arguments_raise(call, message, model, collider):
    with pytest.raises((ValueError, TypeError), match=message):
        call(model, collider)


@pytest.fixture
def counts():
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    table = pd.DataFrame({"x": x, "y": rng.poisson(np.exp(1 + 0.5 * x))})
    return gbnx.Dataset(table, kinds={"y": "count"})


def test_count_node_is_plotted_against_its_poisson_mean(counts):
    model, table = gbnx.fit(nx.DiGraph(["xy"]), counts), counts.to_frame()
    glm = sm.GLM(table.y, sm.add_constant(table.x), sm.families.Poisson()).fit()
    points = plot.residuals(model, counts, "y").lines[0].get_xydata()
    np.testing.assert_allclose(points, np.c_[glm.mu, glm.resid_response], atol=0.05)
    x, y = plot.edge(model, counts, "x", "y").lines[1].get_data()
    np.testing.assert_allclose(y, glm.predict(sm.add_constant(x)), rtol=0.01)


def test_quantile_residuals_of_count_node_are_standard_normal(counts):
    ax = plot.qq(gbnx.fit(nx.DiGraph(["xy"]), counts), counts, "y")
    x, y = ax.lines[0].get_data()
    assert ax.get_ylabel() == "quantile residual"
    np.testing.assert_allclose(y[abs(x) < 2], x[abs(x) < 2], atol=0.2)
