"""Humminbird recordings: NAME.DAT beside a folder NAME with one SON file a beam."""

import mmap
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError
from sonarkit.io.clock import mend_times
from sonarkit.io.echoes import ECHO, ENCODINGS, PORT, STARBOARD, pair_sides
from sonarkit.io.log import Contents, no_side_scan
from sonarkit.io.options import LogOptions
from sonarkit.io.records import MAX_RECORD_BYTES, Damage, Framing, read_head, values_at, walk
from sonarkit.io.series import positive, usual
from sonarkit.io.tracks import Readings, Series

_MARK = b"\xc0\xde\xab\x21"
_END_OF_TAGS = 0x21
_TAGS = {"ms": 0x81, "x": 0x82, "y": 0x83, "heading": 0x84, "depth_dm": 0x87, "hertz": 0x92}
_TAGS |= {"beam": 0x50, "count": 0xA0}
_PING = np.dtype([(name, "u4") for name in _TAGS] + [("offset", "i8")])
_SIDE_OF_BEAM = {2: PORT, 3: STARBOARD}
_SIDE_FILES = ("B002.SON", "B003.SON")

_EARTH_RADIUS_M = 6378388.0
_LATITUDE_STRETCH = 1.0067642927
# PINGVerter's estimate for fresh water at 10 degrees C. Sound travels faster in salt water.
_FRESH_SPACING_M = 0.018767
_SALT_SPEED_RATIO = 1.028
_YEAR_2000, _YEAR_2100 = 946_684_800, 4_102_444_800


class _Pings(Framing):
    marker = re.compile(_MARK)
    _header = re.compile(
        _MARK + rb"(?:\xa0(....)|[\x80-\x9f\xa1-\xff]....|[^\x21\x80-\xff].){1,64}\x21", re.DOTALL
    )

    def length(self, data: mmap.mmap, at: int) -> int:
        header = self._header.match(data, at)
        if header is None or header[1] is None:
            return 0
        length = header.end() - at + int.from_bytes(header[1], "big")
        return length if length < MAX_RECORD_BYTES else 0


@dataclass(frozen=True)
class Recording:
    """The parts of one recording. `dat` is None where it has been lost."""

    folder: Path
    dat: Path | None

    @property
    def main(self) -> Path:
        return self.dat or self.folder


def recording_of(path: Path) -> Recording | None:
    """The recording that a DAT, a SON or a folder belongs to."""
    head = read_head(path)
    if path.is_dir():
        if not _son_files(path):
            return None
        folder = path
    elif head.startswith(_MARK) or path.name.upper() in _SIDE_FILES:
        folder = path.parent
    else:
        # A DAT has no signature to speak of, so its folder is the better evidence.
        like_dat = len(head) in (64, 96) and head[0] in b"\xc1\xc2\xc3"
        if not like_dat and path.suffix.lower() != ".dat":
            return None
        folder = _sibling(path, path.stem) or path.with_suffix("")
        return Recording(folder, path) if like_dat or _son_files(folder) else None
    if folder.name in ("", ".."):
        folder = folder.resolve()
    return Recording(folder, _sibling(folder, f"{folder.name}.DAT"))


def _sibling(path: Path, name: str) -> Path | None:
    """The entry of that name beside `path`, whatever a copy has done to its case."""
    if (path.parent / name).exists():
        return path.parent / name
    return next((e for e in sorted(path.parent.iterdir()) if e.name.lower() == name.lower()), None)


def _son_files(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.glob("[!.]*.[Ss][Oo][Nn]")) if file.is_file()]


def decode(path: Path, options: LogOptions, damage: Damage) -> Contents:
    recording = recording_of(path)
    if recording is None or not (sons := _son_files(recording.folder)):
        raise InputError(
            f"{path} belongs to a Humminbird recording, but there is no folder {path.stem} of SON "
            "files beside it; copy the DAT and its folder from the card together"
        )
    files = _side_files(sons)
    sides = [_scan(files[side], damage) if side in files else np.empty(0, _PING) for side in (0, 1)]
    if not any(map(len, sides)):
        raise no_side_scan(recording.main, damage, "only down-looking beams")
    for name, pings in zip(_SIDE_FILES, sides, strict=True):
        if not len(pings):
            damage.missing_file = name
    start, salt = _read_dat(recording.dat)
    spacing_m = _FRESH_SPACING_M * (_SALT_SPEED_RATIO if salt else 1)
    table, pings, seconds = _pair(sides, spacing_m)

    notes = []
    if options.spacing_m is None:
        notes.append(f"Humminbird logs no range; {100 * spacing_m:.2f} cm a sample is an estimate")
    if start is None:
        notes.append("no DAT file gives the start time, so times count from the first ping")
    some_file = next(iter(files.values()))
    return Contents(
        echoes=table,
        readings=Readings(
            time=seconds - seconds[0] if start is None else start + seconds,
            dated=start is not None,
            geographic=True,
            sensor=[Series(_longitude_latitude(pings))],
            grid_m=1.0,
            # The upper half is probably a validity flag; it is not trusted, as zero is missing.
            headings=[Series((pings["heading"] & 0xFFFF) / 10)],
            altitude_m=pings["depth_dm"] / 10,
        ),
        sample_files=(files.get(PORT, some_file), files.get(STARBOARD, some_file)),
        other_files=(recording.dat,) if recording.dat else (),
        frequencies_khz=(frequency := usual(positive(pings["hertz"] / 1000, 5000)),),
        band=options.choose_band(str(path), [frequency]),
        scale="display",
        notes=notes,
    )


