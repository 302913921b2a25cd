"""Tell a log's format from its content, and hand it to that format's decoder."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.errors import InputError, OptionError
from sonarkit.io import humminbird, jsf, lowrance, xtf
from sonarkit.io.log import Contents, Log, make_log
from sonarkit.io.options import LogOptions
from sonarkit.io.output import PathLike
from sonarkit.io.records import Damage, Framing, holds_records, read_head

_DECODERS: dict[str, Callable[[Path, LogOptions, Damage], Contents]] = {
    "XTF": xtf.decode,
    "JSF": jsf.decode,
    "Humminbird": humminbird.decode,
    "Lowrance SL2": partial(lowrance.decode, 2),
    "Lowrance SL3": partial(lowrance.decode, 3),
}
SUFFIXES = {".xtf": "XTF", ".jsf": "JSF", ".sl2": "Lowrance SL2", ".sl3": "Lowrance SL3"}
# These formats need no file header, so a log whose first bytes are damaged can still be read.
_SELF_CONTAINED: dict[str, Callable[[], Framing]] = {
    ".jsf": jsf.framing,
    ".sl2": partial(lowrance.Frames, 2),
    ".sl3": partial(lowrance.Frames, 3),
}
_LOOKALIKES = {
    (b"PK\x03\x04", b"\x1f\x8b", b"7z\xbc\xaf", b"Rar!"): "is a compressed archive; unpack it",
    (b"version https://git-lfs",): "is a Git LFS pointer; fetch the real file with git lfs pull",
    (b"\x89PNG", b"\xff\xd8\xff", b"II*\0", b"MM\0*", b"II+\0", b"BM", b"\x93NUMPY"): (
        "is an image and not a log; pass the recording itself"
    ),
}


def detect_format(path: PathLike) -> str | None:
    """ "XTF", "JSF", "Humminbird", "Lowrance SL2" or "Lowrance SL3"; None for anything else."""
    path = Path(path)
    if not (path.is_file() or path.is_dir()):
        return None
    head = read_head(path)
    if xtf.recognises(head):
        return "XTF"
    if jsf.recognises(head):
        return "JSF"
    if version := lowrance.version_of(head):
        return f"Lowrance SL{version}"
    if humminbird.recording_of(path):
        return "Humminbird"
    suffix = path.suffix.lower()
    if head and suffix in _SELF_CONTAINED and not _lookalike(head):
        return SUFFIXES[suffix] if holds_records(path, _SELF_CONTAINED[suffix]()) else None
    return None


def open_log(path: PathLike, **options: Any) -> Log:
    """Index a log and clean its navigation, without reading its samples.

    A damaged log gives every sound ping, and one `SonarkitWarning` that says what was lost.

    Args:
        path: An XTF, JSF, SL2 or SL3 file, or a Humminbird recording's DAT, SON or folder.
        options: The fields of `LogOptions`, such as `frequency_khz` or `layback_m`.

    Example:
        log = open_log("line07.xtf")
        for start in range(0, len(log), 1000):
            swath = log.read(start, start + 1000)
    """
    path, chosen = Path(path), checked_options(options)
    format = detect_format(path)
    if format is None:
        raise InputError(f"{path} {_why_not_a_log(path)}")
    damage = Damage()
    # Corrupt fields hold infinities and signalling NaNs, which the decoders weed out by value.
    with np.errstate(all="ignore"):
        contents = _DECODERS[format](path, chosen, damage)
        if SUFFIXES.get(path.suffix.lower(), format) != format:
            contents.notes.append(f"the file is named {path.suffix}, but holds {format}")
        return make_log(format, contents, damage, chosen)


def checked_options(options: dict[str, Any]) -> LogOptions:
    known = [field.name for field in fields(LogOptions)]
    if unknown := [name for name in options if name not in known]:
        raise OptionError(f"unknown option {unknown[0]}; choose from {', '.join(known)}")
    return LogOptions(**options)


def _lookalike(head: bytes) -> str | None:
    return next((why for starts, why in _LOOKALIKES.items() if head.startswith(starts)), None)


def _why_not_a_log(path: Path) -> str:
    if not path.exists():
        return "does not exist; check the path"
    if path.is_dir():
        return "is a folder and not a log; name an XTF, JSF, DAT, SL2 or SL3 file"
    head = read_head(path)
    if not head:
        return "is empty; copy it again"
    if why := _lookalike(head):
        return why
    held = "text" if b"\0" not in head and head[:64].isascii() else "data of an unknown kind"
    held = held if any(head) else "only zeros at its start"
    if expected := SUFFIXES.get(path.suffix.lower()):
        return f"is not {expected}, despite its name: it holds {held}; copy or export it again"
    return (
        f"holds {held}, in no format that sonarkit reads; pass XTF, JSF, Humminbird DAT, "
        "Lowrance SL2 or SL3, or an image where one is accepted"
    )


def find_logs(paths: Iterable[PathLike]) -> list[Path]:
    """The given files, and the logs in the given folders and below, each recording once.

    In folders, hidden and stray files are passed over. A file with a log's suffix is kept even
    if it is not one, so that opening it tells the user what is wrong.
    """
    found: dict[Path, Path] = {}
    for given in map(Path, paths):
        for path in _logs_below(given) if given.is_dir() else [given]:
            recording = humminbird.recording_of(path) if path.exists() else None
            log = recording.main if recording else path
            found.setdefault(log.resolve(), log)
    return list(found.values())


def _logs_below(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.is_file() and not hidden and (path.suffix.lower() in SUFFIXES or _is_log(path)):
            yield path


def _is_log(path: Path) -> bool:
    try:
        return detect_format(path) is not None
    except PermissionError:
        return False
