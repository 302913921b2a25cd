"""The one thread setting, and the one way that work is spread over threads.

Kernels release the GIL and networks run single-threaded, so parallelism comes from here alone.
Work is cut the same way whatever the count, which keeps results independent of it.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from sonarkit.errors import OptionError
from sonarkit.progress import counted

T = TypeVar("T")
R = TypeVar("R")

_chosen_count: int | None = None
_worker = threading.local()


def set_threads(count: int) -> None:
    """Limit sonarkit, and the OpenCV and BLAS under it, to `count` threads."""
    global _chosen_count
    if count < 1:
        raise OptionError(f"threads must be at least 1, not {count}")
    import cv2
    import scipy.linalg  # noqa: F401  (threadpoolctl limits only the BLAS copies already loaded)
    from threadpoolctl import threadpool_limits

    _chosen_count = count
    cv2.setNumThreads(count)
    # Each BLAS thread reserves memory, so never start more than there are cores.
    threadpool_limits(min(count, os.cpu_count() or 1))


def thread_count() -> int:
    """Threads that the caller may use: one inside a worker, and by default every core."""
    if getattr(_worker, "active", False):
        return 1
    if _chosen_count is not None:
        return _chosen_count
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def kernel(**options: Any) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Compile a function with Numba's `options`, free of the GIL and cached on disk."""
    from numba import njit

    def compiled(function: Callable[..., R]) -> Callable[..., R]:
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # Neither the install nor a home can be written, as in a container.
            return njit(nogil=True, **options)(function)

    return compiled


def parallel_map(
    function: Callable[[T], R],
    items: Sequence[T],
    label: str | None = None,
    *,
    at_most: int | None = None,
) -> list[R]:
    """Apply `function` to every item on the threads. A `label` turns on progress.

    `at_most` limits the threads, for items that each take much memory.
    """
    return list(parallel_iter(function, items, label, at_most=at_most))


def parallel_iter(
    function: Callable[[T], R],
    items: Sequence[T],
    label: str | None = None,
    *,
    at_most: int | None = None,
) -> Iterator[R]:
    """Like `parallel_map`, but yield in order and hold only a few results at a time."""
    workers = min(thread_count(), len(items), at_most or len(items))
    results = _pooled(function, items, workers) if workers > 1 else map(function, items)
    return counted(results, label, len(items))


def _pooled(function: Callable[[T], R], items: Sequence[T], workers: int) -> Iterator[R]:
    pool = ThreadPoolExecutor(workers, initializer=setattr, initargs=(_worker, "active", True))
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
