"""Walk an image of any size in bounded memory."""

from collections.abc import Callable

import numpy as np

from sonarkit.progress import counted
from sonarkit.tiling import Tile, Window, cut_tiles

Reader = Callable[[Window], np.ndarray]

WINDOW_PIXELS = 2**23
SAMPLE_PIXELS = 2**22

CROP_PX = 240


def cut_windows(shape: tuple[int, ...], margin_px: int = 0, align_px: int = 1) -> list[Tile]:
    """Windows of about `WINDOW_PIXELS`, whose padded corners are multiples of `align_px`."""
    columns = min(shape[1], 2 * int(np.sqrt(WINDOW_PIXELS)))
    # A PNG or a log decodes whole rows, so a very wide one gets lower windows.
    rows = min(WINDOW_PIXELS // columns, max(4 * WINDOW_PIXELS // shape[1], columns // 32))
    rows, columns, margin_px = (-(-n // align_px) * align_px for n in (rows, columns, margin_px))
    return cut_tiles(shape, (rows, columns), margin_px)


def sample_image(read: Reader, shape: tuple[int, ...]) -> np.ndarray:
    """What image-wide estimates are made from: all of it, or a stack of crops that hold data."""
    if shape[0] * shape[1] <= SAMPLE_PIXELS:
        return read((slice(0, shape[0]), slice(0, shape[1])))
    crop_shape = min(shape[0], CROP_PX), min(shape[1], CROP_PX)
    wanted = max(1, SAMPLE_PIXELS // (crop_shape[0] * crop_shape[1]))
    # The crops that draw the lowest lots win. A mosaic may be mostly empty, so all must be seen.
    lots = np.random.default_rng(0).random([-(-length // CROP_PX) for length in shape])
    kept: dict[float, np.ndarray] = {}
    highest = 1.0
    windows = cut_windows(shape, align_px=CROP_PX)
    for window in counted(windows, "Measuring the speckle", len(windows)):
        values = read(window.core)
        window_lots = lots[tuple(slice(s.start // CROP_PX, None) for s in window.core)]
        for tile in cut_tiles(values.shape, CROP_PX):
            lot, crop = (
                window_lots[tuple(s.start // CROP_PX for s in tile.core)],
                values[tile.core],
            )
            if lot < highest and np.fmin.reduce(crop, None) < np.fmax.reduce(crop, None):
                kept[lot] = np.full(crop_shape, np.nan, np.float32)
                kept[lot][: crop.shape[0], : crop.shape[1]] = crop
                if len(kept) > wanted:
                    del kept[highest := max(kept)]
    return np.vstack([kept[lot] for lot in sorted(kept)] or [np.full(crop_shape, np.nan, "f4")])
