"""Keep stage results in files, and name them by what they were made from.

A file is a line of JSON and then its arrays' bytes. Nothing is pickled: a work folder may have
come from somebody else.
"""

import hashlib
import json
import os
import sys
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

import sonarkit
from sonarkit.errors import InputError
from sonarkit.io.output import replacing
from sonarkit.nets import WEIGHTS


def save(path: Path, content: Any) -> None:
    """Store numbers, text, arrays, lists, tuples and sonarkit's own dataclasses."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        file.write(_serialised(content))
        file.flush()
        os.fsync(file.fileno())


def load(path: Path) -> Any:
    header, _, blob = path.read_bytes().partition(b"\n")

    def restore(entry: dict[str, Any]) -> Any:
        match entry:
            case {"array": [dtype, shape, offset, count]}:
                return np.frombuffer(blob, dtype, count, offset).reshape(shape).copy()
            case {"tuple": items}:
                return tuple(items)
            case {"class": [module, name], "fields": values} if module.startswith("sonarkit."):
                kind = vars(sys.modules[module])[name]
                if isinstance(kind, type) and is_dataclass(kind):
                    return kind(**dict(values))
        raise ValueError(entry)

    try:
        return json.loads(header, object_hook=restore)
    except (ValueError, TypeError, KeyError, AttributeError):
        path.unlink()
        raise InputError(
            f"{path} was damaged and has been removed; run the command again"
        ) from None


def key_of(*ingredients: Any) -> str:
    """A name for whatever this program makes from these ingredients."""
    return hashlib.sha256(_serialised([program_digest(), ingredients])).hexdigest()[:24]


@cache
def program_digest() -> str:
    """Changes with sonarkit's version and with any of its weights."""
    return f"{sonarkit.__version__} {digest_files(*sorted(WEIGHTS.glob('*.onnx')))}"


def digest_files(*paths: Path) -> str:
    """The SHA-256 of the files, end to end."""
    digest = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def _serialised(content: Any) -> bytes:
    blob = bytearray()

    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            offset = len(blob)
            blob.extend(value.tobytes())
            return {"array": [value.dtype.str, value.shape, offset, value.size]}
        if isinstance(value, tuple):
            return {"tuple": list(map(plain, value))}
        if isinstance(value, list):
            return list(map(plain, value))
        if is_dataclass(value):
            values = [[field.name, plain(getattr(value, field.name))] for field in fields(value)]
            return {"class": [type(value).__module__, type(value).__name__], "fields": values}
        return value.item() if isinstance(value, np.generic) else value

    return json.dumps(plain(content)).encode() + b"\n" + blob
