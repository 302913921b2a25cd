"""Read control points, things on the seabed whose true place is known, from a CSV file."""

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path

from sonarkit.errors import InputError

DEFAULT_SIGMA_M = 0.5
MAX_BYTES = 5_000_000

_SYNONYMS = {"lon": "longitude", "long": "longitude", "lat": "latitude"}
_SYNONYMS |= {"easting": "x", "northing": "y"}
_PAIRS = (("longitude", "latitude"), ("x", "y"))
_HEADER = (
    "name its columns longitude, latitude (or x, y) for the true place, and mosaic_longitude, "
    "mosaic_latitude (or mosaic_x, mosaic_y; or file, ping, across_m) for where it was seen"
)


@dataclass(frozen=True)
class Place:
    """Longitude and latitude in WGS 84 if `in_degrees`, or else x and y on the mosaic's map."""

    x: float
    y: float
    in_degrees: bool


@dataclass(frozen=True)
class Sample:
    """A ping of a file, and a ground range that is positive to starboard."""

    file: str
    ping: float
    across_m: float


@dataclass(frozen=True)
class ControlPoint:
    """`seen` is a sample, or a place in the mosaic as it comes out without control points."""

    name: str
    true: Place
    seen: Place | Sample
    sigma_m: float


def read_control(path: Path) -> list[ControlPoint]:
    """Read a table as spreadsheets save it: commas, semicolons or tabs, and any title above."""
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is missing or over 5 MB; name a CSV file of control points")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not plain UTF-8 text; save it as CSV UTF-8")
    for delimiter in ",;\t":
        reader = csv.reader(text.splitlines(True), delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
        except csv.Error as error:
            raise InputError(f"{path} line {reader.line_num}: {error}; check its quotes") from None
        for index, (_, cells) in enumerate(rows):
            header = [_column_name(cell) for cell in cells]
            if any(set(pair) <= set(header) for pair in _PAIRS):
                return _points(path, header, rows[index + 1 :])
    raise InputError(f"{path} has no header row that can be read; {_HEADER}")


def _points(path: Path, header: list[str], rows: list[tuple[int, list[str]]]) -> list[ControlPoint]:
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path} has two columns called {twice[0]}; keep one")
    points = []
    for number, cells in rows:
        if not any(cells) or cells[0].startswith("#") or list(map(_column_name, cells)) == header:
            continue
        where = f"{path} line {number}"
        if any(cells[len(header) :]):
            raise InputError(f"{where} has more cells than the header; write decimals with a point")
        row = {name: cell for name, cell in zip(header, cells, strict=False) if cell}
        true, seen = _place(row, "", where), _place(row, "mosaic_", where)
        sample = None
        if {"file", "ping", "across_m"} <= set(row):
            sample = Sample(row["file"], *(_number(row, n, where) for n in ("ping", "across_m")))
        if true is None or (sighted := sample or seen) is None:
            raise InputError(f"{where} lacks the true place or the seen one; {_HEADER}")
        sigma_m = _number(row, "sigma_m", where) if "sigma_m" in row else DEFAULT_SIGMA_M
        if sigma_m <= 0:
            raise InputError(f"{where}: sigma_m is {sigma_m:g}; give an uncertainty above 0")
        points.append(ControlPoint(row.get("name", f"line {number}"), true, sighted, sigma_m))
    if not points:
        raise InputError(f"{path} has no rows below its header; add a row for each control point")
    return points


def _column_name(cell: str) -> str:
    """ "Mosaic Lat (deg)" is mosaic_latitude, and "Sigma (m)" is sigma_m."""
    words = [_SYNONYMS.get(word, word) for word in re.findall(r"[a-z0-9]+", cell.lower())]
    name = "_".join(word for word in words if word not in ("m", "deg", "degrees", "true"))
    return f"{name}_m" if name in ("sigma", "across") else name


def _place(row: dict[str, str], prefix: str, where: str) -> Place | None:
    for pair in _PAIRS:
        if all(prefix + name in row for name in pair):
            x, y = (_number(row, prefix + name, where) for name in pair)
            in_degrees = pair == _PAIRS[0]
            if in_degrees and (abs(x) > 360 or abs(y) > 90):
                raise InputError(f"{where}: {x:g}, {y:g} is no place; give decimal degrees")
            return Place(x, y, in_degrees)
    return None


def _number(row: dict[str, str], name: str, where: str) -> float:
    text = row[name].replace("\N{MINUS SIGN}", "-").removesuffix("\N{DEGREE SIGN}")
    # A mark that another follows can only separate thousands.
    if thousands := re.fullmatch(r"\d{1,3}([.,\s])\d{3}(?=\D)(\1\d{3})*((?!\1)[.,]\d+)?", text):
        text = text.replace(thousands[1], "")
    # In a count of pings, 1,234 and 1.234 are likely to mean thousands.
    grouped = name == "ping" and re.fullmatch(r"\d{1,3}[.,]\d{3}", text)
    try:
        value = math.nan if grouped else float(text.replace(",", "."))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(
            f"{where}: {name} is {row[name]!r}; write a plain decimal number, with no "
            "thousands separator, unit or compass letter"
        )
    return value
