"""Walk the records of a binary log, step over damage, and pick fields out of many at once.

Files are mapped a window at a time, so memory and address space stay small for any size of log.
"""

import mmap
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError

Layout = dict[str, tuple[int, str]]
"""Field name to byte offset and NumPy type."""
Window = tuple[mmap.mmap, int]
"""Mapped bytes, and the offset in the file of the first."""

MAX_RECORD_BYTES = 2**24
_BATCH_BYTES = 2**25
_STEADY_RECORDS = 16


@dataclass
class Damage:
    """What a log lost, gathered while it is opened so that the user gets one warning."""

    skipped_bytes: int = 0
    places: int = 0
    first_byte: int = 0
    cut_bytes: int = 0
    bad_records: int = 0
    missing_file: str = ""

    def skip(self, start: int, stop: int, size: int) -> None:
        if stop == size:
            self.cut_bytes += stop - start
            return
        if not self.places:
            self.first_byte = start
        self.places += 1
        self.skipped_bytes += stop - start

    def describe(self) -> str:
        """The losses in words; empty when there are none."""
        losses = {
            f"{self.skipped_bytes:,} unreadable bytes in {self.places:,} place(s) from byte "
            f"{self.first_byte:,}": self.places,
            f"{self.cut_bytes:,} cut or stray bytes at the end": self.cut_bytes,
            f"{self.bad_records:,} record(s) with impossible contents": self.bad_records,
            f"the side in {self.missing_file}, which is missing or empty": self.missing_file,
        }
        return " and ".join(words for words, happened in losses.items() if happened)


class Framing:
    """How a format marks where its records start and end."""

    marker: re.Pattern[bytes]
    sizing: tuple[tuple[int, str], ...] = ()  # fields that alone decide `length`, if there are such
    base = 0  # where in the file `data` begins

    def length(self, data: mmap.mmap, at: int) -> int:
        """The length that a record header at `at` claims, or 0 if no believable one is there."""
        raise NotImplementedError

    def candidates(self, data: mmap.mmap, start: int, stop: int) -> Iterator[int]:
        """Rising offsets in [start, stop) where a record may begin."""
        while (found := self.marker.search(data, start, stop + 16)) and found.start() < stop:
            yield found.start()
            start = found.start() + 1


class MarkedFraming(Framing):
    """Records that begin with a 16-bit mark and state a 32-bit length.

    The length leaves out `uncounted` bytes of header.
    """

    def __init__(self, mark: int, length_at: int, uncounted: int = 0) -> None:
        self._mark, self._uncounted, self._shortest = mark, uncounted, length_at + 4
        self._start = struct.Struct(f"<H{length_at - 2}xI").unpack_from
        self.sizing = ((0, "<u2"), (length_at, "<u4"))
        # The top byte of a believable length is zero.
        pattern = re.escape(struct.pack("<H", mark)) + b".{%d}\0" % (length_at + 1)
        self.marker = re.compile(pattern, re.DOTALL)

    def length(self, data: mmap.mmap, at: int) -> int:
        try:
            mark, length = self._start(data, at)
        except struct.error:
            return 0
        length += self._uncounted
        return length if mark == self._mark and self._shortest <= length < MAX_RECORD_BYTES else 0


@dataclass(frozen=True)
class Batch:
    """Whole records in a window of the file. `starts` count from the window, which is at `base`."""

    data: mmap.mmap
    base: int
    starts: np.ndarray
    lengths: np.ndarray


def read_head(path: Path) -> bytes:
    """Enough of a file's start to tell what it is. Empty for a folder."""
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(2048)


def holds_records(path: Path, framing: Framing) -> bool:
    """Whether three records follow one another anywhere in the first megabyte."""
    data, _ = map_window(path, 0, min(path.stat().st_size, 2**20))
    for at in framing.candidates(data, 0, len(data)):
        second = at + framing.length(data, at)
        third = second + framing.length(data, second)
        if at < second < third and framing.length(data, third):
            return True
    return False


def map_window(path: Path, start: int, stop: int) -> Window:
    """Map bytes [start, stop). The pages are released when the last array that views them goes."""
    base = start - start % mmap.ALLOCATIONGRANULARITY
    with path.open("rb") as file:
        try:
            return mmap.mmap(file.fileno(), stop - base, access=mmap.ACCESS_READ, offset=base), base
        except ValueError:
            raise InputError(f"{path} has shrunk since it was opened; open it again") from None


