"""Write a log's waterfall, and the picture that shows where its bottom was tracked."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from sonarkit.correction.ground import to_ground_range
from sonarkit.correction.waterfall import Filter, Waterfall
from sonarkit.io.image import write_windows
from sonarkit.io.output import PathLike
from sonarkit.model import Raster, as_amplitude
from sonarkit.report.pictures import display_range, side_by_side, to_display

_VALUE_SUFFIXES = (".tif", ".tiff", ".npy")
_PREVIEWS, _PREVIEW_ROWS = 8, 48
_MAX_PINGS, _SIDE_PX = 4000, 500
_TRACKED, _LOGGED, _MISSED = (255, 40, 40), (0, 200, 255), (255, 220, 0)


def write_waterfall(waterfall: Waterfall, path: PathLike, despeckle: Filter | None = None) -> None:
    """Write in bounded memory: float32 values as .tif or .npy, or 8-bit greys as a picture."""
    pieces = waterfall.pieces(despeckle)
    header = Raster(np.empty((0, 0)), pixel_m=waterfall.pixel_m, name=waterfall.log.name)
    if Path(path).suffix.lower() not in _VALUE_SUFFIXES:
        rows = waterfall.shape[0]
        starts = range(0, rows, max(rows // _PREVIEWS, _PREVIEW_ROWS))
        preview = [waterfall.draw(slice(row, min(row + _PREVIEW_ROWS, rows))) for row in starts]
        limits = display_range(_toned(np.concatenate(preview)))
        header = replace(header, dtype="uint8", nodata=0)
        pieces = (
            (window, np.where(np.isnan(piece), piece, to_display(_toned(piece), limits).clip(1)))
            for window, piece in pieces
        )
    write_windows(path, header, waterfall.shape, pieces)


def bottom_picture(waterfall: Waterfall) -> np.ndarray:
    """RGB: the raw water column under the tracked and logged altitudes. Long logs are thinned."""
    log = waterfall.log
    pings = np.linspace(0, len(log) - 1, min(len(log), _MAX_PINGS)).astype(int)
    range_m = log.samples_per_side * log.spacing_m.max()
    shown_m = min(1.5 * waterfall.altitude_m.max() or range_m, range_m)
    rows = []
    for part in np.array_split(pings, max(len(pings) // 256, 1)):
        # Calling it ground range keeps the water column in.
        swath = replace(as_amplitude(log[part]), ground_range=True)
        rows.append(to_ground_range(swath, pixel_m=shown_m / _SIDE_PX, reach_m=shown_m).samples)
    picture = cv2.cvtColor(to_display(_toned(np.concatenate(rows))), cv2.COLOR_GRAY2RGB)
    tracked_m = waterfall.tracked_m[pings]
    for altitude_m, colour in (
        (log.track.altitude_m[pings], _LOGGED),
        (np.where(np.isnan(tracked_m), waterfall.altitude_m[pings], np.nan), _MISSED),
        (tracked_m, _TRACKED),
    ):
        row = np.flatnonzero((altitude_m > 0) & (altitude_m < shown_m))
        offset = (altitude_m[row] * _SIDE_PX / shown_m).astype(int)
        for column in (_SIDE_PX + offset, _SIDE_PX - 1 - offset):
            picture[row, column] = picture[row, np.maximum(column - 1, 0)] = colour
    key = f"Red: tracked. Yellow: missed, and bridged. Blue: logged. {shown_m:.1f} m each side."
    return side_by_side([picture], [key])


def _toned(values: np.ndarray) -> np.ndarray:
    """Square roots, so that a few highlights do not leave the seabed dark."""
    return np.sqrt(np.maximum(values, 0))
