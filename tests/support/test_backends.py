"""Work shared out gives the same result on each of joblib's own backends."""

import operator

import joblib
import pytest

from gbnx.support.parallel import map_chunks


@pytest.mark.parametrize("backend", ["threading", "multiprocessing"])
def test_chunks_come_back_whole_and_in_order(backend):
    with joblib.parallel_config(backend=backend):
        chunks = map_chunks(
            operator.contains,
            [range(2, 4)],
            16,
            max_chunk_size=2,
            n_jobs=2,
            progress=False,
            label="",
        )
        assert list(chunks) == [False, True] + [False] * 6
