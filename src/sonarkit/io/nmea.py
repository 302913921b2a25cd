"""Positions and headings from NMEA 0183 sentences."""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from operator import xor

import numpy as np

from sonarkit.io.tracks import Series

# Sentence to the index of its latitude and of its status, in order of preference.
_POSITIONS = {b"GGA": (2, 6), b"RMC": (3, 2), b"GLL": (1, 6)}
_NO_FIX = ([b"0"], [b"V"])
# Sentence to the index of its angle: true heading, then course over the ground.
_HEADINGS = {b"HDT": 1}
_COURSES = {b"RMC": 8, b"VTG": 1}
_ANGLES = _HEADINGS | _COURSES


def parse_sentences(
    sentences: Iterable[tuple[float, bytes]],
) -> tuple[list[Series], list[Series], list[Series]]:
    """Positions, headings and courses from timed sentences. Garbled ones are passed over."""
    fixes, angles = defaultdict(list), defaultdict(list)
    for time, sentence in sentences:
        body, _, checksum = sentence.strip(b"$\0\r\n ").partition(b"*")
        kind, fields = body[2:5], body.split(b",")
        if kind not in _POSITIONS and kind not in _ANGLES:
            continue
        try:
            if checksum and int(checksum[:2], 16) != reduce(xor, body):
                continue
            if kind in _POSITIONS:
                at, status = _POSITIONS[kind]
                if fields[status : status + 1] in _NO_FIX:
                    continue
                x, y = _degrees(*fields[at + 2 : at + 4]), _degrees(*fields[at : at + 2])
                fixes[kind].append((time, x, y))
            if kind in _ANGLES:
                angles[kind].append((time, float(fields[_ANGLES[kind]])))
        except (ValueError, IndexError, TypeError):
            continue
    tables = (np.array(fixes[kind]).T for kind in _POSITIONS if kind in fixes)
    headings, courses = (
        [Series(*np.array(angles[kind]).T[::-1]) for kind in kinds if kind in angles]
        for kinds in (_HEADINGS, _COURSES)
    )
    return [Series(table[1:], table[0]) for table in tables], headings, courses


def _degrees(value: bytes, hemisphere: bytes) -> float:
    degrees, minutes = divmod(float(value), 100)
    return (degrees + minutes / 60) * (-1 if hemisphere in (b"S", b"W") else 1)
