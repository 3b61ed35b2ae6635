"""Mixed tables and designs, at a usual size and at ten times that, on shapes that tuned nothing."""

import warnings
from functools import partial

import networkx as nx
import numpy as np
import pandas as pd

import gbnx
from benchmarks import untidy
from benchmarks.harness import BenchmarkRow

TITLE = "Mixed tables and designs, on awkward shapes"


def _simulate_untidy_table(truth, rows, rng):
    """Return a table from `truth` in which a column in four is skewed, and one a category."""
    columns = {}
    for node in nx.topological_sort(truth):
        total = sum(rng.choice([-0.7, 0.7]) * columns[u] for u in truth.pred[node])
        total = total + rng.normal(size=rows)
        columns[node] = total / total.std()
    data = pd.DataFrame(columns)
    for j, node in enumerate(data):
        if j % 4 == 1:
            data[node] = np.exp(data[node])
        elif j % 4 == 3:
            data[node] = pd.qcut(data[node] + rng.normal(size=rows), 3, list("abc")).astype(str)
    return data


def _name_columns(arcs):
    return nx.DiGraph((f"x{u}", f"x{v}") for u, v in arcs)


def simulate_factors(rows, rng):
    """Twenty items of three factors, which are not in the table."""
    truth = _name_columns(
        (factor, 3 + item) for item in range(20) for factor in {item % 3, item % 2}
    )
    return _simulate_untidy_table(truth, rows, rng).drop(columns=["x0", "x1", "x2"]), {}


def simulate_dense_blocks(rows, rng):
    """Three blocks of seven columns, in which all pairs are linked."""
    arcs = ((7 * b + u, 7 * b + v) for b in range(3) for v in range(7) for u in range(v))
    return _simulate_untidy_table(_name_columns(arcs), rows, rng), {}


def _simulate_sparse(rows, rng):
    return _simulate_untidy_table(
        _name_columns((v - step, v) for v in range(3, 16) for step in (1, 3)), rows, rng
    )


def simulate_many_levels(rows, rng):
    """Two columns of 20 levels, which shift some others."""
    data = _simulate_sparse(rows, rng)
    for name, shifted in {"region": ["x0", "x4"], "trade": ["x4", "x8"]}.items():
        codes = rng.integers(20, size=rows)
        data[name] = [f"{name} {code}" for code in codes]
        for node in data[shifted].select_dtypes("number"):
            data[node] += np.abs(rng.normal(size=20))[codes]
    return data, {}


def simulate_small_groups(rows, rng):
    """Groups of three rows."""
    data, codes = _simulate_sparse(rows, rng), np.arange(rows) // 3
    for node in data.select_dtypes("number"):
        data[node] += rng.random(rows)[codes]
    return data.assign(family=codes), {"groups": "family"}


def simulate_series(rows, rng):
    """One long series with autocorrelation."""
    data = _simulate_sparse(rows, rng)
    for node in data.select_dtypes("number"):
        data[node] = data[node].ewm(alpha=0.5).mean()
    return data.assign(day=np.arange(rows)), {"time": "day"}


def simulate_weights(rows, rng):
    """Sampling weights."""
    return _simulate_sparse(rows, rng).assign(w=rng.lognormal(0, 0.5, rows)), {"weights": "w"}


def simulate_missing_values(rows, rng):
    """A tenth of the cells missing, so that most rows have a pattern of their own."""
    data = _simulate_sparse(rows, rng)
    return data.mask(rng.random(data.shape) < 0.1), {"missing": "em"}


def _generate_shape_rows(shape, rows):
    frame, options = shape(rows, np.random.default_rng(0))
    missing = {"missing": options.pop("missing", "error")}
    data = gbnx.Dataset(frame, **options, **missing) if options else frame
    G = gbnx.learn(data, **missing)
    name, slow = (
        f"{shape.__name__.removeprefix('simulate_').replace('_', ' ')}, {rows:,} × {len(G)}",
        rows > 1000 or shape is simulate_missing_values,
    )
    row = partial(BenchmarkRow, input=name, slow=slow)
    yield row("`learn`", call=partial(gbnx.learn, data, **missing))
    yield row("`fit`", call=partial(gbnx.fit, G, data, **missing))
    yield row("`check_graph`", call=partial(gbnx.check_graph, G, data, **missing))
    resampled = {"seed": 1, **missing}
    yield row("`bootstrap`, 20", call=partial(gbnx.bootstrap, data, replicates=20, **resampled))
    yield row(
        "`cross_validate`, 3 folds", call=partial(gbnx.cross_validate, data, folds=3, **resampled)
    )
    numbers = G.subgraph(frame.select_dtypes("number"))
    cause, outcome = max(numbers.edges, key=lambda arc: G.in_degree(arc[0]))
    effect = partial(gbnx.estimate_effect, data, cause, outcome, structure=G, **resampled)
    yield row("`estimate_effect`, graph given", call=effect)
    model = gbnx.fit(G, data, **missing)
    evidence = {outcome: float(frame[outcome].median())}
    yield row("`query`", call=partial(gbnx.query, model, cause, given=evidence))
    yield row("`predict`", call=partial(gbnx.predict, model, data, cause))
    if shape is simulate_missing_values:
        yield row("`impute`", call=partial(gbnx.impute, model, frame))


def generate_rows():
    warnings.simplefilter("ignore", gbnx.GbnxWarning)
    for kind in ("gaussian", "mixed", "skewed", "curved"):
        data, name = untidy.simulate_table(kind, "held-out")[1], f"{kind}, 1,000 × 25"
        yield BenchmarkRow("`bootstrap`", name, partial(gbnx.bootstrap, data, seed=1))
        yield BenchmarkRow("`cross_validate`", name, partial(gbnx.cross_validate, data, seed=1))
    for size in (1000, 10_000):
        for shape in (
            simulate_factors,
            simulate_dense_blocks,
            simulate_many_levels,
            simulate_small_groups,
            simulate_series,
            simulate_weights,
            simulate_missing_values,
        ):
            yield from _generate_shape_rows(shape, size)
