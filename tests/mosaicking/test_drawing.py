from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import binary_fill_holes, gaussian_filter

from sonarkit.geometry import Poses
from sonarkit.mosaicking.drawing import Layer, draw
from sonarkit.mosaicking.levels import Levels, balance, shrink
from tests.reference import drawing as reference

SPACING_M = 0.1


def layer_of(values, start, heading_deg, *, pixel_m=0.1, step_m=0.1, radius_m=np.inf, side=0):
    """A pass from the pixel `start`, on a map in pixels with y up."""
    heading = np.radians(heading_deg) + np.arange(len(values)) * step_m / radius_m
    forward = np.column_stack([np.sin(heading), np.cos(heading)])
    xy = start + (np.cumsum(forward, axis=0) - forward[0]) * step_m / pixel_m
    poses = Poses(xy, forward[:, ::-1] * (1, -1) / pixel_m)
    values, ones = values.astype(np.float32), np.ones(len(values))
    reach_m = values.shape[1] * SPACING_M / 2
    levels = Levels.from_means(shrink(values, (8, 8)), (8, 8))
    return Layer(
        lambda a, b: values[a:b], SPACING_M, step_m, reach_m, poses, ones, ones, side * ones, levels
    )


def texture(shape, seed=0):
    return 1 + gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2)


@pytest.mark.parametrize("heading_deg", [0, 37, 90, 200])
@pytest.mark.parametrize("radius_m", [np.inf, 12.0])
def test_equals_the_reference(heading_deg, radius_m):
    values = texture((100, 120))
    layer = layer_of(values, (130.3, 130.6), heading_deg, radius_m=radius_m)
    expected = reference.draw(values, SPACING_M, layer.poses, (260, 260))
    inside = np.isfinite(expected)
    assert inside.sum() > 11_000
    assert draw([layer], (260, 260), 0.1)[inside] == pytest.approx(expected[inside], abs=2e-3)


def test_a_tight_turn_with_sparse_pings_leaves_no_holes():
    layer = layer_of(np.ones((24, 400)), (250, 250), 0, step_m=0.5, radius_m=4.0)
    covered = np.isfinite(draw([layer], (500, 540), 0.1))
    assert covered.sum() > 100_000
    assert np.array_equal(covered, binary_fill_holes(covered))


@pytest.mark.parametrize("axis", [0, 1])
def test_coarse_pixels_do_not_alias_ripples(axis):
    ripples = 1 + 0.9 * np.sin(np.indices((600, 600))[axis] * 2 * np.pi / 11)
    image = draw([layer_of(ripples, (30, 0), 0, pixel_m=1.0)], (60, 60), 1.0)[5:-5, 5:-5]
    assert image.mean() == pytest.approx(1, abs=0.01)
    assert image.std() < 0.03


@pytest.mark.parametrize("pixel_m", [0.1, 0.45])
def test_a_part_of_a_pass_draws_as_the_whole_does(pixel_m):
    layer = layer_of(texture((2400, 64)), (35, 0), 0, pixel_m=pixel_m)
    shape, margin = (int(240 / pixel_m), 70), layer.margin(pixel_m)
    rows = slice(int(195 / pixel_m) + 1, int(215 / pixel_m))
    whole = draw([layer], shape, pixel_m)[rows]
    part = draw([layer[1950 - margin : 2150 + margin]], shape, pixel_m)[rows]
    assert np.isfinite(whole[:, 35]).all()
    np.testing.assert_allclose(part, whole, atol=1e-5)


def opposite_looks(west, east):
    """Two passes 30 m apart, at columns 100 and 400, each reaching 32 m."""
    return draw([layer_of(west, (100, 0), 0), layer_of(east, (400, 0), 0)], (200, 500), 0.1)


def test_an_object_between_opposite_looks_has_one_dark_shadow():
    west, east = np.ones((2, 200, 640))
    west[90:110, 420:450] = 0.05  # Columns 200 to 230 of the map.
    east[90:110, 90:120] = 0.05  # Columns 170 to 200.
    image = opposite_looks(west, east)
    assert image[95:105, 203:227].max() < 0.07
    assert image[95:105, 173:197].min() > 0.95


def test_a_difference_of_level_leaves_no_seam():
    profile = opposite_looks(np.full((200, 640), 1.0), np.full((200, 640), 1.5))[100]
    assert profile[[20, 480]] == pytest.approx([1.0, 1.5])
    assert np.abs(np.diff(profile)).max() < 0.01


def test_a_neighbour_covers_the_nadir():
    west = np.ones((200, 640))
    west[:, 316:324] = 0
    assert opposite_looks(west, np.ones((200, 640)))[:, 90:110].min() > 0.8


def test_one_side_or_no_nadir_can_be_drawn():
    layer = layer_of(np.ones((50, 200)), (100, 0), 0)
    starboard = draw([replace(layer, side=np.ones(50))], (50, 200), 0.1)
    assert np.flatnonzero(np.isfinite(starboard[25]))[0] == 100
    masked = draw([layer], (50, 200), 0.1, mask_nadir=True)
    assert np.isnan(masked[25, 96:105]).all()
    assert np.isfinite(masked[25, 110:190]).all()


def test_balance_undoes_a_change_of_gain_but_not_of_sediment():
    across_m = np.linspace(-39, 39, 32)
    poses = [
        Poses(np.c_[np.full(80, x), np.arange(80) * 2.5], np.tile([1.0, 0], (80, 1)))
        for x in (0, 35, 70)
    ]
    mud = [np.tile(np.where(x + across_m > 55, 0.4, 1.0), (80, 1)) for x in (0, 35, 70)]
    factors = balance([mud[0], 2 * mud[1], mud[2]], poses, [across_m] * 3)
    assert factors / factors[0] == pytest.approx([1, 0.5, 1], rel=0.02)
