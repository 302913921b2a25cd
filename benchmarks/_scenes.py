"""Scenes with known labels, from our renderer and from a generator that shares nothing with it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from sonarkit.io.xtf_writer import write_xtf
from sonarkit.model import BACKGROUND, HIGHLIGHT, LONGITUDE_LATITUDE, SHADOW, Swath, Track
from sonarkit.simulation import Sonar, make_seabed, random_sonar, render
from sonarkit.simulation.survey import NavigationErrors, SurveyTruth, TrueObject

SCORING_SEED = 7000
SEABEDS = ("flat", "ripples", "seagrass", "patches")

# Height at a complex point, both in units of the object's size.
_PROFILES = (
    lambda z: np.sqrt(np.maximum(1 - abs(z) ** 2, 0)),
    lambda z: np.exp(-2.4 * abs(z) ** 2),
    lambda z: 1.0 * (abs(z) < 1),
    lambda z: 1.0 * (abs(z.real) < 1.2) * (abs(z.imag) < 0.7),
    lambda z: (abs(z.real) < 2) * np.sqrt(np.maximum(1 - (z.imag / 0.7) ** 2, 0)),
)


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


def marched_survey(folder, seabed, *, range_m, samples, altitude_m, step_m, looks, seed):
    """Two reciprocal 100 m lines as XTF, from a second simulator that training never sees.

    Its seabed is a formula and not a grid, its echo is the squared cosine of the incidence, and
    its objects are small: domes, mounds, drums, boxes and logs 0.3 to 1.5 m high, 1 to 4 times as
    reflective as the bed.
    """
    rng = np.random.default_rng(seed)
    waves = rng.normal(size=(2, 12)) + 1j * rng.normal(size=(2, 12))
    crests = np.exp(1j * rng.uniform(0, np.pi)) * 2 * np.pi / rng.uniform(0.8, 2.5)
    relief_m = rng.uniform(0.2, 0.35) / abs(crests) * (seabed == "ripples")
    contrast = rng.uniform(0.4, 0.8) * (seabed == "patches")
    places = (np.arange(20) * 4.4 + 8) * 1j + range_m * rng.uniform(-0.6, 1.4, 20)
    heights_m = 0.3 * 5 ** rng.random(20) ** 1.5
    radii_m = np.maximum(heights_m * rng.uniform(0.7, 1.5, 20), 0.3)
    turns, gains = np.exp(1j * rng.uniform(0, np.pi, 20)), rng.uniform(1, 4, 20)
    ground_m = np.arange(0, range_m, 0.4 * range_m / samples, dtype=np.float32)
    north_m = np.arange(0, 100, step_m, dtype=np.float32)

    def echoes(east_m):
        def field(ks):
            along, across = np.exp(1j * np.outer(north_m, ks.imag)), np.outer(ks.real, east_m)
            return (along @ np.exp(1j * across)).real.astype(np.float32) / 2.5

        phase = crests.real * east_m + crests.imag * north_m[:, None] + 2 * field(0.2 * waves[0])
        height = relief_m * np.sin(phase, dtype=np.float32)
        power = np.exp(contrast * np.tanh(6 * field(0.25 * waves[1])))
        for index, (place, radius_m) in enumerate(zip(places, radii_m, strict=True)):
            near = np.ix_(abs(north_m - place.imag) < 5, abs(east_m - place.real) < 5)
            own = (east_m[near[1]] + 1j * north_m[near[0]] - place) * turns[index] / radius_m
            profile = _PROFILES[index % 5](own)
            height[near] = np.where(profile > 0.03, heights_m[index] * profile, height[near])
            power[near] *= np.where(profile > 0.03, gains[index], 1)
        depth, slope = altitude_m - height, np.gradient(height, ground_m[1], axis=1)
        slant_m = np.hypot(ground_m, depth)
        lit = ground_m / depth >= np.maximum.accumulate(ground_m / depth, axis=1)
        cosine = np.maximum(ground_m * slope + depth, 0) / slant_m / np.hypot(1, slope)
        bins = np.minimum(slant_m * samples / range_m, samples).astype(int)
        bins += (samples + 1) * np.arange(len(north_m))[:, None]
        sums, counts = (
            np.bincount(bins.ravel(), weights).reshape(len(north_m), -1)[:, :-1]
            for weights in ((power * lit * cosine**2).ravel(), None)
        )
        level = sums / np.maximum(counts, 1) + 0.1 * (altitude_m / range_m) ** 2
        return np.sqrt(level * rng.gamma(looks, 1 / looks, level.shape), dtype=np.float32)

    truth = SurveyTruth([], [], [], NavigationErrors(), (-4.0, 50.0))
    for line, east_m in enumerate((0.0, 0.8 * range_m)):
        sides = np.hstack([echoes(east_m - ground_m)[:, ::-1], echoes(east_m + ground_m)])
        order, ones = 1 - 2 * line, np.ones(len(north_m))
        place = truth.to_lonlat(east_m * ones, north_m[::order].astype(float))
        time = 1.7e9 + 200 * line + north_m.astype(float) / 1.5
        track = Track(time, *place, 180 * line * ones, altitude_m * ones, LONGITUDE_LATITUDE)
        truth.tracks.append(track)
        truth.logs.append(Path(folder, f"line{line}.xtf"))
        swath = Swath(sides[::order, ::order], range_m / samples * ones, track)
        write_xtf([swath], truth.logs[-1], gain=5000)
    lengths_m = radii_m * np.resize([2, 2.4, 2, 2.4, 4], 20)
    for place, length_m, height_m in zip(places, lengths_m, heights_m, strict=True):
        position = truth.to_lonlat(place.real, place.imag)
        truth.objects.append(TrueObject(*position, length_m, np.nan, height_m, "", True))
    return truth
