"""The slow, obvious form of the mosaic's kernel, for one pass."""

import numpy as np
from scipy.ndimage import map_coordinates

from sonarkit.geometry import column_of


def draw(values, spacing_m, poses, shape):
    """Ask of every pixel which ping and range faced it. `poses` are on a map in pixels, y up."""
    rows, columns = np.indices(shape).reshape(2, -1)
    ping, across_m = poses.from_map(np.column_stack([columns, rows]))
    column = column_of(across_m, spacing_m, values.shape[1] // 2)
    at = np.nan_to_num([ping, column], nan=-9)
    return map_coordinates(values, at, order=1, cval=np.nan).reshape(shape)
