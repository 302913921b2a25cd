import numpy as np
from scipy.ndimage import map_coordinates


def sample_bilinear(field, x, y):
    layers = [map_coordinates(layer, [y, x], order=1) for layer in field.transpose(2, 0, 1)]
    return np.stack(layers, -1)


def block_correlations(a, b, radius):
    rows, columns = a.shape[:2]
    volume = np.empty((rows // 4, columns // 4, 2 * radius + 1, 2 * radius + 1))
    for dy, dx in np.ndindex(volume.shape[2:]):
        products = a * b[dy : dy + rows, dx : dx + columns]
        volume[..., dy, dx] = products.reshape(rows // 4, 4, columns // 4, -1).sum((1, 3))
    return volume


def lag_products(field, lags):
    return [
        [(layer[: len(layer) - lag] * layer[lag:]).sum((0, 1)) for lag in range(lags + 1)]
        for layer in (field, field.swapaxes(0, 1))
    ]
