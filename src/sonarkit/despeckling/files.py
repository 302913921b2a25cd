"""Despeckle an image or a log of any size from file to file, in bounded memory."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from sonarkit.despeckling.methods import Despeckler, check_options
from sonarkit.despeckling.windows import Reader, cut_windows, sample_image
from sonarkit.errors import OptionError
from sonarkit.io import holds_image, open_log
from sonarkit.io.image import open_image, write_windows
from sonarkit.io.image_encoding import format_of
from sonarkit.io.output import PathLike, refuse_overwrite
from sonarkit.model import NO_DATA, SHADOW, Raster, values_of
from sonarkit.progress import counted, reporting
from sonarkit.tiling import Window, cut_tiles

PREVIEW_SHAPE = (2048, 4096)


@dataclass(frozen=True)
class Preview:
    """The image before and after, or the part of `PREVIEW_SHAPE` that has the most data."""

    before: np.ndarray
    after: np.ndarray


@dataclass(frozen=True)
class Input:
    """An image or a log, to be read a window at a time."""

    read: Reader
    shape: tuple[int, int]
    header: Raster
    files: tuple[Path, ...]
    is_log: bool = False


def despeckle_file(
    source: PathLike,
    output: PathLike,
    *,
    method: str = "learned",
    decision_map: PathLike | None = None,
    frequency_khz: float | None = None,
    **options: Any,
) -> Preview:
    """Write what `despeckle` gives for the whole of `source`, without ever holding all of it.

    Args:
        source: An image, or a log, whose samples come out one row a ping and in slant range.
        output: A .png, .tif or .npy file.
        decision_map: With "abu-diamant", a second image: 0 where the shadow's model was chosen,
            and 255 where the other was.
        frequency_khz: Which frequency of a log that has two.
        options: As for `despeckle`.
    """
    check_request(method, decision_map is not None, **options)
    outputs = [Path(path) for path in (output, decision_map) if path is not None]
    for path in outputs:
        format_of(path)
    with open_input(Path(source), frequency_khz) as image:
        refuse_overwrite(outputs, image.files)
        if image.is_log:
            options = {"inverted": False, **options}
        despeckler = Despeckler(sample_image(image.read, image.shape), method, **options)
        windows = cut_windows(image.shape, despeckler.margin_px, despeckler.align_px)
        preview, most_data = Preview(image.header.values, image.header.values), -1

        def apply(function: Callable[[np.ndarray], np.ndarray], label: str) -> Iterator[tuple]:
            for window in counted(windows, label if len(windows) > 1 else None, len(windows)):
                values = image.read(window.padded)
                # With many windows, one bar for all is better than one for each.
                with reporting(None) if len(windows) > 1 else nullcontext():
                    result = function(values)
                yield window.core, values[window.core_in_padded], result[window.core_in_padded]

        def despeckled() -> Iterator[tuple[Window, np.ndarray]]:
            nonlocal preview, most_data
            for core, before, after in apply(despeckler, "Despeckling"):
                for tile in cut_tiles(before.shape, PREVIEW_SHAPE):
                    data = int(np.count_nonzero(np.abs(after[tile.core] - before[tile.core]) > 0))
                    if data > most_data:
                        preview = Preview(before[tile.core].copy(), after[tile.core].copy())
                        most_data = data
                yield core, after

        write_windows(output, image.header, image.shape, despeckled())
        if decision_map is not None:
            greys = np.full(256, 255, np.float32)
            greys[[SHADOW, NO_DATA]] = 0, np.nan
            maps = (
                (core, greys[labels]) for core, _, labels in apply(despeckler.decide, "Mapping")
            )
            header = replace(image.header, dtype="uint8", nodata=None)
            write_windows(decision_map, header, image.shape, maps)
    return preview


def check_request(method: str, wants_decision_map: bool, **options: Any) -> None:
    """Refuse wrong options before any file is read."""
    with reporting(None):
        check_options(method, **options)
    if wants_decision_map and method != "abu-diamant":
        raise OptionError(f"{method} makes no decision map; choose the method abu-diamant")


@contextmanager
def open_input(path: Path, frequency_khz: float | None = None) -> Iterator[Input]:
    if holds_image(path):
        with open_image(path) as image:
            yield Input(image.read, image.shape, image.header, (path,))
        return
    log = open_log(path, frequency_khz=frequency_khz)

    def read(window: Window) -> np.ndarray:
        pings, columns = window
        return values_of(log.read(pings.start, pings.stop).samples[:, columns])

    dtype = "uint8" if log.scale == "display" else "float32"
    header = Raster(np.empty((0, 0), np.float32), dtype=dtype, name=log.name)
    yield Input(read, (len(log), 2 * log.samples_per_side), header, (path, *log.files), True)
