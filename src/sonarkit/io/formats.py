"""Tell a log's format from its content, and hand it to that format's decoder."""

import errno
import os
from collections.abc import Iterable
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.errors import InputError, OptionError
from sonarkit.io import xtf
from sonarkit.io.log import Log, make_log
from sonarkit.io.options import LogOptions
from sonarkit.io.output import PathLike
from sonarkit.io.records import Damage

_DECODERS = {"XTF": xtf.decode}


def detect_format(path: PathLike) -> str | None:
    if not Path(path).is_file():
        return None
    with Path(path).open("rb") as file:
        return "XTF" if xtf.recognises(file.read(1024)) else None


def open_log(path: PathLike, **options: Any) -> Log:
    format = detect_format(path)
    if format is None:
        raise InputError(f"{path} is not a side-scan log")
    damage, chosen = Damage(), LogOptions(**options)
    with np.errstate(all="ignore"):
        return make_log(format, _DECODERS[format](Path(path), chosen, damage), damage, chosen)


def find_logs(paths: Iterable[PathLike]) -> list[Path]:
    return [
        f
        for p in map(Path, paths)
        for f in (sorted(filter(detect_format, p.rglob("*"))) if p.is_dir() else [p])
    ]
