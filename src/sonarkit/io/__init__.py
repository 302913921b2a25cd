"""Logs and images in and out. A file's format is told from its content."""

from pathlib import Path
from typing import Any

from sonarkit.errors import InputError, OptionError
from sonarkit.io.formats import detect_format, find_logs, open_log
from sonarkit.io.log import Log
from sonarkit.io.options import LogOptions
from sonarkit.io.output import PathLike
from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import Image, Raster, Swath

__all__ = ["Log", "LogOptions", "detect_format", "find_logs", "open_log", "read", "write"]


def read(path: PathLike, *, pings: slice | None = None, **options: Any) -> Swath | Raster:
    """Read a log as a `Swath`, or an image or GeoTIFF as a `Raster`.

    Args:
        path: An XTF, JSF, SL2 or SL3 file; a Humminbird DAT, SON or folder; or an image.
        pings: The part of a log to read, such as `slice(1000, 2000)`. To read many parts,
            use `open_log`, which indexes the file once.
        options: For logs, the fields of `LogOptions`, such as `frequency_khz` or `layback_m`.
    """
    if detect_format(path) is None:
        from sonarkit.io.image import is_image, read_image

        if Path(path).is_file() and is_image(path):
            return read_image(path)
    if pings is not None and not isinstance(pings, slice):
        raise OptionError(f"pings must be a slice, such as slice(100, 200), not {pings!r}")
    log = open_log(path, **options)
    swath = log[pings or slice(None)]
    if not len(swath):
        raise InputError(f"{path} has {len(log):,} pings, and none in {pings}; choose among them")
    return swath


def write(image: Image, path: PathLike) -> None:
    """Write an image in the format that the suffix names, or a `Swath` as `.xtf`."""
    if Path(path).suffix.lower() != ".xtf":
        from sonarkit.io.image import write_image

        write_image(image.samples if isinstance(image, Swath) else image, path)
    elif isinstance(image, Swath):
        write_xtf(image, path, dtype="float32")
    else:
        raise OptionError(f"{path}: only a Swath can be written as XTF; choose .tif, .png or .npy")
