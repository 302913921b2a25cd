"""Read an image whole, or a window at a time, as grey float32 with NaN for no data."""

import struct
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from sonarkit.errors import InputError, warn
from sonarkit.io import image_gdal as gdal
from sonarkit.io.image_colour import find_rainbow, to_grey
from sonarkit.io.output import PathLike
from sonarkit.model import Raster
from sonarkit.tiling import Window, cut_tiles

MAX_PIXELS = 2**30
MAX_WINDOWED_PIXELS = 2**35

_FORMATS = {
    (b"\x89PNG\r\n\x1a\n",): "PNG",
    (b"\xff\xd8\xff",): "JPEG",
    (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"): "GTiff",
    (b"\x93NUMPY",): "NPY",
}
_DAMAGED = "is damaged or cut short; copy or export it again"
_NO_PIXELS = np.empty((0, 0), np.float32)
# EXIF orientation: whether to transpose, and then whether to reverse the rows and the columns.
_UPRIGHT = (False, False, False)
_ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


class ImageSource(ABC):
    """An open image. `header` is its `Raster` without the pixels."""

    shape: tuple[int, int]
    header: Raster
    _scale, _offset = 1.0, 0.0

    def read(self, window: Window | None = None) -> np.ndarray:
        """The pixels of `window`, or all of them. Safe from several threads."""
        if window is not None:
            rows, columns = (slice(*s.indices(n)) for s, n in zip(window, self.shape, strict=True))
            return self._read_grey((rows, columns))
        values = np.empty(self.shape, np.float32)
        for tile in cut_tiles(self.shape, (max(1, 2**22 // self.shape[1]), self.shape[1])):
            values[tile.core] = self._read_grey(tile.core)
        return values

    def _read_grey(self, window: Window) -> np.ndarray:
        bands, missing = self._read_bands(window)
        values = to_grey(bands, self._rainbow if len(bands) == 3 else None)
        if (self._scale, self._offset) != (1, 0):
            values = (values * np.float64(self._scale) + self._offset).astype(np.float32)
        values[missing | np.isinf(values)] = np.nan
        return np.ascontiguousarray(values)

    @cached_property
    def _rainbow(self) -> np.ndarray | None:
        rows, columns = (slice(max(0, n // 2 - 512), min(n, n // 2 + 512)) for n in self.shape)
        return find_rainbow(self._read_bands((rows, columns))[0])

    @abstractmethod
    def _read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        """Grey or RGB samples as [band, row, column], and where there is no data."""


def is_image(path: PathLike) -> bool:
    """Whether the file starts like an image that sonarkit reads, whatever its suffix."""
    return Path(path).is_file() and image_format(Path(path)) is not None


def read_image(path: PathLike) -> Raster:
    """Read an image of up to `MAX_PIXELS` as grey levels in the file's own units."""
    with open_image(path) as source:
        _check_size(Path(path), source.shape, MAX_PIXELS)
        return replace(source.header, values=source.read())


@contextmanager
def open_image(path: PathLike) -> Iterator[ImageSource]:
    """Open an image of up to `MAX_WINDOWED_PIXELS`, and leave its pixels on disk."""
    path = Path(path)
    if not path.is_file():
        cause = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {cause}; name an image file")
    driver = image_format(path)
    if driver is None:
        cause = "is not a PNG, JPEG, BMP, TIFF or NPY image" if path.stat().st_size else "is empty"
        raise InputError(f"{path} {cause}; export the image as PNG or TIFF")
    with ExitStack() as stack:
        source: ImageSource
        if driver == "NPY":
            source = _ArrayFile(path)
        else:
            stack.enter_context(gdal.gdal_settings())
            with gdal.gdal_faults(path, _DAMAGED):
                source = _RasterFile(path, driver, stack)
        _check_size(path, source.shape, MAX_WINDOWED_PIXELS)
        yield source


class _ArrayFile(ImageSource):
    def __init__(self, path: Path) -> None:
        self._path = path
        array = self._map()
        is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))
        if not is_picture or array.dtype.kind not in "buif":
            raise InputError(
                f"{path} holds {array.dtype} with shape {array.shape}; save real numbers as "
                "[row, column], or as [row, column, RGB]"
            )
        self.shape = array.shape[0], array.shape[1]
        self.header = Raster(_NO_PIXELS, dtype=array.dtype.name, name=path.name)

    def _map(self) -> np.ndarray:
        # Mapped afresh for each window, or every page once read would stay resident.
        try:
            return np.load(self._path, mmap_mode="r", allow_pickle=False)
        except (ValueError, EOFError, SyntaxError, TokenError, OverflowError) as error:
            raise InputError(
                f"{self._path} is cut short or holds Python objects; save a plain array of numbers"
            ) from error

    def _read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        bands = np.moveaxis(np.atleast_3d(np.asarray(self._map()[window])), 2, 0)
        return bands[:3], (bands[3:] == 0).any(axis=0)


class _RasterFile(ImageSource):
    def __init__(self, path: Path, driver: str, stack: ExitStack) -> None:
        from rasterio.enums import ColorInterp, MaskFlags

        from sonarkit.io.image_sidecars import find_sidecar

        self._path = path
        self._lock = threading.Lock()
        opened = gdal.open_bitmap(path) if driver == "BMP" else gdal.open_dataset(path, driver)
        self._dataset = dataset = stack.enter_context(opened)
        self._has_alpha = dataset.count > 1 and dataset.colorinterp[-1] == ColorInterp.alpha
        self._has_mask = MaskFlags.per_dataset in dataset.mask_flag_enums[0] and not self._has_alpha
        self._check_layout()
        self._mask = None
        if mask_path := find_sidecar(path, ".msk"):
            with gdal.gdal_faults(mask_path, _DAMAGED):
                self._mask = stack.enter_context(gdal.open_dataset(mask_path, "GTiff"))
        self.header = _read_header(dataset, path)
        self._nodata = self.header.nodata
        self._palette: np.ndarray | None = None
        self._interpret_levels(dataset.colorinterp[0] == ColorInterp.palette)
        # A GIS ignores the orientation tag, so a georeferenced image keeps its stored order.
        on_map = self.header.transform is not None
        self._orientation = _UPRIGHT if on_map else _read_orientation(dataset, path, driver)
        self.shape = dataset.shape[::-1] if self._orientation[0] else dataset.shape

    def _check_layout(self) -> None:
        dataset, path = self._dataset, self._path
        if dataset.count - self._has_alpha not in (1, 3):
            raise InputError(f"{path} has {dataset.count} bands; export the sonar's band alone")
        if dataset.dtypes[0].startswith("complex"):
            raise InputError(f"{path} holds complex samples; export their magnitude")
        rows, columns = dataset.block_shapes[0]
        sample_bytes = dataset.count * np.dtype(dataset.dtypes[0]).itemsize
        if rows * columns * sample_bytes > gdal.CACHE_BYTES:
            raise InputError(
                f"{path} is stored in blocks of {columns} x {rows} px, which are too large to "
                "decode; export it as a tiled TIFF"
            )
        if dataset.subdatasets:
            warn(f"{path} has {len(dataset.subdatasets)} pages, and only the first was read")

    def _interpret_levels(self, has_palette: bool) -> None:
        """Settle how stored numbers become values, and what of their type still applies."""
        dataset, tags = self._dataset, self._dataset.tags()
        structure = dataset.tags(ns="IMAGE_STRUCTURE") | dataset.tags(1, ns="IMAGE_STRUCTURE")
        bits = int(structure.get("NBITS", 8 * np.dtype(dataset.dtypes[0]).itemsize))
        gain = 255 / (2**bits - 1) if bits < 8 else 1.0
        self._scale = float(tags.get(gdal.SCALE_TAG, dataset.scales[0]))
        self._offset = float(tags.get(gdal.OFFSET_TAG, dataset.offsets[0]))
        dtype = self.header.dtype
        if (self._scale, self._offset) != (1, 0):
            dtype = "float32"
        elif "MINISWHITE" in structure and np.dtype(dtype).kind == "u":
            self._scale, self._offset = -gain, gain * (2**bits - 1)
        elif has_palette:
            colours = dataset.colormap(1)
            self._palette = np.zeros((4, 2 ** max(bits, 8)), np.uint8)
            self._palette[:, list(colours)] = np.transpose(list(colours.values()))
            dtype = "uint8"
        elif bits < 8:
            self._scale = gain
        else:
            return
        self.header = replace(self.header, dtype=dtype, nodata=None)

    def _read_bands(self, window: Window) -> tuple[np.ndarray, np.ndarray]:
        transposed, *reverse = self._orientation
        spans = [
            (length - part.stop, length - part.start) if flip else (part.start, part.stop)
            for part, length, flip in zip(window, self.shape, reverse, strict=True)
        ]
        bands, missing = self._read_stored(tuple(spans[::-1] if transposed else spans))
        if transposed:
            bands, missing = bands.swapaxes(1, 2), missing.T
        axes = tuple(axis for axis, flip in zip((-2, -1), reverse, strict=True) if flip)
        return np.flip(bands, axes), np.flip(missing, axes)

    def _read_stored(self, spans: tuple) -> tuple[np.ndarray, np.ndarray]:
        with self._lock, gdal.gdal_faults(self._path, _DAMAGED):
            bands = self._dataset.read(window=spans)
            missing = np.zeros(bands.shape[1:], bool)
            if self._has_mask:
                missing |= self._dataset.read_masks(1, window=spans) == 0
            if self._mask is not None:
                missing |= self._mask.read(1, window=spans, out_shape=missing.shape) == 0
        if self._has_alpha:
            missing |= bands[-1] == 0
            bands = bands[:-1]
        if self._nodata is not None:
            missing |= _equals(bands, self._nodata).all(axis=0)
        if self._palette is not None:
            coloured = self._palette[:, bands[0]]
            missing |= coloured[3] == 0
            bands = coloured[:3]
        return bands, missing


def image_format(path: Path) -> str | None:
    """PNG, JPEG, BMP, GTiff or NPY, from the first bytes."""
    with path.open("rb") as file:
        start = file.read(18)
    # Two letters alone would also match text, so BMP's header size must be small too.
    if start[:2] == b"BM" and start[15:] == bytes(3):
        return "BMP"
    return next((name for magic, name in _FORMATS.items() if start.startswith(magic)), None)


def _check_size(path: Path, shape: tuple[int, int], max_pixels: int) -> None:
    rows, columns = shape
    if rows * columns == 0:
        raise InputError(f"{path} has no pixels; export the image again")
    if rows * columns > max_pixels:
        raise InputError(
            f"{path} is {columns} x {rows} px, above the limit of {max_pixels:,} pixels; "
            "cut it into parts"
        )


def _read_header(dataset: Any, path: Path) -> Raster:
    from rasterio.transform import from_gcps

    from sonarkit.io.image_sidecars import name_crs, with_sidecars

    transform, crs = None if dataset.transform.is_identity else dataset.transform, dataset.crs
    points, points_crs = dataset.gcps
    if transform is None and len(points) >= 3:
        transform, crs = from_gcps(points), points_crs
        warn(f"{path} is placed by control points, which were reduced to their best affine fit")
    pixel_m = dataset.tags().get(gdal.PIXEL_TAG)
    header = Raster(
        _NO_PIXELS,
        transform=transform,
        crs=name_crs(crs) if crs else None,
        pixel_m=float(pixel_m) if pixel_m else None,
        dtype=dataset.dtypes[0],
        # A PNG's transparent colour has three different values, and GDAL's mask covers it.
        nodata=dataset.nodata if len(set(map(str, dataset.nodatavals))) == 1 else None,
        name=path.name,
    )
    return with_sidecars(header, path)


def _read_orientation(dataset: Any, path: Path, driver: str) -> tuple[bool, bool, bool]:
    from PIL import ExifTags, Image, PngImagePlugin

    # Only the tags are read, since Pillow would refuse to open a large image.
    code, tag = 1, ExifTags.Base.Orientation
    with suppress(SyntaxError, OSError, ValueError, struct.error), path.open("rb") as file:
        if driver == "JPEG":
            code = int(dataset.tags().get("EXIF_Orientation", 1))
        elif driver == "PNG":
            code = Image.Image.getexif(PngImagePlugin.PngImageFile(file)).get(tag, 1)
        elif driver == "GTiff":
            (tags := Image.Exif()).load_from_fp(file)
            code = tags.get(tag, 1)
    return _ORIENTATIONS.get(code, _UPRIGHT)


def _equals(bands: np.ndarray, nodata: float) -> np.ndarray:
    if bands.dtype.kind == "f" and abs(nodata) > 1e38:
        # The largest float is often declared with too few digits to compare equal.
        return np.abs(bands) > 1e38
    return bands == nodata
