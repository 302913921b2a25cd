"""What sonarkit raises and warns. Every message is one line: the file, the cause, the remedy."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


class SonarkitError(Exception):
    """Base of every fault that the user can put right."""


class InputError(SonarkitError, ValueError):
    """A file or an array cannot be used. The command exits with 1."""


class NavigationError(InputError):
    """The job needs positions that the input lacks."""


class OptionError(SonarkitError, ValueError):
    """An option is unknown, out of range or at odds with another. The command exits with 2."""


class SonarkitWarning(UserWarning):
    """The job went on, but something was lost or had to be assumed."""


def warn(message: str) -> None:
    """Issue a `SonarkitWarning`."""
    if (collected := _collected.get()) is None:
        warnings.warn(message, SonarkitWarning, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """Keep this thread's `warn` messages in a list. `catch_warnings` is unsafe on threads."""
    messages: list[str] = []
    token = _collected.set(messages)
    try:
        yield messages
    finally:
        _collected.reset(token)
