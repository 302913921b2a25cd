"""Numba kernels of blockwise non-local means.

Every inner loop runs along one row, so that it vectorises. Columns are indexed as unsigned, which
spares Numba its test for negative indices. `patch` and `window` are tuples as long as those
are wide: a length is part of the type, so loops over them unroll. Sums are never reordered, which
keeps a pixel's result independent of its place in a tile.
"""

import numpy as np
from numpy import uintp as at

from sonarkit.threads import kernel

_ZERO, _ONE = np.float32(0), np.float32(1)
_LOG2_E = np.log2(np.e)
# Weights stop falling here, well short of the subnormal numbers that are slow to multiply.
_LEAST_EXPONENT = np.float32(-55)
# A patch that resembles no other even this much keeps its own values.
LEAST_OWN_WEIGHT = np.float32(2.0**-30)
# 2 ** x on [0, 1], to 4 parts in a million.
_C0, _C1, _C2, _C3, _C4 = np.array([1.0000026, 0.6930038, 0.2414428, 0.0520115, 0.0135342], "f4")

_kernel = kernel(fastmath={"contract", "nsz"}, error_model="numpy")


@_kernel
def fill_gaps(values: np.ndarray, radius: int) -> np.ndarray:
    """Give each NaN the mean of the valid pixels within `radius`, or 0 if there are none."""
    height, width = values.shape
    filled = values.copy()
    for row in range(height):
        for column in range(width):
            if np.isnan(values[row, column]):
                total, count = 0.0, 0
                for y in range(max(row - radius, 0), min(row + radius + 1, height)):
                    for x in range(max(column - radius, 0), min(column + radius + 1, width)):
                        if not np.isnan(values[y, x]):
                            total += values[y, x]
                            count += 1
                filled[row, column] = total / max(count, 1)
    return filled


@_kernel
def sum_patches(levels: np.ndarray, values: np.ndarray, patch: tuple, sums: np.ndarray) -> None:
    """The sum of `levels` over each whole patch, and NaN where `values` has no centre for it."""
    side, radius = len(patch), len(patch) // 2
    for row in range(levels.shape[0] - 2 * radius):
        for x in range(levels.shape[1] - 2 * radius):
            total = _ZERO * values[row + radius, at(x + radius)]
            for dy in range(side):
                for dx in range(side):
                    total += levels[row + dy, at(x + dx)]
            sums[row + radius, at(x + radius)] = total


