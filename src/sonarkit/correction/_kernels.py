"""The two loops that NumPy cannot vectorise."""

import numpy as np

from sonarkit.threads import kernel


@kernel(error_model="numpy")
def mean_between(samples: np.ndarray, edges: np.ndarray, means: np.ndarray) -> None:
    """Fill `means` with each side's mean between `edges`, which count samples outwards.

    A bin narrower than a sample is widened to one, which makes it a linear interpolation.
    """
    count = samples.shape[1] // 2
    bins = edges.shape[1] - 1
    # Running sums of the port values and their weights, then of the starboard ones.
    sums = np.zeros((count + 2, 4))
    for ping in range(samples.shape[0]):
        port = port_weight = starboard = starboard_weight = 0.0
        for i in range(count):
            value = samples[ping, count - 1 - i]
            if abs(value) < np.inf:
                port += value
                port_weight += 1.0
            value = samples[ping, count + i]
            if abs(value) < np.inf:
                starboard += value
                starboard_weight += 1.0
            sums[i + 1, 0] = port
            sums[i + 1, 1] = port_weight
            sums[i + 1, 2] = starboard
            sums[i + 1, 3] = starboard_weight
        for k in range(bins):
            near, far = np.float64(edges[ping, k]), np.float64(edges[ping, k + 1])
            if not near < count:
                means[ping, bins - 1 - k] = means[ping, bins + k] = np.nan
                continue
            half = max(far - near, 1.0) / 2
            low = min(max((near + far) / 2 - half, 0.0), count)
            high = min((near + far) / 2 + half, count)
            i, j = int(low), int(high)
            s, t = low - i, high - j
            for side in range(2):
                v, w = 2 * side, 2 * side + 1
                total = (sums[j, v] + t * (sums[j + 1, v] - sums[j, v])) - (
                    sums[i, v] + s * (sums[i + 1, v] - sums[i, v])
                )
                weight = (sums[j, w] + t * (sums[j + 1, w] - sums[j, w])) - (
                    sums[i, w] + s * (sums[i + 1, w] - sums[i, w])
                )
                column = bins + k if side else bins - 1 - k
                means[ping, column] = total / weight if weight >= half else np.nan


@kernel()
def best_path(scores: np.ndarray, step_cost: float, path: np.ndarray) -> None:
    """Fill `path` with the column of each row that maximises the scores less the steps' cost.

    `scores` is overwritten with the best total that ends at each cell.
    """
    rows, columns = scores.shape
    reach = np.zeros(columns, scores.dtype)
    for row in range(rows):
        for k in range(columns):
            scores[row, k] += reach[k]
            reach[k] = scores[row, k]
        for k in range(1, columns):
            reach[k] = max(reach[k], reach[k - 1] - step_cost)
        for k in range(columns - 2, -1, -1):
            reach[k] = max(reach[k], reach[k + 1] - step_cost)
    for row in range(rows - 1, -1, -1):
        best = -np.inf
        for k in range(columns):
            total = scores[row, k]
            if row < rows - 1:
                total -= step_cost * abs(k - path[row + 1])
            if total > best:
                best = total
                path[row] = k
