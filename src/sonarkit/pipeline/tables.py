"""navigation.csv and ties.geojson."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.geometry import transform_points
from sonarkit.io.output import write_csv
from sonarkit.model import LONGITUDE_LATITUDE
from sonarkit.navigation.solve import Correction
from sonarkit.pipeline.cleaning import Strip
from sonarkit.pipeline.sources import Source

_ROWS_AT_ONCE = 10_000


def by_source(strips: Sequence[Strip], columns: Sequence[np.ndarray]) -> dict[Source, np.ndarray]:
    """Join [ping, column] tables of strips into one for each file, NaN where it is not mapped."""
    tables: dict[Source, np.ndarray] = {}
    for strip, own in zip(strips, columns, strict=True):
        if strip.source not in tables:
            tables[strip.source] = np.full((strip.source.pings, own.shape[1]), np.nan)
        tables[strip.source][strip.stretch.first_ping :][: len(own)] = own
    return tables


def write_navigation(
    path: Path, strips: Sequence[Strip], corrections: Sequence[Correction]
) -> None:
    in_degrees = corrections[0].track.crs is not None
    position = ["longitude", "latitude"] if in_degrees else ["x", "y"]
    header = ["file", "ping", "time", *position, "heading_deg", "altitude_m", "shift_m", "sigma_m"]
    indices = defaultdict(list)
    for index, strip in enumerate(strips):
        indices[strip.source].append(index)

    def table(fixed: Correction) -> np.ndarray:
        track = fixed.track
        places = np.column_stack([track.x, track.y]).round(9 if in_degrees else 3)
        heading_deg = track.heading_deg.round(3) % 360
        rest = np.column_stack([heading_deg, track.altitude_m, fixed.shift_m, fixed.sigma_m])
        return np.hstack([places, rest.round(3)])

    def rows() -> Iterator[list[Any]]:
        for source, own in indices.items():
            values = by_source([strips[i] for i in own], [table(corrections[i]) for i in own])[
                source
            ]
            for start in range(0, source.pings, _ROWS_AT_ONCE):
                pings = slice(start, start + _ROWS_AT_ONCE)
                cells = zip(_times(source, pings), values[pings].tolist(), strict=True)
                for ping, (time, numbers) in enumerate(cells, start):
                    yield [source.name, ping, time, *numbers]

    write_csv(path, header, rows())


def _times(source: Source, pings: slice) -> list[Any]:
    """ISO 8601 in UTC, or seconds for a log that has no date."""
    assert source.track is not None
    seconds = source.track.time[pings]
    if not source.track.dated:
        return seconds.round(3).tolist()
    moments = np.rint(seconds * 1000).astype("datetime64[ms]")
    return np.datetime_as_string(moments, timezone="UTC").tolist()


def write_ties(
    path: Path, xy: np.ndarray, crs: str | None, properties: dict[str, np.ndarray]
) -> None:
    """A point for each tie, in WGS 84, or in the logs' own metres if `crs` is None."""
    points = transform_points(xy, crs, LONGITUDE_LATITUDE).round(8 if crs else 3)
    columns = [v.round(3) if v.dtype.kind == "f" else v for v in properties.values()]
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        for index, point in enumerate(points):
            feature = {
                "type": "Feature",
                "geometry": {"type": "Point", "coordinates": point.tolist()},
                "properties": {
                    n: c[index].item() for n, c in zip(properties, columns, strict=True)
                },
            }
            file.write("," * bool(index) + "\n" + json.dumps(feature, allow_nan=False))
        file.write("\n]}\n")
