"""Simulated passes that the matching tests share."""

from functools import cache

import numpy as np
from affine import Affine

from sonarkit import Raster
from sonarkit.simulation import Sonar, make_pair, make_seabed, render

SONAR = Sonar(looks=6)


@cache
def rock(seed=1):
    return make_seabed(["rock", "boulders"], (640, 640), size=0.7, seed=seed)


@cache
def passes(rotation_deg=3.0, scale=1.0, look_deg=90.0, seed=1):
    return make_pair(
        rock(seed),
        (SONAR, SONAR),
        shape=(256, 256),
        looks_deg=(90, look_deg),
        shift_px=(40, -25),
        rotation_deg=rotation_deg,
        scale=scale,
        seed=seed,
    )


def error_px(found, pair):
    assert found.ok, found.reason
    points_a, points_b = pair.true_points()
    return np.median(np.linalg.norm(found.transform(points_a) - points_b, axis=1))


def mapped(centre_m, side_px, pixel_m, *, error_m=(0, 0), seed=0):
    """A north-up Raster in UTM and its Scene. `error_m` moves it east and north of the truth."""
    shape = (side_px, side_px)
    scene = render(rock(), SONAR, shape=shape, centre_m=centre_m, scale=0.1 / pixel_m, seed=seed)
    west = 500_000 + centre_m[0] - side_px * pixel_m / 2 + error_m[0]
    north = 6_500_000 - centre_m[1] + side_px * pixel_m / 2 + error_m[1]
    return Raster(scene.image, Affine(pixel_m, 0, west, 0, -pixel_m, north), "EPSG:32632"), scene
