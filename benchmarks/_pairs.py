"""The pairs that matchers are scored on: real ones with marks, and simulated ones with truth."""

import json
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from benchmarks._common import data_folder
from sonarkit.simulation import make_pair, make_seabed, pair_seabed_shape, random_sonar

FEATURED = ("boulders", "stones", "rock", "patches", "trawl", "ripples")
TO_DECLINE = ("flat", "regular-ripples")

# Recipes draw their seeds from [seed, index]; these three-word seeds never occur there.
_SCORING_SEED = 20270102


@dataclass
class Case:
    """Two float32 images with NaN for no data, and points that truly correspond."""

    name: str
    look: str
    a: np.ndarray
    b: np.ndarray
    points_a: np.ndarray
    points_b: np.ndarray

    def error_px(self, found):
        """The median distance between mapped and true points; infinite if declined."""
        if not found.ok:
            return np.inf
        return float(np.median(np.hypot(*(found.transform(self.points_a) - self.points_b).T)))


def real_cases(folder):
    """The 24 pairs of `aligned` or `turned`."""
    folder = data_folder() / "pairs" / folder
    for marks in json.loads((folder / "marks.json").read_text()):
        a, b = (np.array(Image.open(folder / f"{marks['name']}_{s}.png"), np.float32) for s in "ab")
        a[a == 0], b[b == 0] = np.nan, np.nan
        points = np.array(marks["points_a"]), np.array(marks["points_b"])
        yield Case(marks["name"], marks["look"], a, b, *points)


def simulated_case(index, *, turned, look="opposite", kinds=FEATURED, side=512, seed=_SCORING_SEED):
    """One pair, named after its seabed. Footprints are offset, and tracks wander.

    Aligned pairs differ by up to 4 degrees. Turned ones differ by any angle and by up to 15% in
    scale. The overlap runs from about 30% to 90%. Features are 1.25 to 1.4 times their usual
    size, a band that no recipe trains on.
    """
    rng = np.random.default_rng([seed, index, 1])
    kind = kinds[index % len(kinds)]
    direction, distance = rng.uniform(0, 2 * np.pi), side * rng.uniform(0.08, 0.58)
    shift = distance * np.cos(direction), distance * np.sin(direction)
    rotation = rng.uniform(-1, 1) * (180 if turned else 4)
    scale = 1.15 ** (rng.uniform(-1, 1) * turned)
    seabed = make_seabed(
        kind,
        pair_seabed_shape((side, side), shift, scale),
        size=rng.uniform(1.25, 1.4),
        seed=[seed, index, 2],
    )
    wander = {} if kind in TO_DECLINE else {"wander_m": 0.1, "yaw_deg": 0.1}
    pair = make_pair(
        seabed,
        (replace(random_sonar(rng), **wander), replace(random_sonar(rng), **wander)),
        shape=(side, side),
        looks_deg=(90, (270 if look == "opposite" else 90) + rng.uniform(-4, 4)),
        shift_px=shift,
        rotation_deg=rotation,
        scale=scale,
        seed=[seed, index, 3],
    )
    return Case(kind, look, pair.a.image, pair.b.image, *pair.true_points())
