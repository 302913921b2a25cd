import numpy as np
import pytest

from sonarkit.errors import OptionError
from sonarkit.model import HIGHLIGHT, SHADOW
from sonarkit.simulation import (
    OBJECT_KINDS,
    SEABED_KINDS,
    Sonar,
    Target,
    make_pair,
    make_seabed,
    render,
    speckle,
)
from sonarkit.simulation.echoes import flat_response, ping_echoes

QUIET = {"noise_db": -60, "blur_px": (0, 0)}


def box_seabed(height_m=1.0):
    return make_seabed(shape=(201, 201), objects=[Target("box", 10, 10, 2, 2, height_m)])


def test_level_sand_has_amplitude_one():
    scene = render(make_seabed(shape=(64, 200)), Sonar(**QUIET))
    np.testing.assert_allclose(scene.clean, 1, atol=0.01)


def test_a_slope_facing_the_sonar_follows_lamberts_law():
    seabed = make_seabed(shape=(8, 600))
    slope, altitude = 0.05, 10.0
    seabed.height_m[:] = slope * 0.1 * np.arange(600)
    echoes = ping_echoes(
        seabed, np.zeros(1), 0.4, altitude, 90, spacing_m=0.2, count=200, lambert=1
    )
    slant = (np.arange(200) + 0.5) * 0.2
    # A sloping plane is a level one seen from its own nearest point.
    distance = altitude / np.hypot(1, slope)
    ground = np.sqrt(slant[75:] ** 2 - distance**2)
    expected = flat_response(ground, distance, lambert=1) * slant[75:] / ground
    np.testing.assert_allclose(echoes.intensity[0, 75:], expected, rtol=0.01)
    assert not echoes.intensity[0, :48].any()


def test_shadow_ends_and_highlight_starts_where_geometry_says():
    scene = render(box_seabed(), Sonar(altitude_m=8, near_range_m=14, **QUIET))
    range_m = scene.view.range_m
    front, back = range_m[90], range_m[110]
    shadow_end = range_m[scene.labels[100] == SHADOW].max()
    highlight_start = range_m[scene.labels[100] == HIGHLIGHT].min()
    assert shadow_end == pytest.approx(back * 8 / 7, abs=0.15)
    # Layover: the top edge is nearer than the foot.
    assert highlight_start == pytest.approx(np.sqrt(front**2 + 7**2 - 8**2), abs=0.15)


@pytest.mark.parametrize("look_deg", [0, 37, 90, 180, 270, 305])
def test_shadows_fall_along_the_look(look_deg):
    labels = render(box_seabed(), look_deg=look_deg).labels
    down, right = np.argwhere(labels == SHADOW).mean(0) - 100
    error = (np.degrees(np.arctan2(right, -down)) - look_deg + 180) % 360 - 180
    assert abs(error) < 3


@pytest.mark.parametrize(
    ("looks", "correlation"), [(1, (0, 0)), (1, (0.2, 0.5)), (2.5, (0, 0.3)), (16, (0.4, 0.1))]
)
def test_speckle_has_the_looks_and_correlation_asked_for(looks, correlation):
    amplitude = speckle((400, 400), looks, correlation, rng=0)
    intensity = amplitude.astype(float) ** 2
    assert amplitude.mean() == pytest.approx(1, abs=0.01)
    assert intensity.mean() ** 2 / intensity.var() == pytest.approx(looks, rel=0.04)
    for image, wanted in zip((intensity, intensity.T), correlation, strict=True):
        found = np.corrcoef(image[1:].ravel(), image[:-1].ravel())[0, 1]
        assert found == pytest.approx(wanted, abs=0.02)


def test_true_correspondences_land_on_the_same_ground():
    seabed = make_seabed(shape=(500, 500))
    spots = [(200, 210), (260, 290), (290, 230)]
    for x, y in spots:
        seabed.reflectivity[y - 1 : y + 2, x - 1 : x + 2] = 100
    sonar = Sonar(wander_m=0.3, yaw_deg=0.4, **QUIET)
    pair = make_pair(
        seabed, (sonar, sonar), shape=(256, 256), shift_px=(20, -9), rotation_deg=63, scale=1.1
    )

    def centroid(image, near):
        x, y = np.rint(near).astype(int)
        rows, columns = np.mgrid[y - 6 : y + 7, x - 6 : x + 7]
        excess = np.maximum(image[rows, columns] ** 2 - 2, 0)
        return np.array([(excess * columns).sum(), (excess * rows).sum()]) / excess.sum()

    for spot in spots:
        in_a = centroid(pair.a.clean, pair.a.view.from_seabed(0.1 * np.array(spot)))
        predicted = pair.a_to_b(in_a)
        assert np.hypot(*(centroid(pair.b.clean, predicted) - predicted)) < 0.3


@pytest.mark.parametrize("kind", [kind for kind in SEABED_KINDS if kind != "flat"])
def test_every_seabed_shows_and_repeats_with_its_seed(kind):
    first, again, other = (
        render(make_seabed(kind, (192, 192), seed=seed), Sonar(**QUIET)) for seed in (1, 1, 2)
    )
    assert np.ptp(first.clean) > 0.2
    np.testing.assert_array_equal(first.image, again.image)
    assert not np.array_equal(first.clean, other.clean)


@pytest.mark.parametrize("kind", OBJECT_KINDS)
def test_every_object_has_its_height_a_highlight_and_a_shadow(kind):
    seabed = make_seabed(shape=(160, 160), objects=[Target(kind, 6, 8, 6, 2, 0.8)])
    assert seabed.height_m.max() == pytest.approx(0.8, rel=0.05)
    assert {SHADOW, HIGHLIGHT} <= set(np.unique(render(seabed).labels))


def test_unknown_kinds_are_refused():
    with pytest.raises(OptionError, match="lava"):
        make_seabed("lava")
