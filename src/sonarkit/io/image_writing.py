"""Write an image whole, or a window at a time, in the format of the path's suffix."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.errors import InputError, warn
from sonarkit.io import image_gdal as gdal
from sonarkit.io.image_encoding import Encoding, Extent, choose_encoding, format_of
from sonarkit.io.output import PathLike, replacing
from sonarkit.model import Image, Raster, Swath, values_of
from sonarkit.tiling import Window, cut_tiles

Pieces = Iterable[tuple[Window, np.ndarray]]

_BLOCK_PX = 256
_PIECE_SHAPE = (4 * _BLOCK_PX, 16 * _BLOCK_PX)
_MAX_SIDE_PX = {"JPEG": 65_500, "BMP": 65_500, "PNG": 1_000_000}
_COPY_OPTIONS: dict[str, dict[str, Any]] = {
    "PNG": {"write_metadata_as_text": True, "zlevel": 3},
    "JPEG": {"quality": 95},
    "BMP": {},
}


def write_image(image: Image, path: PathLike) -> None:
    """Write `image`, keeping its georeferencing, depth and no-data where the format can."""
    path, values = Path(path), values_of(image)
    if isinstance(image, Raster):
        header = image
    else:
        dtype = "float32" if isinstance(image, Swath) else np.asarray(image).dtype.name
        header = Raster(values, dtype=dtype)
    _check_output(path, header, values.shape)
    pieces = [(tile.core, values[tile.core]) for tile in cut_tiles(values.shape, _PIECE_SHAPE)]
    extent = Extent()
    for _, piece in pieces:
        extent = extent.including(piece)
    _write(path, header, values.shape, extent, pieces)


def write_windows(path: PathLike, header: Raster, shape: tuple[int, int], pieces: Pieces) -> None:
    """Write what `write_image` would, from float32 pieces that together cover `shape`.

    The right encoding is known only after the last piece, so the pieces wait in a temporary file
    beside the output, at four bytes a pixel.
    """
    path = Path(path)
    _check_output(path, header, shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    extent, windows = Extent(), []
    try:
        spool = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115
    except OSError as error:
        error.filename = str(path)
        raise
    with spool:
        for window, piece in pieces:
            extent = extent.including(piece)
            windows.append((window, piece.shape, is_blank := bool(np.isnan(piece).all())))
            if not is_blank:
                spool.write(np.ascontiguousarray(piece, np.float32).data)

        def replay() -> Iterator[tuple[Window, np.ndarray]]:
            spool.seek(0)
            for window, piece_shape, is_blank in windows:
                piece = np.full(piece_shape, np.nan, np.float32)
                if not is_blank:
                    spool.readinto(piece.data)
                yield window, piece

        _write(path, header, shape, extent, replay())


def _check_output(path: Path, header: Raster, shape: tuple[int, ...]) -> None:
    driver = format_of(path)
    if max(shape) > _MAX_SIDE_PX.get(driver, np.inf):
        raise InputError(f"{path} cannot be {shape[1]} x {shape[0]} px; write .tif")
    if header.transform is not None and driver != "GTiff":
        warn(f"{path} cannot hold the georeferencing of {header.name}; write .tif to keep it")


def _write(
    path: Path, header: Raster, shape: tuple[int, ...], extent: Extent, pieces: Pieces
) -> None:
    driver, encoding = format_of(path), choose_encoding(path, header, extent)
    with replacing(path) as temporary:
        temporary.touch()  # The system says why a folder cannot be written to; GDAL does not.
        if driver == "NPY":
            _write_npy(temporary, shape, encoding, pieces)
            return
        needs_mask = extent.has_gaps and encoding.nodata is None
        with (
            gdal.gdal_settings(),
            gdal.gdal_faults(path, "could not be written; check its CRS and the free space"),
        ):
            if driver == "GTiff":
                _write_tiff(temporary, driver, header, shape, encoding, needs_mask, pieces)
                return
            import rasterio.shutil

            # GDAL writes the other formats only as copies, which it makes a row at a time.
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=path.parent) as folder:
                staged = Path(folder, "staged.tif")
                _write_tiff(staged, driver, header, shape, encoding, needs_mask, pieces)
                with gdal.open_dataset(staged, "GTiff") as source:
                    options = _COPY_OPTIONS[driver]
                    rasterio.shutil.copy(source, temporary.absolute(), driver=driver, **options)
            _check_complete(temporary, driver, needs_mask)


def _write_npy(path: Path, shape: tuple[int, ...], encoding: Encoding, pieces: Pieces) -> None:
    dtype = np.dtype(encoding.dtype)
    with path.open("wb") as file:
        description = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
        np.lib.format.write_array_header_1_0(file, description)
        start = file.tell()
        for (rows, columns), piece in pieces:
            for row, stored in enumerate(encoding.encode(piece), rows.start):
                file.seek(start + (row * shape[1] + columns.start) * dtype.itemsize)
                file.write(stored.tobytes())


def _write_tiff(
    path: Path,
    final_driver: str,
    header: Raster,
    shape: tuple[int, ...],
    encoding: Encoding,
    needs_mask: bool,
    pieces: Pieces,
) -> None:
    profile: dict[str, Any] = {"dtype": encoding.dtype, "nodata": encoding.nodata, "count": 1}
    profile |= {"height": shape[0], "width": shape[1], "bigtiff": "if_safer"}
    has_alpha = needs_mask and final_driver == "PNG"
    if has_alpha:
        profile |= {"count": 2, "alpha": "yes"}
    if final_driver == "GTiff":
        profile |= {"transform": header.transform, "crs": header.crs}
        profile |= {"compress": "deflate", "zlevel": 1, "tiled": min(shape) > _BLOCK_PX}
        profile["predictor"] = 1 if np.dtype(encoding.dtype).kind == "f" else 2
    with gdal.open_dataset(path, "GTiff", "w", **profile) as dataset:
        if header.pixel_m is not None:
            dataset.update_tags(**{gdal.PIXEL_TAG: header.pixel_m})
        if (encoding.scale, encoding.offset) != (1, 0):
            dataset.update_tags(
                **{gdal.SCALE_TAG: encoding.scale, gdal.OFFSET_TAG: encoding.offset}
            )
        for window, piece in pieces:
            spans = tuple((part.start, part.stop) for part in window)
            stored = encoding.encode(piece)
            if has_alpha:
                alpha = ~np.isnan(piece) * stored.dtype.type(np.iinfo(stored.dtype).max)
                dataset.write(np.stack([stored, alpha]), window=spans)
            else:
                dataset.write(stored, 1, window=spans)
                if needs_mask:
                    dataset.write_mask(~np.isnan(piece), window=spans)
    _check_complete(path, "GTiff", needs_mask)


def _check_complete(path: Path, driver: str, needs_mask: bool) -> None:
    """Read the file back, since rasterio ignores a disk that fills while it closes one."""
    from rasterio.enums import MaskFlags
    from rasterio.errors import RasterioError

    with gdal.open_dataset(path, driver) as dataset:
        if needs_mask and MaskFlags.all_valid in dataset.mask_flag_enums[0]:
            raise RasterioError("the mask was lost")
        for tile in cut_tiles(dataset.shape, (_BLOCK_PX, dataset.width)):
            dataset.read(window=tuple((part.start, part.stop) for part in tile.core), masked=True)
