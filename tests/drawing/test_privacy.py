"""No format of a drawing holds a row's label or a cell's value."""

import html
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.drawing import interactive


def read_all_formats(drawing):
    return "\n".join([drawing.source, drawing.to_html(), html.unescape(drawing._repr_html_())])


def test_fitted_drawing_holds_no_row_label_or_cell_value():
    rng = np.random.default_rng(0)
    dose = 1000 * rng.lognormal(size=200) * (rng.random(200) > 0.1)
    table = pd.DataFrame({"dose": dose, "pressure": rng.normal(5000 + 2 * np.log1p(dose))})
    table.index = [f"MRN-{700800 + i}" for i in range(200)]
    table.loc["MRN-700807", "pressure"] = 473100.25
    data = gbnx.Dataset(table, kinds={"dose": "log"})
    with pytest.warns(gbnx.GbnxWarning, match="MRN-700807"):
        model = gbnx.fit(gbnx.learn(data), data)
    assert "outliers" in model.nodes["pressure"]
    drawing = gbnx.draw(model, intervals=True)
    assert "MRN" not in read_all_formats(drawing)
    # Coordinates can equal any number, so compare the numbers in the labels and the tooltips.
    labels = re.findall(r">([^<>]+)</text>", drawing.to_svg())
    text = f"{labels} {interactive.build_viewer_data(drawing._scene)}"
    assert "log(dose + " in text
    numbers = {float(number) for number in re.findall(r"\d+\.?\d*(?:e\+?\d+)?", text)}
    for digits in (6, 8):
        assert numbers.isdisjoint(float(f"{x:.{digits}g}") for x in table.to_numpy().flat if x)
    assert numbers.isdisjoint([473100.25, 473100.0, 473000.0])


def test_other_attributes_are_not_drawn():
    model = nx.DiGraph([("x", "y", {"coefficient": 2.0, "note": "MRN-1"})], source="MRN-2")
    model.add_nodes_from("xy", intercept=0.0, sigma=1.0, outliers='[["MRN-3", 47.3125]]')
    for drawing in (gbnx.draw(model, coefficients=True), gbnx.draw_comparison(model, model)):
        assert not re.search(r"MRN-|47\.3125", read_all_formats(drawing))
