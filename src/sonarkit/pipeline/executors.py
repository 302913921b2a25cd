"""Run the same functions on this computer's threads, or on a Dask cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from sonarkit.errors import InputError, OptionError
from sonarkit.pipeline.storage import program_digest
from sonarkit.progress import counted
from sonarkit.threads import parallel_map, set_threads

# Applies a function to each item, under a label for the progress, and keeps the order.
Executor = Callable[[Callable[[Any], Any], Sequence[Any], str], list[Any]]

# A task holds up to 300 MB, and a survey keeps under 2 GB however many cores there are.
MOST_LOCAL_TASKS = 4
_MOST_SUBMITTED = 4096
_CONNECT_S = 10
_WAIT_FOR_WORKER_S = 60


@contextmanager
def executor_for(scheduler: str | None, shared: Path) -> Iterator[Executor]:
    """The local executor, or that of a scheduler whose workers can all see the path `shared`."""
    if scheduler is None:
        yield partial(parallel_map, at_most=MOST_LOCAL_TASKS)
        return
    try:
        from distributed import Client, KilledWorker
    except ImportError:
        raise OptionError('a scheduler needs Dask; pip install "sonarkit[cluster]"') from None
    try:
        client = Client(scheduler, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"no Dask scheduler answers at {scheduler}; start one, and give it as tcp://HOST:PORT"
        ) from None

    def results(function: Callable[[Any], Any], items: Sequence[Any]) -> Iterator[Any]:
        task = partial(_on_worker, program_digest(), shared, function)
        pending: deque[Any] = deque()
        for item in items:
            # Bound as one object, or Dask would search the arguments for keys of its own.
            pending.append(client.submit(partial(task, item), pure=False))
            if len(pending) > _MOST_SUBMITTED:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    def run(function: Callable[[Any], Any], items: Sequence[Any], label: str) -> list[Any]:
        try:
            return list(counted(results(function, items), label, len(items)))
        except KilledWorker:
            raise InputError(
                f"workers of {scheduler} keep dying; give them more memory and run this again"
            ) from None

    with client:
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER_S)
        except TimeoutError:
            raise InputError(f"{scheduler} has no workers; start some with dask worker") from None
        yield run


def _on_worker(program: str, shared: Path, function: Callable[[Any], Any], item: Any) -> Any:
    if program != program_digest():
        raise InputError("a Dask worker has another version of sonarkit; install the same on all")
    if not shared.exists():
        raise InputError(f"a Dask worker cannot see {shared}; write to a folder that all share")
    set_threads(1)
    return function(item)
