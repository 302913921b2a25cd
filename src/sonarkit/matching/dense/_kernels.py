"""The inner loops of the dense matcher."""

import numpy as np

from sonarkit.matching.dense.steering import CHANNELS
from sonarkit.threads import kernel

BLOCK_CELLS = 4


@kernel(fastmath=True)
def sample_bilinear(field: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """`field` [row, column, channel] at the cells `x`, `y` [row, column]; zero outside it."""
    rows, columns = field.shape[:2]
    sampled = np.zeros((x.shape[0], x.shape[1], CHANNELS), np.float32)
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            if not (0 <= x[i, j] <= columns - 1 and 0 <= y[i, j] <= rows - 1):
                continue
            left, top = int(x[i, j]), int(y[i, j])
            right, bottom = min(left + 1, columns - 1), min(top + 1, rows - 1)
            across, down = np.float32(x[i, j] - left), np.float32(y[i, j] - top)
            for c in range(field.shape[2]):
                upper = field[top, left, c] + across * (field[top, right, c] - field[top, left, c])
                lower = field[bottom, left, c] + across * (
                    field[bottom, right, c] - field[bottom, left, c]
                )
                sampled[i, j, c] = upper + down * (lower - upper)
    return sampled


@kernel(fastmath=True)
def block_correlations(a: np.ndarray, b: np.ndarray, radius: int) -> np.ndarray:
    """Dot products summed over each block of `a`, for every offset: [row, column, dy, dx].

    The sides of `a` are whole blocks, and `b` has `radius` more cells all round.
    """
    offsets = 2 * radius + 1
    run = BLOCK_CELLS * CHANNELS
    rows_a, rows_b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    volume = np.zeros(
        (a.shape[0] // BLOCK_CELLS, a.shape[1] // BLOCK_CELLS, offsets, offsets), np.float32
    )
    for i in range(volume.shape[0]):
        for j in range(volume.shape[1]):
            top = i * BLOCK_CELLS
            for dy in range(offsets):
                for dx in range(offsets):
                    start_a, start_b = np.uint64(j * run), np.uint64(j * run + dx * CHANNELS)
                    total = np.float32(0)
                    for row in range(top, top + BLOCK_CELLS):
                        for k in range(np.uint64(run)):
                            total += rows_a[row, start_a + k] * rows_b[row + dy, start_b + k]
                    volume[i, j, dy, dx] = total
    return volume


@kernel(fastmath=True)
def lag_products(field: np.ndarray, lags: int, step: int) -> np.ndarray:
    """Products of cells 0 to `lags` apart, summed over every `step`th row: [axis, lag, channel]."""
    rows, columns = field.shape[:2]
    sums = np.zeros((2, lags + 1, CHANNELS), np.float32)
    for i in range(0, rows, step):
        for axis, lag in np.ndindex(2, lags + 1):
            down, across = (lag, 0) if axis == 0 else (0, lag)
            if i + down < rows:
                for j in range(columns - across):
                    for c in range(field.shape[2]):
                        sums[axis, lag, c] += field[i, j, c] * field[i + down, j + across, c]
    return sums
