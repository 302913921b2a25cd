"""Write files safely: never over an input, never half, and with text kept as text."""

import csv
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sonarkit.errors import InputError

PathLike = str | os.PathLike[str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise if any output is one of the inputs, under whatever name or link."""
    sources = {_identity(path) for path in map(Path, inputs) if path.exists()}
    for output in map(Path, outputs):
        if output.exists() and _identity(output) in sources:
            raise InputError(
                f"{output} is an input and would be overwritten; choose another output"
            )


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, which becomes `path` if the block succeeds."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield temporary
        temporary.replace(path)
    except OSError as error:
        if str(error.filename) == str(temporary):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):  # It must not hide the fault that left the file behind.
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as temporary:
        temporary.write_text(text, encoding="utf-8", errors="replace", newline="\n")


def write_json(path: PathLike, content: Any) -> None:
    """Write strict JSON: an unknown number must be passed as None, not NaN."""
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write a table. None and NaN are empty cells; pass numbers as numbers, already rounded."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([_cell(value) for value in row] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run it as a formula.
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return value if value == value else None


def _identity(path: Path) -> tuple[int, int | Path]:
    status = path.stat()
    # Some network drives on Windows number every file 0.
    return status.st_dev, status.st_ino or path.resolve()
