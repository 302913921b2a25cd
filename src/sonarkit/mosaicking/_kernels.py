"""Paint the ground between consecutive pings."""

import math

import numpy as np

from sonarkit.threads import kernel

# Planes of a canvas. Detail is a value over its pass's local level.
BEST, BEST_DETAIL, SECOND, SECOND_DETAIL, LEVEL_SUM, LEVEL_WEIGHT = range(6)
# Columns of `rows`. Positions are in pixels, and everything across the track is in columns.
X, Y, STEP_X, STEP_Y, FIRST, LAST, MIDDLE, HALF_WIDTH, BLIND, BEST_RANGE, WEIGHT = range(11)


@kernel(fastmath={"contract", "arcp"}, error_model="numpy")
def paint(canvas: np.ndarray, values: np.ndarray, levels: np.ndarray, rows: np.ndarray) -> None:
    """Visit every pixel between each row and the next, so that no turn can leave a hole.

    (X, Y) is where the row's column 0 lies. `levels` has the shape of `values`.
    """
    height, width = canvas.shape[:2]
    last_column = values.shape[1] - 1
    for i in range(len(rows) - 1):
        row, next_row = rows[i], rows[i + 1]
        # Walk along the axis `u` that the pings mostly follow, and fill between them along `v`.
        u, v = (0, 1) if abs(row[STEP_X]) > abs(row[STEP_Y]) else (1, 0)
        u_size, v_size = (width, height) if u == 0 else (height, width)
        u0, v0, du0, dv0 = row[u], row[v], row[STEP_X + u], row[STEP_X + v]
        u1, v1, du1, dv1 = next_row[u], next_row[v], next_row[STEP_X + u], next_row[STEP_X + v]
        first, last = min(row[FIRST], next_row[FIRST]), max(row[LAST], next_row[LAST])
        if du0 * du1 <= 0 or first > last:
            continue
        ends = (u0 + first * du0, u0 + last * du0, u1 + first * du1, u1 + last * du1)
        for a in range(max(math.ceil(min(ends)), 0), min(math.floor(max(ends)) + 1, u_size)):
            b0, b1 = v0 + (a - u0) * (dv0 / du0), v1 + (a - u1) * (dv1 / du1)
            start, stop = math.ceil(min(b0, b1) - 1e-6), math.floor(max(b0, b1) + 1e-6) + 1
            for b in range(max(start, 0), min(stop, v_size)):
                share = min(max((b - b0) / (b1 - b0 + 1e-12), 0.0), 1.0)
                column = (a - u0 - share * (u1 - u0)) / (du0 + share * (du1 - du0))
                near = i + int(share + 0.5)
                off_middle = abs(column - rows[near, MIDDLE])
                if not first <= column <= last or off_middle < rows[near, BLIND]:
                    continue
                column = min(max(column, 0.0), last_column - 1e-6)
                j = int(column)
                part = column - j
                upper = values[i, j] + part * (values[i, j + 1] - values[i, j])
                lower = values[i + 1, j] + part * (values[i + 1, j + 1] - values[i + 1, j])
                value = upper + share * (lower - upper)
                if value != value:
                    value = values[near, int(column + 0.5)]
                    if value != value:
                        continue

                out = min(off_middle / rows[near, HALF_WIDTH], 0.999)
                best_range, weight = rows[near, BEST_RANGE], rows[near, WEIGHT]
                quality = weight * min(1.001 - out, 0.001 + (out / best_range) ** 2 * 0.75)
                x, y = (a, b) if u == 0 else (b, a)
                level = levels[near, j]
                if quality > canvas[y, x, BEST]:
                    canvas[y, x, SECOND] = canvas[y, x, BEST]
                    canvas[y, x, SECOND_DETAIL] = canvas[y, x, BEST_DETAIL]
                    canvas[y, x, BEST] = quality
                    canvas[y, x, BEST_DETAIL] = value / level
                elif quality > canvas[y, x, SECOND]:
                    canvas[y, x, SECOND] = quality
                    canvas[y, x, SECOND_DETAIL] = value / level
                say = weight * (1 - out) ** 2
                canvas[y, x, LEVEL_SUM] += say * level
                canvas[y, x, LEVEL_WEIGHT] += say
