"""Scenes with known truth, and what is measured on them. The tests use these too."""

import cv2
import numpy as np

import sonarkit
from sonarkit.simulation import SEABED_KINDS, cylinder_scene, make_seabed, render, speckle

# Looks, and the correlation between neighbouring pings and samples.
SPECKLES = {
    "White, 1 look": (1, (0, 0)),
    "Correlated, 1 look": (1, (0.2, 0.5)),
    "White, 4 looks": (4, (0, 0)),
}


def psnr(image, clean):
    return float(10 * np.log10(clean.max() ** 2 / np.mean((image - clean) ** 2)))


def cylinders(side):
    """An 8-bit picture of any size, with shadows everywhere."""
    scene = np.rint(cylinder_scene().image * 60).clip(0, 255).astype(np.uint8)
    return np.pad(scene, (0, side - len(scene)), "wrap")


def rendered_scenes(seed, side=160):
    """One clean scene of each kind of seabed, with two objects on it."""
    return [
        render(make_seabed(kind, (side, side), objects=2, seed=[seed, number])).clean
        for number, kind in enumerate(SEABED_KINDS)
    ]


def averaged_down(path, side=160):
    """The middle of a real image, averaged down three times so that it can serve as clean."""
    image = sonarkit.read(path).values
    small = cv2.resize(image, None, fx=1 / 3, fy=1 / 3, interpolation=cv2.INTER_AREA)
    top, left = (max(length - side, 0) // 2 for length in small.shape)
    return np.maximum(small[top : top + side, left : left + side], 1)


def mean_level(function, looks, correlation, seed):
    """A uniform area's mean after filtering, over its mean before."""
    noisy = speckle((384, 384), looks, correlation, seed)
    return float(function(noisy).mean() / noisy.mean())


def kept_contrast(function, looks, correlation, seed):
    """The mean share that 144 targets of 3 x 3 px at three times the amplitude keep."""
    target = np.zeros((493, 493), bool)
    for row, column in np.ndindex(3, 3):
        target[19 + row :: 41, 19 + column :: 41] = True
    filtered = function(np.where(target, 3, 1) * speckle(target.shape, looks, correlation, seed))
    return float((filtered[target].mean() - filtered[~target].mean()) / 2)


def highest_peak(function, looks, correlation, seed, side=1024):
    """The brightest pixel left in pure speckle, over the mean."""
    noisy = speckle((side, side), looks, correlation, seed)
    return float(function(noisy).max() / noisy.mean())


def edge_shifts_px(function, looks, correlation, seed):
    """How far each of a shadow's four edges moves: where its mean profile is half way down."""
    clean = np.ones((320, 320), np.float32)
    clean[61:258, 61:258] = 0.2
    filtered = function(clean * speckle(clean.shape, looks, correlation, seed))
    across, down = filtered[70:250].mean(axis=0), filtered[:, 70:250].mean(axis=1)
    shifts = []
    for profile in (across[53:69], across[265:249:-1], down[53:69], down[265:249:-1]):
        dark = np.argmax(profile < 0.6)
        shifts.append(dark - (0.6 - profile[dark]) / (profile[dark - 1] - profile[dark]) - 7.5)
    return np.array(shifts)


def as_jpeg(levels):
    picture = np.rint(levels).astype(np.uint8)
    encoded = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 75])[1]
    return cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE).astype(np.float32)


def _display(amplitude):
    return np.clip(110 * amplitude**0.7, 0, 255)


# How amplitudes are stored: a curve, and what then befalls the noisy values.
FORMS = {
    "Amplitude": (np.asarray, np.asarray),
    "Intensity": (np.square, np.asarray),
    "Decibels, around -40": (lambda a: 20 * np.log10(a + 1e-4) - 40, np.asarray),
    "Decibels, around 120": (lambda a: 20 * np.log10(a + 1e-4) + 120, np.asarray),
    "8-bit, clipped at 1.6 times the mean": (lambda a: np.minimum(160 * a, 255), np.rint),
    "Display curve, 8-bit": (_display, np.rint),
    "Display curve, JPEG quality 75": (_display, as_jpeg),
}


def gain_db(function, clean, form, looks, correlation, seed):
    """How much nearer filtering brings the stored values to their expectation."""
    curve, store = FORMS[form]
    factor = speckle(clean.shape, looks, correlation, seed)
    strata = np.array([part.mean() for part in np.array_split(np.sort(factor, None), 64)])
    expected = curve(clean[..., None] * strata).mean(axis=-1)
    noisy = store(curve(clean * factor))
    return float(
        10 * np.log10(np.mean((noisy - expected) ** 2) / np.mean((function(noisy) - expected) ** 2))
    )
