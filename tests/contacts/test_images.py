"""Pairing and measuring, on labels drawn exactly so that every answer is known."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sonarkit import OptionError
from sonarkit.contacts import ImageGeometry, find_objects
from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.segmentation import Segmentation

METRES = ImageGeometry("right", pixel_m=0.1, altitude_m=5, near_range_m=10)


def certain(labels):
    ones = np.ones(labels.shape, np.float32)
    return Segmentation(labels, 9 * ones, ones, ones)


def drawn(*objects):
    """Each object is its top row, rows, first column, and columns of highlight and of shadow."""
    labels = np.full((120, 200), BACKGROUND, np.uint8)
    for top, rows, left, lit, dark in objects:
        labels[top : top + rows, left : left + lit] = HIGHLIGHT
        labels[top : top + rows, left + lit : left + lit + dark] = SHADOW
    return labels


def test_sizes_are_in_pixels_without_geometry():
    (thing,) = find_objects(certain(drawn((30, 20, 50, 8, 25))))
    assert (thing.x, thing.y, thing.box) == (53.5, 39.5, (50, 30, 82, 49))
    assert (thing.length, thing.width, thing.shadow) == pytest.approx((20, 8, 25))
    assert math.isnan(thing.height_m)


@pytest.mark.parametrize("turns", range(4))
def test_the_look_is_found(turns):
    labels = np.rot90(drawn((30, 20, 50, 8, 25)), turns)
    (thing,) = find_objects(certain(labels))
    assert thing.shadow == 25
    assert labels[round(thing.y), round(thing.x)] == HIGHLIGHT


def test_a_waterfall_is_searched_outwards():
    labels = drawn((30, 20, 50, 8, 25))
    assert [o.shadow for o in find_objects(certain(np.hstack([labels[:, ::-1], labels])))] == [
        25
    ] * 2


@given(st.floats(0.3, 2), st.floats(9, 16), st.booleans())
def test_height_follows_from_the_shadow_despite_layover(height_m, far_m, slant):
    altitude_m, pixel_m = 6, 0.01
    top = math.hypot(far_m, altitude_m - height_m)
    end = math.hypot(far_m * altitude_m / (altitude_m - height_m), altitude_m)
    top, end = (round((r if slant else math.sqrt(r**2 - 36)) / pixel_m) for r in (top, end))
    labels = np.full((20, 2600), BACKGROUND, np.uint8)
    labels[5:15, top - 30 : top], labels[5:15, top:end] = HIGHLIGHT, SHADOW
    geometry = ImageGeometry("right", pixel_m, 0.2, altitude_m, 0, slant)
    (thing,) = find_objects(certain(labels), geometry)
    assert thing.height_m == pytest.approx(height_m, abs=0.01)
    assert thing.length == pytest.approx(2)
    assert 0 < thing.height_sigma_m < 0.15 * height_m
    assert not thing.is_lower_bound


def test_a_shadow_that_is_cut_short_gives_a_lower_bound():
    labels = drawn(
        (5, 10, 150, 8, 99), (35, 10, 50, 8, 99), (65, 10, 50, 8, 40), (65, 10, 98, 8, 20)
    )
    labels[30:50, 90:] = NO_DATA
    bounds = {(o.box[:2]): o.is_lower_bound for o in find_objects(certain(labels), METRES)}
    assert bounds == {(150, 5): True, (50, 35): True, (50, 65): True, (98, 65): False}


def test_a_hollow_is_not_an_object_with_a_height():
    (thing,) = find_objects(certain(drawn((30, 20, 50, 8, 25))[:, ::-1]), METRES)
    assert thing.shadow == 0
    assert math.isnan(thing.height_m)


def test_ribs_are_one_object_and_neighbours_are_two():
    ribs = [(20, 60, left, 3, 9) for left in (20, 32, 44)]
    objects = find_objects(certain(drawn(*ribs, (90, 8, 120, 6, 12), (104, 8, 120, 6, 12))))
    assert [(round(o.length), round(o.width)) for o in objects] == [(60, 27), (8, 6), (8, 6)]


def dark(labels):
    level = np.where(labels == SHADOW, np.float32(0.1), np.float32(1))
    return Segmentation(labels, np.full_like(level, 9), level, level)


def test_a_shadow_alone_is_an_object_if_its_shape_fits_and_the_look_is_known():
    compact, bright = (30, 10, 50, 0, 25), (60, 10, 42, 8, 25)
    trough, dropout = (75, 40, 150, 0, 4), (10, 2, 20, 0, 170)
    first, second = find_objects(dark(drawn(compact, bright, trough, dropout)), METRES)
    assert (first.y, second.y, second.x) == (64.5, 34.5, 47)
    assert second.height_m == pytest.approx(first.height_m)
    assert find_objects(dark(drawn(compact))) == []
    (hollow,) = find_objects(dark(drawn(bright)[:, ::-1]), METRES)
    assert hollow.shadow == 0


def test_what_is_lit_inside_a_long_shadow_does_not_widen_the_object():
    labels = drawn((20, 80, 50, 8, 30), (50, 20, 80, 3, 5))
    (thing,) = find_objects(certain(labels), ImageGeometry("right"))
    assert (thing.width, thing.shadow) == pytest.approx((8, 30))


def test_a_dark_spot_does_not_hide_a_large_highlight():
    (thing,) = find_objects(certain(drawn((20, 40, 50, 12, 0), (30, 3, 62, 0, 3))), METRES)
    assert (thing.length, thing.shadow) == (pytest.approx(4), 0)


def test_a_speck_before_a_cliff_is_not_an_object():
    assert find_objects(certain(drawn((0, 120, 100, 0, 50), (60, 3, 97, 3, 0))), METRES) == []


@given(
    arrays(
        np.uint8,
        st.tuples(st.integers(1, 12), st.integers(1, 12)),
        elements=st.sampled_from([0, 1, 2, 255]),
    )
)
def test_any_labels_give_objects_inside_the_image(labels):
    for thing in find_objects(certain(labels)):
        left, top, right, bottom = thing.box
        assert 0 <= left <= thing.x <= right < labels.shape[1]
        assert 0 <= top <= thing.y <= bottom < labels.shape[0]
        assert 0 < thing.score < 1


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"look": "north"}, "no look"),
        ({"pixel_m": -1}, "positive"),
        ({"altitude_m": 5, "near_range_m": 0}, "pixel size"),
        ({"pixel_m": 0.1, "altitude_m": 5}, "where the sonar was"),
        ({"pixel_m": 0.1, "near_range_m": 5}, "altitude"),
    ],
)
def test_half_a_geometry_is_refused(options, words):
    with pytest.raises(OptionError, match=words):
        ImageGeometry(**options)