@_kernel
def restore_patches(
    values: np.ndarray,
    guide: np.ndarray,
    sums: np.ndarray,
    patch: tuple,
    window: tuple,
    span: int,
    rate: float,
    squared: bool,
    least_ratio: float,
) -> np.ndarray:
    """Equation 4 for every patch, then each pixel's mean over the patches that hold it.

    A candidate weighs `exp(-rate * distance)`, where the distance sums the absolute or `squared`
    differences of `guide`. It is skipped unless the two `sums` are within `least_ratio`. The arrays
    have a frame of `search + 3 * radius`, which the result lacks. Row loops cover `span` columns.
    """
    side, radius, search = len(patch), len(patch) // 2, len(window) // 2
    height, width = values.shape
    first = search + 2 * radius  # The first row and column of patch centres.
    pairs = len(window) ** 2 // 2
    slope, ratio = np.float32(-rate * _LOG2_E), np.float32(least_ratio)
    # A weight serves both patches of its pair, so it is kept until the lower one's row is done.
    # Pair 0 is the patch with itself.
    weights = _aligned_zeros((search + 1) * (pairs + 1), width)
    restored = _aligned_zeros(height, width)
    pixel_weights = _aligned_zeros(len(window), width)
    scratch = _aligned_zeros(3, width)
    distances, total, share = scratch[0], scratch[1], scratch[2]

    for row in range(first - search, height - first):
        for pair in range(1, pairs + 1):
            down, right = divmod(pair + search, len(window))
            right -= search
            left, slot = first - max(right, 0), _find_weights(row, down, right, search)[0]
            for x in range(span):
                distance = _ZERO
                for dy in range(side):
                    y, column = row - radius + dy, left - radius + x
                    step = abs(guide[y, at(column)] - guide[y + down, at(column + right)])
                    distance += step * (step if squared else _ONE)
                distances[x] = distance
            for x in range(span):
                distance = distances[x]
                for dx in range(1, side):
                    distance += distances[at(x + dx)]
                here, there = sums[row, at(left + x)], sums[row + down, at(left + right + x)]
                alike = (here >= ratio * there) & (there >= ratio * here)  # False for NaN.
                weight = _power_of_two(slope * distance)
                weights[slot, x] = weight if alike else _ZERO
        if row < first:
            continue

        own = weights[_find_weights(row, 0, 0, search)[0]]
        for x in range(span):
            total[x], own[x] = _ZERO, LEAST_OWN_WEIGHT
        for pair in range(1, pairs + 1):
            down, right = divmod(pair + search, len(window))
            slot, shift = _find_weights(row, down, right - search, search)
            back_slot, back_shift = _find_weights(row, -down, search - right, search)
            for x in range(span):
                ahead, behind = weights[slot, at(x + shift)], weights[back_slot, at(x + back_shift)]
                total[x] += ahead + behind
                own[x] = _larger(own[x], _larger(ahead, behind))
        for x in range(span):
            is_patch = sums[row, at(first + x)] >= _ZERO
            share[x] = _ONE / (total[x] + own[x]) if is_patch else _ZERO

        for down in range(-search, search + 1):
            for k in range(len(window)):
                slot, shift = _find_weights(row, down, k - search, search)
                for x in range(span):
                    weight = _ZERO
                    for dx in range(side):
                        weight += weights[slot, at(x + shift + dx)] * share[at(x + dx)]
                    pixel_weights[k, x] = weight
            for y in range(row - radius, row + radius + 1):
                for x in range(span):
                    value = restored[y, x]
                    for k in range(len(window)):
                        value += pixel_weights[k, x] * values[y + down, at(3 * radius + x + k)]
                    restored[y, x] = value

    frame = first + radius
    for row in range(frame, height - frame):
        for x in range(span):
            count = _ZERO * sums[row, at(frame + x)]  # NaN where there is no data.
            for dy in range(side):
                for dx in range(side):
                    count += _ONE if sums[row - radius + dy, at(first + x + dx)] >= _ZERO else _ZERO
            restored[row, x] /= count
    return restored[frame : height - frame]


@_kernel
def _find_weights(row: int, down: int, right: int, search: int) -> tuple[int, int]:
    """The row of the ring that has this candidate's weights, and the first patch's place in it."""
    side = 2 * search + 1
    pair = down * side + right
    if pair < 0:
        row += down  # The candidate came first in reading order, and worked the weight out.
    return row % (search + 1) * (side * side // 2 + 1) + abs(pair), max(right, 0)


@_kernel
def _aligned_zeros(height: int, width: int) -> np.ndarray:
    """Rows that start on cache lines, since a vector stored across two costs double."""
    pitch = (width + 15) // 16 * 16
    memory = np.zeros(height * pitch + 16, np.float32)
    start = -np.int64(memory.ctypes.data) % 64 // 4
    return memory[start : start + height * pitch].reshape(height, pitch)


@_kernel
def _larger(a: np.float32, b: np.float32) -> np.float32:
    """Weights order as their bits do. With `max` on floats, AVX2 takes a fifth longer in all."""
    return np.int32(max(np.float32(a).view(np.int32), np.float32(b).view(np.int32))).view(
        np.float32
    )


@_kernel
def _power_of_two(exponent: np.float32) -> np.float32:
    exponent = exponent if exponent > _LEAST_EXPONENT else _LEAST_EXPONENT
    whole = np.floor(exponent)
    x = exponent - whole
    scale = np.int32((np.int32(whole) + 127) << 23).view(np.float32)
    return scale * (_C0 + x * (_C1 + x * (_C2 + x * (_C3 + x * _C4))))
