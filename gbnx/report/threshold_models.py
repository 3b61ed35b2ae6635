"""The fitted average at each stop of the page's slider."""

import contextlib

import networkx as nx
import pandas as pd

from gbnx.data.dataset import Dataset
from gbnx.fitting.network_fit import fit
from gbnx.search.averaging import DEFAULT_THRESHOLD, average
from gbnx.support.progress import progress_bar

MAX_NARROW_COLUMNS = 30
"""A wider table gets fewer stops and resamples, and no two networks side by side."""

_STOP_COUNT = 20  # Half as many if the table is wide or has missing values.
_MAX_ARCS = 150  # No lower threshold is offered once the drawing has more.


def fit_threshold_models(
    main_model: nx.DiGraph,
    strengths: pd.DataFrame,
    dataset: Dataset,
    main_threshold: float | None,
    progress: bool,
) -> dict[float | None, nx.DiGraph]:
    """Fit the average at each threshold, and return the models from the densest to the sparsest.

    `main_model` is the fitted average at `main_threshold`. Lower thresholds end where they would
    add half as many arcs again. Thresholds with equal arcs share one graph, and one whose graph
    cannot be fitted, as with collinear parents, is left out.
    """
    is_slow = dataset.has_missing or len(dataset.nodes) > MAX_NARROW_COLUMNS
    stop_count = _STOP_COUNT // 2 if is_slow else _STOP_COUNT
    start = DEFAULT_THRESHOLD if main_threshold is None else main_threshold
    thresholds = sorted({*((k + 1) / stop_count for k in range(stop_count)), start}, reverse=True)
    max_arcs = min(1.5 * main_model.size() + 8, _MAX_ARCS)
    model_by_arcs = {frozenset(main_model.edges(data="compelled")): main_model}
    models: list[tuple[float | None, nx.DiGraph]] = []
    with progress_bar("Fitting", len(thresholds), progress) as advance:
        for threshold in thresholds:
            G = average(strengths, threshold=threshold)
            if threshold < start and G.size() > max_arcs:
                break
            arcs = frozenset(G.edges(data="compelled"))
            with contextlib.suppress(ValueError):  # The rows do not determine some equation.
                if arcs not in model_by_arcs:
                    model_by_arcs[arcs] = fit(G, dataset, missing="em", progress=False)
                models.append((threshold, model_by_arcs[arcs]))
            advance(1)
    if main_threshold is None:
        models.insert(sum(G.size() <= main_model.size() for _, G in models), (None, main_model))
    return dict(reversed(models))