def walk(path: Path, position: int, framing: Framing, damage: Damage) -> Iterator[Batch]:
    """Yield every whole record from `position` on, and add what lies between them to `damage`."""
    size = path.stat().st_size
    known_lengths: set[int] = set()
    lost_from = None
    while position < size:
        reach = min(size, position + _BATCH_BYTES + 3 * MAX_RECORD_BYTES)
        data, base = map_window(path, position, reach)
        framing.base = base
        at, end = position - base, len(data)
        stop = min(at + _BATCH_BYTES, end)
        starts: list[int] = []
        lengths: list[int] = []
        streak = 0
        length = framing.length(data, at)
        while at < stop:
            if lost_from is not None:
                at = _next_record(framing, data, at, stop, known_lengths)
                if at == stop:
                    break
                damage.skip(lost_from, base + at, size)
                lost_from, length = None, framing.length(data, at)
            after = at + length
            whole = length > 0 and after <= end
            following = framing.length(data, after) if whole else 0
            if whole and not (following and length in known_lengths):
                # A record that was cut, or whose length is corrupt, covers the start of others.
                whole = _next_record(framing, data, at + 1, after, known_lengths) == after
            if whole:
                starts.append(at)
                lengths.append(length)
                known_lengths.add(length)
                streak = streak + 1 if following == length else 0
                if streak > _STEADY_RECORDS and framing.sizing:
                    alike = _count_alike(framing, data, after, length, stop, 16 * streak)
                    starts += range(after, after + alike * length, length)
                    lengths += [length] * alike
                    after, streak = after + alike * length, alike
                at, length = after, following
            else:
                lost_from = base + at
                at += 1
        position = base + at
        if starts:
            yield Batch(data, base, np.array(starts), np.array(lengths))
    if lost_from is not None:
        damage.skip(lost_from, size, size)


def _count_alike(
    framing: Framing, data: mmap.mmap, at: int, length: int, stop: int, most: int
) -> int:
    """How many records from `at` on have its length and are followed by one more such."""
    starts = np.arange(at, min(stop - length, at + most * length), length)
    alike = np.ones(len(starts), bool)
    for offset, dtype in framing.sizing:
        values = values_at(data, starts + offset, dtype)
        alike &= values == values[:1]
    return max(int(np.cumprod(alike).sum()) - 1, 0)


def _next_record(
    framing: Framing, data: mmap.mmap, start: int, stop: int, known_lengths: set[int]
) -> int:
    """The first record in [start, stop), or `stop`. Samples can imitate a marker by chance."""
    for at in framing.candidates(data, start, stop):
        length = framing.length(data, at)
        after = at + length
        if not length or after > len(data):
            continue
        if length in known_lengths or after == len(data) or framing.length(data, after):
            return at
    return stop


def values_at(data: mmap.mmap | bytes, starts: np.ndarray | slice, dtype: str) -> np.ndarray:
    """One value from each byte offset, aligned or not."""
    count = max(len(data) - np.dtype(dtype).itemsize + 1, 0)
    return np.ndarray(count, dtype, data, strides=(1,))[starts]


def fields_at(data: mmap.mmap | bytes, starts: np.ndarray, layout: Layout) -> np.ndarray:
    """A structured array of the layout's fields, for the structures that begin at `starts`."""
    table = np.empty(len(starts), [(name, dtype) for name, (_, dtype) in layout.items()])
    for name, (offset, dtype) in layout.items():
        table[name] = values_at(data, starts + offset, dtype)
    return table


def joined(tables: list[np.ndarray]) -> np.ndarray:
    """Concatenate tables of one type as bytes; NumPy would copy them field by field."""
    return np.concatenate([table.view(np.uint8) for table in tables]).view(tables[0].dtype)


def structure(layout: Layout, size: int) -> np.dtype:
    """The layout as it lies in the file."""
    offsets, formats = zip(*layout.values(), strict=True)
    return np.dtype(
        {"names": list(layout), "formats": formats, "offsets": offsets, "itemsize": size}
    )
