"""GDAL, held to one local file and one named driver."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sonarkit.errors import InputError

# Values are `stored * scale + offset`. PNG has no field for that, nor any format for `pixel_m`.
SCALE_TAG, OFFSET_TAG, PIXEL_TAG = "SONARKIT_SCALE", "SONARKIT_OFFSET", "SONARKIT_PIXEL_M"
CACHE_BYTES = 384 << 20
_LONGEST_BMP_HEADER = 64

_SETTINGS = {
    # GDAL would open an overview or a mask beside the file with any driver, VRT included.
    "GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR",
    "GDAL_PAM_ENABLED": False,
    "GDAL_TIFF_INTERNAL_MASK": True,
    "GDAL_CACHEMAX": CACHE_BYTES,
    # This shortcut returns rubbish, and no error, for a PNG that is cut short.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
}


@contextmanager
def gdal_settings() -> Iterator[None]:
    """No sidecar is read or written inside the block, and the block cache is bounded."""
    import rasterio

    with rasterio.Env(**_SETTINGS):
        yield


@contextmanager
def gdal_faults(path: Path, consequence: str) -> Iterator[None]:
    """Turn GDAL's errors into one line about `path`."""
    from rasterio._err import CPLE_BaseError
    from rasterio.errors import CRSError, RasterioError

    try:
        yield
    except (RasterioError, CPLE_BaseError, CRSError) as error:
        raise InputError(f"{path} {consequence}") from error
    except UnicodeEncodeError as error:
        raise InputError(f"{path} has a name that is not valid Unicode; rename it") from error


def open_dataset(path: Path, driver: str, mode: str = "r", **profile: Any) -> Any:
    import rasterio

    _allow_plain_images()
    # An absolute path cannot be taken for a URL.
    dataset = rasterio.open(path.absolute(), mode, driver=driver, **profile)
    if mode == "r" and dataset.tags(ns="OVERVIEWS"):
        dataset.close()
        raise InputError(f"{path} refers to another file for its overviews; export it again whole")
    return dataset


def open_bitmap(path: Path) -> Any:
    """GDAL refuses the longer headers that today's editors write, so Pillow decodes those."""
    import rasterio
    from PIL import Image

    with path.open("rb") as file:
        if file.read(15)[-1] <= _LONGEST_BMP_HEADER:
            return open_dataset(path, "BMP")
    tiff = io.BytesIO()
    try:
        with Image.open(path, formats=["BMP"]) as bitmap:
            bitmap.save(tiff, "TIFF", compression="raw")
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is damaged, or too large for a BMP; export it as PNG") from error
    tiff.seek(0)
    _allow_plain_images()
    return rasterio.open(tiff, driver="GTiff")


def _allow_plain_images() -> None:
    from rasterio.errors import NotGeoreferencedWarning

    # Not catch_warnings, which is unsafe on threads.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)
