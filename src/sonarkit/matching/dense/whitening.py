"""Turn down whatever repeats across a descriptor field, so that what does not repeat is heard.

Ripple crests, ping stripes and long straight lines fit in many places. Forks, bends and crossings
fit in one.
"""

from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

# How far above the median at its wavelength, in power, a frequency may stand.
_HEADROOM = 3.0
_PADDING_CELLS = 8
_RINGS = 24


def whiten(descriptors: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Descriptors [row, column, channel], less their mean, with spectral peaks cut down."""
    weight = valid.astype(np.float32)
    mean = np.tensordot(weight, descriptors) / np.float32(max(valid.sum(), 1))
    shape = tuple(fft.next_fast_len(side + _PADDING_CELLS, real=True) for side in valid.shape)
    spectra = fft.rfft2((descriptors - mean) * weight[..., None], shape, (0, 1))
    parts = spectra.view(np.float32)
    power = np.einsum("ijc,ijc->ij", parts, parts) + np.float32(1e-12)
    power = ndimage.gaussian_filter(power, 0.8, mode=("wrap", "nearest"))
    rings, members = _rings(shape)
    typical = np.array([np.median(power.flat[ring]) for ring in members])
    allowed = _HEADROOM * np.exp(np.interp(rings, np.arange(len(typical)), np.log(typical)))
    parts *= np.sqrt(np.minimum(allowed / power, 1)).astype(np.float32)[..., None]
    whitened = fft.irfft2(spectra, shape, (0, 1), overwrite_x=True)
    return whitened[: len(valid), : valid.shape[1]] * weight[..., None]


@lru_cache(maxsize=16)
def _rings(shape: tuple[int, ...]) -> tuple[np.ndarray, list[np.ndarray]]:
    """Each frequency's distance from zero, in rings, and the flat indices of each ring."""
    count = min(_RINGS, min(shape) // 4)
    rings = 2 * count * np.hypot(fft.fftfreq(shape[0])[:, None], fft.rfftfreq(shape[1]))
    nearest = np.minimum(np.rint(rings), count)
    return rings, [np.flatnonzero(nearest == ring) for ring in range(count + 1)]
