"""Sharing work out, and stopping it."""

import numbers
import operator
import threading
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial

import numpy as np
lazy import dask
lazy import joblib
lazy from threadpoolctl import threadpool_limits

from gbnx.support.progress import check_canceled, is_awaited, progress_bar
from gbnx.support.types import BoolArray


def map_chunks[Shared, Result](
    work: Callable[[Shared, range], Result],
    shared: Shared,
    total: int,
    *,
    max_chunk_size: int,
    n_jobs: int | None,
    progress: bool,
    label: str,
) -> Iterator[Result]:
    """Yield ``work(shared, chunk)``, in order, for chunks that together make ``range(total)``.

    The work runs on threads, or on whichever backend `joblib.parallel_config` names; `shared` is
    sent to a cluster once. Chunks hold at most `max_chunk_size` items, and their size depends on
    `n_jobs`, so an item's result must depend on its number alone.
    """
    if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
        raise ValueError(f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}.")
    with progress_bar(label, total, progress) as advance, ExitStack() as stack:
        if n_jobs == 1 or not total:
            chunks = _split_range(total, max_chunk_size)
            results = (work(shared, chunk) for chunk in chunks)
        else:
            stack.enter_context(threadpool_limits(1))  # Each thread would start a pool of its own.
            backend = joblib.parallel.get_active_backend()[0]
            return_as = "generator" if backend.supports_return_generator else "list"
            parallel = joblib.Parallel(n_jobs, prefer="threads", return_as=return_as)
            workers = joblib.effective_n_jobs(n_jobs)
            chunks = _split_range(total, min(max_chunk_size, -(-total // (4 * workers))))
            threaded = joblib.parallel.get_active_backend(prefer="threads")[0]
            if isinstance(threaded, joblib.parallel.ThreadingBackend):
                stack.callback((canceled := threading.Event()).set)
                work = partial(_run_until_canceled, canceled, work)
            shared_handle = _send_to_cluster(shared, backend)
            results = parallel(joblib.delayed(work)(shared_handle, chunk) for chunk in chunks)
        for chunk, result in zip(chunks, results, strict=True):
            advance(len(chunk))
            yield result


def _run_until_canceled[Result](
    canceled: threading.Event, work: Callable[..., Result], *arguments: object
) -> Result:
    """Do `work`, which gives up at its next progress once the call is `canceled`, as after Ctrl-C.

    joblib ends its processes then, but has no way to end a thread.
    """
    token = is_awaited.set(lambda: not canceled.is_set())
    try:
        return work(*arguments)
    finally:
        is_awaited.reset(token)


def _send_to_cluster(shared: object, backend: object) -> object:
    """Return `shared`, or on Dask a future of it, which the workers pass among themselves.

    It is the result of a task, which the scheduler can run again. Scattered data, as joblib would
    make it, dies with the worker that holds it.
    """
    client = getattr(backend, "client", None)
    if client is None:
        return shared

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        return client.submit(partial(operator.getitem, [shared], 0), key=f"gbnx-{uuid.uuid4()}")


def _split_range(total: int, size: int) -> list[range]:
    size = max(size, 1)
    return [range(start, min(start + size, total)) for start in range(0, total, size)]


def run_cancelable[Result](work: Callable[[BoolArray], Result], *, is_long: bool) -> Result:
    """Return ``work(stop)``, setting ``stop[0]`` if the user presses Ctrl-C.

    Python cannot interrupt compiled code, so `is_long` work runs on a thread of its own, and its
    kernel must look at ``stop[0]`` often. Short work is spared the cost of the thread.
    """
    stop = np.zeros(1, np.bool_)
    if not is_long:
        return work(stop)
    with ThreadPoolExecutor(1) as pool:
        try:
            future = pool.submit(work, stop)
            while wait([future], timeout=0.1).not_done:
                check_canceled()  # On Windows, a wait without a timeout ignores Ctrl-C.
            return future.result()
        finally:
            stop[0] = True
