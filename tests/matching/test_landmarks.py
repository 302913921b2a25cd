import pytest

import sonarkit
from sonarkit.matching.dense.descriptors import Described
from sonarkit.matching.dense.landmarks import match_landmarks
from sonarkit.matching.registration import Search
from sonarkit.nets import load_network
from sonarkit.simulation import make_pair, make_seabed, render
from sonarkit.simulation.objects import Target
from tests.matching.passes import error_px

SCATTERED = [(-14, -9), (-3, 12), (6, -13), (15, 4), (1, 1)]


def sand_with_stones(places_m, sizes_m=(0.9, 0.5, 0.45, 0.5, 0.6, 0.5, 0.5)):
    stones = [
        Target("boulder", 40 + x, 40 + y, size, size, size / 2, 0, 2.5)
        for (x, y), size in zip(places_m, sizes_m, strict=False)
    ]
    return make_seabed("flat", (800, 800), objects=stones)


def confidence(a, b):
    network = load_network("dense")
    described = (Described(x, lambda image: network(image[None, None])[0]) for x in (a, b))
    pattern = match_landmarks(*described, Search())
    return pattern.confidence if pattern else 0


@pytest.mark.parametrize(("rotation_deg", "scale"), [(0, 1), (115, 1.1), (-60, 0.9)])
def test_five_stones_fix_opposite_looks(rotation_deg, scale):
    pair = make_pair(
        sand_with_stones(SCATTERED), shift_px=(60, -40), rotation_deg=rotation_deg, scale=scale
    )
    assert confidence(pair.a.image, pair.b.image) > 0.99
    assert error_px(sonarkit.match(pair.a.image, pair.b.image), pair) < 3


@pytest.mark.parametrize(
    ("here", "there"),
    [
        (SCATTERED, [(-x, y) for x, y in SCATTERED]),
        (SCATTERED, [*SCATTERED[:3], (-15, 8), (12, 14), (-6, -2)]),
        ([(x, 0.5 * x) for x in (-18, -12, -4, 0, 9, 15)],) * 2,
        ([(-10, -10), (10, -10), (10, 10), (-10, 10), (0, 0)],) * 2,
    ],
    ids=["mirrored", "only three alike", "pots on a string", "a square fits four ways"],
)
def test_patterns_that_prove_nothing(here, there):
    a, b = (
        render(sand_with_stones(places), shape=(512, 512), look_deg=look_deg, seed=look_deg).image
        for places, look_deg in ((here, 90), (there, 270))
    )
    assert confidence(a, b) < 0.5
