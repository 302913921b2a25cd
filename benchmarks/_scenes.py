"""Scenes with known labels, from our renderer and from a generator that shares nothing with it."""

from dataclasses import replace

import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, SHADOW
from sonarkit.simulation import Sonar, make_seabed, random_sonar, render

SCORING_SEED = 7000
SEABEDS = ("flat", "ripples", "seagrass", "patches")


def rendered_scene(index, seabed, *, objects=4, varied=False, seed=SCORING_SEED):
    """32 m square at 0.1 m, with 1 to 4 looks and a gain slope of 4 to 10 dB.

    `varied` swaps the default sonar for a random one, with correlated speckle, more blur and
    noise, beam lobes, stripes and a surface return.
    """
    rng = np.random.default_rng([seed, index])
    slope_db = rng.choice([-1, 1]) * rng.uniform(4, 10)
    sonar = random_sonar(rng) if varied else Sonar()
    sonar = replace(sonar, looks=1 + index % 4, gain_slope_db=slope_db)
    bed = make_seabed(seabed, (320, 320), objects=objects, seed=[seed, index])
    scene = render(bed, sonar, look_deg=rng.choice([90, 270]), seed=[seed, index])
    return scene.image, scene.labels


def drawn_scene(index, seabed, *, radius_px=14, objects=3, seed=SCORING_SEED):
    """Uniform rounded boxes with wedge-shaped shadows, under noise that training never saw.

    Ripples and grass are bands of a Fourier spectrum. The speckle is Weibull, as strong as that
    of 1 to 4 looks, and Gaussian noise is added. The gain doubles from one side to the other.
    """
    rng = np.random.default_rng([seed, index, radius_px])
    side = max(256, 9 * radius_px)
    y, x = np.mgrid[:side, :side]
    clean = _spectral_seabed(seabed, side, rng)
    labels = np.full((side, side), BACKGROUND, np.uint8)
    for row in (np.arange(objects) + 0.5) * side / max(objects, 1):
        column = rng.uniform(0.2, 0.45) * side
        tall, wide, long = radius_px * rng.uniform((0.7, 0.4, 1.5), (1.3, 0.9, 4))
        down, behind = np.abs(y - row) / tall, (x - column) / long
        shadow = (behind > 0) & (down < 1 - 0.5 * behind**2) & (behind < 1 + wide / long)
        highlight = down**3 + (np.abs(x - column) / wide) ** 3 < 1
        clean[shadow], labels[shadow] = rng.uniform(0.15, 0.5), SHADOW
        clean[highlight], labels[highlight] = rng.uniform(1.8, 3), HIGHLIGHT
    noise = rng.weibull((2.0, 3.0, 3.8, 4.4)[index % 4], clean.shape)
    image = clean * noise * (0.67 + 0.67 * x / side) + rng.normal(0, 0.03, clean.shape)
    turns = index // 4
    return np.rot90(np.abs(image), turns).astype(np.float32), np.rot90(labels, turns)


def _spectral_seabed(seabed, side, rng):
    if seabed == "flat":
        return np.ones((side, side))
    frequencies = np.fft.fftfreq(side)
    wave = frequencies + 1j * frequencies[:, None]
    if seabed == "ripples":
        peak = np.exp(1j * rng.uniform(0, np.pi)) / rng.uniform(8, 24)
        band = np.exp(-((np.abs(wave - peak) / (0.15 * abs(peak))) ** 2))
    else:
        band = np.exp(-((np.abs(wave) * {"seagrass": 7, "patches": 90}[seabed]) ** 2))
    field = np.fft.ifft2(band * np.fft.fft2(rng.normal(size=(side, side)))).real
    return 1 + {"ripples": 0.6, "seagrass": 0.5, "patches": 0.3}[seabed] * np.tanh(
        field / field.std()
    )
