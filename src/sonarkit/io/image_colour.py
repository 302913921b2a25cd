"""Colour-mapped exports back to one grey level that rises with the echo."""

import numpy as np

_SAMPLED_COLOURS = 500
_RAINBOW_TOLERANCE = 20.0  # In 8-bit levels: JPEG moves colours off their map by about this much.


def to_grey(bands: np.ndarray, rainbow: np.ndarray | None = None) -> np.ndarray:
    """Float32 grey from [band, row, column] with one band or three.

    Luma rises along copper, gold, hot, blue and viridis maps, and is the one channel that JPEG
    keeps at full resolution. Along a `rainbow` it does not, so there the place on the map counts.
    """
    if len(bands) == 1:
        with np.errstate(over="ignore"):
            return bands[0].astype(np.float32)
    if rainbow is not None:
        return _place_on(rainbow, bands.reshape(3, -1).T).reshape(bands.shape[1:])
    red, green, blue = bands.astype(np.float32)
    # In this form, grey that was saved as RGB comes back exactly.
    return green + 0.299 * (red - green) + 0.114 * (blue - green)


def find_rainbow(bands: np.ndarray) -> np.ndarray | None:
    """The 256 x 3 colours of the jet or turbo map, if this 8-bit sample was drawn with one."""
    if len(bands) != 3 or bands.dtype != np.uint8:
        return None
    colours = bands.reshape(3, -1).T
    colours = colours[:: max(1, len(colours) // (20 * _SAMPLED_COLOURS))]
    colours = colours[np.ptp(colours, axis=1) > 32]  # Black and white are margins and lettering.
    colours = colours[:: max(1, len(colours) // _SAMPLED_COLOURS)]
    # Copper and blue maps run beside one end of a rainbow, but never through its green.
    if not len(colours) or np.mean(colours[:, 1] > colours[:, ::2].max(axis=1)) < 0.01:
        return None
    import cv2

    for name in (cv2.COLORMAP_JET, cv2.COLORMAP_TURBO):
        rainbow = cv2.applyColorMap(np.arange(256, dtype=np.uint8), name).reshape(256, 3)[:, ::-1]
        nearest = rainbow[_place_on(rainbow, colours).astype(int)].astype(np.float32)
        if np.median(np.linalg.norm(nearest - colours, axis=1)) < _RAINBOW_TOLERANCE:
            return rainbow
    return None


def _place_on(rainbow: np.ndarray, colours: np.ndarray) -> np.ndarray:
    table = rainbow.astype(np.float32)
    half_norms = (table**2).sum(axis=1) / 2
    chunks = np.array_split(colours, len(colours) // 4096 + 1)
    places = [np.argmax(chunk @ table.T - half_norms, axis=1) for chunk in chunks]
    return np.concatenate(places, dtype=np.float32)
