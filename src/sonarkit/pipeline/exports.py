"""The mosaic as a picture, for Google Earth, chart apps and documents."""

import math
from pathlib import Path

import numpy as np
import rasterio.shutil
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform_bounds
from rasterio.windows import Window

from sonarkit.errors import warn
from sonarkit.io.image_gdal import gdal_faults, gdal_settings, open_dataset
from sonarkit.io.output import write_text
from sonarkit.model import LONGITUDE_LATITUDE
from sonarkit.mosaicking.grid import Grid
from sonarkit.mosaicking.pyramid import Pyramid
from sonarkit.report.pictures import to_display

# The longest side and the most pixels, empty ones included. A larger mosaic is exported coarser.
LIMITS_PX = {"png": (16_384, 2**27), "kmz": (2**20, 2**30), "mbtiles": (2**20, 2**30)}

_LONGITUDES_TO_360 = "+proj=longlat +datum=WGS84 +lon_wrap=180"


def export(pyramid: Pyramid, format: str, limits: tuple[float, float], folder: Path) -> list[str]:
    """Write `mosaic.FORMAT` in grey between `limits`, clear where there is no data."""
    path = folder / f"mosaic.{format}"
    level = pyramid.grid.halvings_to_fit(*LIMITS_PX[format])
    grid = pyramid.grid.halved(level)
    wraps = format != "png" and _crosses_180(grid)
    if wraps and format == "mbtiles":
        warn("MBTiles cannot cross the 180th meridian, so none was written; use --kmz")
        return []
    if level:
        warn(f"{path.name} has {grid.pixel_m:g} m pixels, to keep its size within limits")
    grey = folder / "grey.tif"
    with gdal_settings(), gdal_faults(path, "could not be written; check the free space"):
        _write_grey(pyramid, level, limits, grey)
        with open_dataset(grey, "GTiff") as source:
            if format == "png":
                rasterio.shutil.copy(source, path, driver="PNG", zlevel=3)
                return [path.name, _write_world_file(grid, path)]
            if format == "kmz":
                crs = _LONGITUDES_TO_360 if wraps else LONGITUDE_LATITUDE
                with WarpedVRT(source, crs=crs, resampling=Resampling.bilinear) as map:
                    rasterio.shutil.copy(map, path, driver="KMLSUPEROVERLAY", format="PNG")
            else:
                rasterio.shutil.copy(source, path, driver="MBTiles", zoom_level_strategy="UPPER")
                with rasterio.open(path, "r+") as tiles:
                    levels = max(math.ceil(math.log2(max(tiles.shape) / 256)), 1)
                    tiles.build_overviews([2**n for n in range(1, levels + 1)], Resampling.average)
    return [path.name]


def _crosses_180(grid: Grid) -> bool:
    west, _, east, _ = transform_bounds(grid.crs, LONGITUDE_LATITUDE, *grid.bounds)
    return west > east


def _write_grey(pyramid: Pyramid, level: int, limits: tuple[float, float], path: Path) -> None:
    grid = pyramid.grid.halved(level)
    profile = {"height": grid.shape[0], "width": grid.shape[1], "count": 4, "dtype": "uint8"}
    profile |= {"crs": grid.crs, "transform": grid.transform, "photometric": "RGB", "alpha": "YES"}
    with open_dataset(path, "GTiff", "w", tiled=True, sparse_ok=True, **profile) as grey:
        for tile in pyramid.tiles(level):
            row, column, part = grid.tile(tile)
            values = pyramid.read(level, row, column, part.shape)
            bands = [to_display(values, limits)] * 3 + [np.isfinite(values) * np.uint8(255)]
            grey.write(np.stack(bands), window=Window(column, row, *part.shape[::-1]))


def _write_world_file(grid: Grid, picture: Path) -> str:
    x, y = grid.transform @ (0.5, 0.5)
    path = picture.with_suffix(".pgw")
    write_text(path, "".join(f"{n!r}\n" for n in (grid.transform.a, 0, 0, grid.transform.e, x, y)))
    return path.name
