"""Logs and images in and out. A file's format is told from its content."""

from pathlib import Path
from typing import Any

from sonarkit.errors import InputError, OptionError, warn
from sonarkit.io.formats import SUFFIXES, checked_options, detect_format, find_logs, open_log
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
    if holds_image(path):
        from sonarkit.io.image import read_image

        if checked_options(options) != LogOptions() or pings is not None:
            raise OptionError(f"{path} is an image; leave out the options that are for logs")
        return read_image(path)
    if pings is not None and not isinstance(pings, slice):
        raise OptionError(f"pings must be a slice, such as slice(100, 200), not {pings!r}")
    log = open_log(path, **options)
    swath = log[pings or slice(None)]
    if not len(swath):
        raise InputError(f"{path} has {len(log):,} pings, and none in {pings}; choose among them")
    return swath


def holds_image(path: PathLike) -> bool:
    """Whether `read` takes the file for an image. One that is named like a log gets a warning."""
    from sonarkit.io import image

    path = Path(path)
    if not path.is_file() or detect_format(path):
        return False
    if not image.is_image(path):
        # The image reader has the better words for what is wrong with it.
        return path.suffix.lower() in image.SUFFIXES
    if path.suffix.lower() in SUFFIXES:
        warn(f"{path} is an image and not a log, despite its name; it was read as an image")
    return True


def write(image: Image, path: PathLike) -> None:
    """Write an image in the format that the suffix names, or a `Swath` as `.xtf`."""
    if Path(path).suffix.lower() != ".xtf":
        from sonarkit.io.image import write_image

        write_image(image, path)
    elif isinstance(image, Swath):
        write_xtf(image, path, dtype="float32")
    else:
        raise OptionError(f"{path}: only a Swath can be written as XTF; choose .tif, .png or .npy")
