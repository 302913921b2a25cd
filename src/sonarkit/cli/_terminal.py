"""Progress, warnings and errors on standard error."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_SECONDS = 1.0
_LOG_EVERY_SECONDS = 5.0


def tell(message: str) -> None:
    print(printable(message), file=sys.stderr, flush=True)


def printable(line: str) -> str:
    """Control characters from a file or its name must not reach the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in line)


def describe_fault(error: OSError, name: object = None) -> str:
    """The file, the system's cause and a remedy. Of a rename, it is the new name that matters."""
    name = error.filename2 or error.filename or name
    remedy = "check the path and the free space"
    if isinstance(error, PermissionError):
        # Windows will not replace a file that a spreadsheet or a GIS has open.
        remedy = "check its rights, and close any program that has it open"
    return f"{f'{name}: ' if name else ''}{error.strerror or error}; {remedy}"


def show_warning(message: Warning | str, *_where: object, **_more: object) -> None:
    tell(f"warning: {message}")


class ProgressDisplay:
    """Bars on a terminal, an occasional line in a log, and nothing for quick work."""

    def __init__(self) -> None:
        self._quiet_until = time.monotonic() + _QUIET_SECONDS
        self._bars: Progress | None = None
        self._tasks: dict[str, TaskID] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self._clear()

    def update(self, label: str, done: int, total: int) -> None:
        if time.monotonic() < self._quiet_until:
            return
        if sys.stderr.isatty():
            self._draw(label, done, total)
        else:
            tell(f"{label}: {done} of {total}")
            self._quiet_until = time.monotonic() + _LOG_EVERY_SECONDS

    def _draw(self, label: str, done: int, total: int) -> None:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if self._bars is None:
            self._bars = Progress(console=Console(stderr=True), transient=True)
            self._bars.start()
        if label not in self._tasks:
            self._tasks[label] = self._bars.add_task(escape(label))
        self._bars.update(self._tasks[label], completed=done, total=total)
        if done == total:
            self._bars.remove_task(self._tasks.pop(label))
        if not self._tasks:
            # While the bars are live, rich takes over standard output.
            self._clear()

    def _clear(self) -> None:
        if self._bars is not None:
            self._bars.stop()
        self._bars = None
        self._tasks.clear()
