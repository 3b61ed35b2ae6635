"""Work distributed to a real Dask cluster of processes, on the loopback interface."""

import os
import signal
from contextlib import suppress
from functools import partial

import joblib
import numpy as np
import pandas as pd
import pytest

import gbnx
from gbnx.support.parallel import map_chunks
from tests.brute_force import simulate_table

distributed = pytest.importorskip("distributed")

TABLE = simulate_table(12, 300, seed=0, degree=4)[1]


def simulate_mixed():
    rng = np.random.default_rng(0)
    x, *noise = rng.normal(size=(4, 240))
    site = pd.cut(x + noise[0], [-9, -0.5, 0.5, 9], labels=list("ABC")).astype(str)
    return pd.DataFrame({"x": x, "site": site, "y": np.exp(x + noise[1]), "z": x**2 + noise[2]})


MIXED, ROWS = simulate_mixed(), np.arange(240)
TABLES = {
    "mixed": MIXED,
    "missing": gbnx.Dataset(MIXED.assign(z=MIXED.z.where(ROWS % 9 > 0)), missing="em"),
    "groups": gbnx.Dataset(MIXED, groups=ROWS // 4),
    "time": gbnx.Dataset(MIXED, time=ROWS),
    "weights": gbnx.Dataset(MIXED, weights=1 + ROWS % 3),
    "intervened": gbnx.Dataset(MIXED, intervened={"z": ROWS < 60}),
}


@pytest.fixture(scope="module")
def client():
    with distributed.Client(
        n_workers=2, threads_per_worker=1, processes=True, host="127.0.0.1", dashboard_address=None
    ) as client:
        yield client


@pytest.mark.parametrize(
    "job",
    [
        partial(gbnx.bootstrap, TABLE, gbnx.hill_climb, replicates=40, seed=1),
        lambda n_jobs: gbnx.cross_validate(TABLE, runs=2, seed=1, n_jobs=n_jobs).predictions,
        lambda n_jobs: pd.DataFrame(gbnx.order_search(TABLE, restarts=30, n_jobs=n_jobs).edges),
    ],
    ids=["bootstrap", "cross_validate", "restarts"],
)
def test_results_equal_the_serial_ones(client, job):
    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        actual = job(n_jobs=-1)
    assert stream.data
    pd.testing.assert_frame_equal(actual, job(n_jobs=1))


@pytest.mark.parametrize("name", TABLES)
def test_kinds_and_designs_reach_the_workers(client, name):
    def compute_results(n_jobs):
        options = {"seed": 1, "n_jobs": n_jobs}
        strengths = gbnx.bootstrap(TABLES[name], replicates=6, **options)
        return strengths, gbnx.cross_validate(TABLES[name], folds=2, **options).predictions

    with joblib.parallel_config(backend="dask"), distributed.get_task_stream(client) as stream:
        actual = compute_results(-1)
    assert stream.data
    for parallel, serial in zip(actual, compute_results(1), strict=True):
        pd.testing.assert_frame_equal(parallel, serial)


def test_the_moments_of_a_mixed_table_from_partitions_that_lack_levels(client):
    frame = pytest.importorskip("dask.dataframe").from_pandas(
        MIXED.sort_values("site", ignore_index=True), npartitions=5
    )
    G = gbnx.hill_climb(MIXED)
    assert G.degree("site")
    moments = gbnx.Moments.from_dask(frame)
    assert gbnx.score(G, moments) == pytest.approx(gbnx.score(G, gbnx.Moments.from_table(MIXED)))
    assert set(gbnx.hill_climb(moments).edges) == set(G.edges)


def test_the_data_is_sent_once(client):
    sent_messages = []

    class PickleCounter:
        def __reduce__(self):
            sent_messages.append(1)
            return bytes, (1000,)

    with joblib.parallel_config(backend="dask"):
        sizes = map_chunks(
            lambda data, _: len(data),
            PickleCounter(),
            40,
            max_chunk_size=1,
            n_jobs=-1,
            progress=False,
            label="",
        )
        assert list(sizes) == [1000] * 40
    assert len(sent_messages) == 1


def test_a_worker_crash_does_not_change_the_result(client, tmp_path):
    workers = set(client.run(os.getpid).values())
    calls, crash_marker = tmp_path / "calls", tmp_path / "death"

    def learn_or_crash(rows):
        with calls.open("a") as log:
            log.write(".")
        if os.getpid() in workers and len(calls.read_text()) > 10:
            with suppress(FileExistsError):  # Only the first worker to get here crashes.
                crash_marker.touch(exist_ok=False)
                os.kill(os.getpid(), signal.SIGKILL)
        return gbnx.hill_climb(rows)

    with joblib.parallel_config(backend="dask"):
        actual = gbnx.bootstrap(TABLE, learn_or_crash, replicates=200, seed=1, n_jobs=-1)
    assert crash_marker.exists()
    pd.testing.assert_frame_equal(actual, gbnx.bootstrap(TABLE, gbnx.hill_climb, seed=1))
