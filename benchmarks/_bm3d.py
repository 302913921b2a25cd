"""BM3D on the log image, told everything about the noise."""

import hashlib
import tempfile
from pathlib import Path

import numpy as np

from sonarkit.simulation import speckle

_CACHE = Path(tempfile.gettempdir()) / "sonarkit-bm3d"


def bm3d_on_log(noisy, looks, correlation):
    """Results are kept in the temporary folder, because a megapixel takes over a minute."""
    key = hashlib.sha256(noisy.tobytes() + repr((noisy.shape, looks, correlation)).encode())
    path = _CACHE / f"{key.hexdigest()[:24]}.npy"
    if not path.exists():
        _CACHE.mkdir(exist_ok=True)
        np.save(path, run_bm3d(noisy, *log_noise(noisy.shape, looks, correlation)))
    return np.load(path)


def run_bm3d(noisy, bias, noise):
    import bm3d

    # bm3d 4.0.3 calls a function that NumPy has since renamed.
    np.trapz = np.trapezoid  # noqa: NPY201
    return np.exp(bm3d.bm3d(np.log(np.maximum(noisy, 1e-6)) - bias, noise)).astype(np.float32)


def log_noise(shape, looks, correlation):
    """The mean of the log speckle, and its deviation if white or else its power spectrum."""
    sample = np.log(np.maximum(speckle((1024, 1024), looks, correlation, rng=0), 1e-6))
    bias = float(sample.mean())
    if not any(correlation):
        return bias, float(sample.std())
    covariance = np.fft.ifft2(np.abs(np.fft.fft2(sample - bias)) ** 2).real / sample.size
    lags = np.ix_(np.arange(-4, 5), np.arange(-4, 5))
    near = np.zeros(shape)
    near[lags] = covariance[lags]
    return bias, np.maximum(np.fft.fft2(near).real, 1e-6) * near.size
