"""Choose the numbers that a file will store, so that no value is clipped or taken for no data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from sonarkit.errors import InputError, OptionError, warn
from sonarkit.model import Raster

_FORMATS = {
    ".png": "PNG",
    ".tif": "GTiff",
    ".tiff": "GTiff",
    ".npy": "NPY",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
}
SUFFIXES = frozenset(_FORMATS)

_TIFF_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")


@dataclass(frozen=True)
class Extent:
    """What an image's values span."""

    low: float = np.inf
    high: float = -np.inf
    whole: bool = True
    has_gaps: bool = False

    def including(self, values: np.ndarray) -> Self:
        gaps = np.isnan(values)
        return type(self)(
            min(self.low, float(np.fmin.reduce(values, axis=None, initial=np.inf))),
            max(self.high, float(np.fmax.reduce(values, axis=None, initial=-np.inf))),
            self.whole and bool(np.all((values == np.rint(values)) | gaps)),
            self.has_gaps or bool(gaps.any()),
        )

    def fits(self, dtype: str) -> bool:
        if np.dtype(dtype).kind not in "iu":
            return False
        return np.iinfo(dtype).min - 0.5 < self.low and self.high < np.iinfo(dtype).max + 0.5


@dataclass(frozen=True)
class Encoding:
    """Values are `stored * scale + offset`. Gaps hold `nodata`, or else need a mask."""

    dtype: str
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0

    def encode(self, values: np.ndarray) -> np.ndarray:
        if np.dtype(self.dtype).kind == "f":
            return self._encode_floats(values)
        if (self.scale, self.offset) != (1, 0):
            values = (values - np.float64(self.offset)) / self.scale
        stored = np.rint(values, dtype=np.float64 if np.dtype(self.dtype).itemsize > 2 else None)
        if self.nodata is not None:
            limits, clash = np.iinfo(self.dtype), stored == self.nodata
            upwards = (values[clash] >= self.nodata) | (self.nodata == limits.min)
            stored[clash] += np.where(upwards & (self.nodata < limits.max), 1, -1)
        stored[np.isnan(values)] = self.nodata or 0
        return stored.astype(self.dtype)

    def _encode_floats(self, values: np.ndarray) -> np.ndarray:
        stored = values.astype(self.dtype)
        if self.nodata is not None and not np.isnan(self.nodata):
            # GDAL takes anything within a few units of the last place for no data.
            gap = max(abs(self.nodata) * 2e-6, 1e-30)
            stored[np.abs(stored - self.nodata) < gap] = self.nodata - np.copysign(gap, self.nodata)
            stored[np.isnan(values)] = self.nodata
        return stored


def format_of(path: Path) -> str:
    """The format that the suffix of an output asks for."""
    if path.suffix.lower() not in _FORMATS:
        raise OptionError(f"{path} has no image suffix; end it in .png, .tif or .npy")
    return _FORMATS[path.suffix.lower()]


def choose_encoding(path: Path, header: Raster, extent: Extent) -> Encoding:
    """The header's own type if the format has it and the values fit, or else the next best."""
    driver, dtype = format_of(path), header.dtype
    # Fractions of one are no longer the file's levels: the caller has normalised them.
    are_levels = extent.whole or (extent.fits(dtype) and extent.high > 1)
    if driver == "NPY":
        exact = extent.whole and extent.fits(dtype) and not extent.has_gaps
        return Encoding(dtype if exact or dtype == "float64" else "float32")
    if driver == "GTiff":
        keeps_type = dtype == "float64" or (are_levels and extent.fits(dtype))
        dtype = dtype if keeps_type and dtype in _TIFF_TYPES else "float32"
        nodata = _storable(header.nodata, dtype)
        needs_nan = nodata is None and extent.has_gaps and np.dtype(dtype).kind == "f"
        return Encoding(dtype, np.nan if needs_nan else nodata)
    if driver != "PNG" and extent.has_gaps:
        raise InputError(f"{path} cannot mark the pixels that have no data; write .png or .tif")
    types = ["uint8", "uint16"] if driver == "PNG" else ["uint8"]
    if dtype in ("uint16", "int16"):
        types = types[1:]
    for candidate in types:
        if are_levels and extent.fits(candidate):
            nodata = _storable(header.nodata, candidate) if driver == "PNG" else None
            return Encoding(candidate, nodata)
    offset = min(extent.low, 0.0)
    span = extent.high - offset or 1.0
    if driver == "PNG":
        return Encoding("uint16", scale=span / 65535, offset=offset)
    warn(f"{path} holds only 8 bits, so {offset:g} to {extent.high:g} became 0 to 255")
    return Encoding("uint8", scale=span / 255, offset=offset)


def _storable(nodata: float | None, dtype: str) -> float | None:
    if nodata is None or np.isnan(nodata):
        return nodata if np.dtype(dtype).kind == "f" else None
    if np.dtype(dtype).kind == "f":
        return nodata if abs(nodata) <= float(np.finfo(dtype).max) else None
    return nodata if Extent(nodata, nodata).fits(dtype) and nodata == int(nodata) else None