def _side_files(sons: list[Path]) -> dict[int, Path]:
    """Each side's file: by its standard name, or else by the beam that its first ping names."""
    named = {_SIDE_FILES.index(f.name.upper()): f for f in sons if f.name.upper() in _SIDE_FILES}
    for son in sons:
        if son not in named.values() and _Pings._header.match(head := read_head(son)):
            beam = int(_tags(head + bytes(4), np.array([0]))["beam"][0])
            if beam in _SIDE_OF_BEAM:
                named.setdefault(_SIDE_OF_BEAM[beam], son)
    return named


def _scan(path: Path, damage: Damage) -> np.ndarray:
    found = [np.empty(0, _PING)]
    for batch in walk(path, 0, _Pings(), damage):
        pings = _tags(batch.data, batch.starts)
        pings["offset"] += batch.base
        found.append(pings[pings["count"] > 0])
    return np.concatenate(found)


def _tags(data: mmap.mmap | bytes, starts: np.ndarray) -> np.ndarray:
    """Walk the tags of many sound headers in step."""
    pings = np.zeros(len(starts), _PING)
    rows, at = np.arange(len(starts)), starts + len(_MARK)
    while len(rows):
        tags = values_at(data, at, "u1")
        ended = tags == _END_OF_TAGS
        pings["offset"][rows[ended]] = at[ended] + 1
        rows, at, tags = rows[~ended], at[~ended], tags[~ended]
        for name, tag in _TAGS.items():
            if (here := tags == tag).any():
                pings[name][rows[here]] = values_at(
                    data, at[here] + 1, "u1" if tag < 0x80 else ">u4"
                )
        at = at + np.where(tags < 0x80, 2, 5)
    return pings


def _read_dat(path: Path | None) -> tuple[int | None, bool]:
    """The start in Unix seconds if there is one, and whether the water is salt."""
    dat = read_head(path) if path else b""
    if len(dat) < 24 or re.search(rb"[ -~]{16}", dat[:48]):
        return None, False  # Cut short, or an Onix's text.
    solix = len(dat) >= 96
    start = int.from_bytes(dat[20:24], "little" if solix else "big")
    salt = dat[1] in ((2, 3) if solix else (1, 2))
    return (start if _YEAR_2000 < start < _YEAR_2100 else None), salt


def _pair(sides: list[np.ndarray], spacing_m: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The echo table, and each ping's header and seconds. Sides share no number, only a time."""
    times = [mend_times(pings["ms"] / 1000) for pings in sides if len(pings)]
    intervals = np.concatenate([np.diff(time) for time in times])
    tolerance = 0.4 * (usual(intervals) or 0.05)
    order = np.argsort(np.concatenate(times), kind="stable")
    seconds, pings = np.concatenate(times)[order], np.concatenate(sides)[order]
    echoes = np.zeros(len(pings), ECHO)
    echoes["offset"], echoes["count"] = pings["offset"], pings["count"]
    echoes["encoding"], echoes["gain"], echoes["spacing_m"] = ENCODINGS["u1"], 1, spacing_m
    side = (order >= len(sides[PORT])).astype(np.int8)
    table, first = pair_sides(echoes, side, np.r_[0, np.cumsum(np.diff(seconds) > tolerance)])
    return table, pings[first], seconds[first]


def _longitude_latitude(pings: np.ndarray) -> np.ndarray:
    x, y = (pings[axis].astype(np.int32) / _EARTH_RADIUS_M for axis in "xy")
    return np.degrees([x, np.arctan(_LATITUDE_STRETCH * np.sinh(y))])
