"""Progress of long work. The library is silent until a caller installs a reporter."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")
Reporter = Callable[[str, int, int], None]

_reporter: ContextVar[Reporter | None] = ContextVar("reporter", default=None)


@contextmanager
def reporting(reporter: Reporter | None) -> Iterator[None]:
    """Call `reporter(label, done, total)` as work advances inside the block."""
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def counted(items: Iterable[T], label: str | None, total: int) -> Iterator[T]:
    """Yield `items`, and report each one once the caller has finished with it."""
    reporter = _reporter.get()
    if reporter is None or label is None:
        yield from items
        return
    reporter(label, 0, total)
    for done, item in enumerate(items, start=1):
        yield item
        reporter(label, done, total)
