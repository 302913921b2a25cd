from dataclasses import replace

import numpy as np
import pytest
from affine import Affine
from pyproj import Transformer
from rasterio.transform import array_bounds
from rasterio.warp import Resampling, calculate_default_transform, reproject

import sonarkit
from sonarkit import OptionError, Raster
from sonarkit.matching import METHODS, LocalWarp, Registration, Search, dispatch
from sonarkit.matching.frames import Frame, Layout
from sonarkit.matching.priors import lay_on_map, map_points
from sonarkit.matching.resampling import apply_matrix
from sonarkit.simulation import Pair
from tests.matching.passes import error_px, mapped, passes

SOME_METHODS = ["dense", "sift"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("image", "words"),
    [
        (np.empty((0, 5)), "empty"),
        (np.full((64, 64), 9, np.uint8), "blank"),
        (np.full((64, 64), np.nan), "no data"),
        (np.zeros((64, 64), np.int16), "no data"),
        (np.arange(1, 26).reshape(5, 5), "too small"),
    ],
)
def test_useless_images_are_declined_with_a_reason(method, image, words):
    found = sonarkit.match(passes().a.image, image, method=method, nodata=0)
    assert (found.ok, found.confidence, found.points_a.shape) == (False, 0, (0, 2))
    assert "image B" in found.reason and words in found.reason


@pytest.mark.parametrize(
    "options",
    [
        {"method": "surf"},
        {"method": "sift", "detector": "orb"},
        {"method": "sift", "ratio": 2},
        {"method": "phase-cnn", "detector": "harris"},
        {"method": "sift", "max_shift_m": 5},
    ],
)
def test_wrong_options_are_refused(options):
    with pytest.raises(OptionError):
        sonarkit.match(passes().a.image, passes().b.image, **options)


def test_an_image_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(sonarkit.InputError, match="at most"):
        sonarkit.match(np.broadcast_to(1, (50_000, 50_000)), passes().b.image, method="sift")


def test_inputs_are_left_alone():
    pair = passes()
    a, b = np.pad(pair.a.image, ((0, 20), (0, 0))), pair.b.image.copy()
    a.flags.writeable = b.flags.writeable = False
    assert error_px(sonarkit.match(a, b, method="sift"), pair) < 1


def test_large_images_are_reduced_and_answered_in_their_own_pixels(monkeypatch):
    monkeypatch.setitem(dispatch._WORKING_PIXELS, "sift", 190 * 190)
    pair = passes()
    assert error_px(sonarkit.match(pair.a.image, pair.b.image, method="sift"), pair) < 1


@pytest.mark.parametrize("method", SOME_METHODS)
@pytest.mark.parametrize("finer_first", [True, False])
def test_maps_with_different_pixel_sizes(method, finer_first):
    both = [mapped((30, 30), 560, 0.05), mapped((34, 28), 256, 0.125, error_m=(6, -4), seed=1)]
    (a, scene_a), (b, scene_b) = both if finer_first else both[::-1]
    found = sonarkit.match(a, b, method=method, max_shift_m=10)
    assert error_px(found, Pair(scene_a, scene_b)) * b.transform.a < 0.1
    assert np.median(found.residuals_px) * b.transform.a < 0.2
    assert found.warp(b).shape == a.values.shape


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:32633", "EPSG:3857"])
def test_maps_in_different_coordinate_systems(crs):
    a, _ = mapped((30, 30), 256, 0.1)
    source, _ = mapped((34, 28), 256, 0.1, error_m=(3, -2), seed=1)
    bounds = array_bounds(256, 256, source.transform)
    transform, width, height = calculate_default_transform(source.crs, crs, 256, 256, *bounds)
    values = np.full((height, width), np.nan, np.float32)
    reproject(
        source.values,
        values,
        source.transform,
        src_crs=source.crs,
        dst_transform=transform,
        dst_crs=crs,
        dst_nodata=np.nan,
        resampling=Resampling.bilinear,
    )
    b = Raster(values, transform, crs)
    found = sonarkit.match(b, a, method="sift", max_shift_m=8)
    assert found.ok, found.reason
    to_utm = Transformer.from_crs(crs, a.crs, always_xy=True).transform
    offsets = np.transpose(to_utm(*map_points(b, found.points_a).T)) - map_points(a, found.points_b)
    assert np.median(offsets, axis=0) == pytest.approx([3, -2], abs=0.1)


def test_the_map_tells_twin_places_apart_and_crops_the_mosaic():
    strip, _ = mapped((30, 30), 200, 0.1)
    tile, _ = mapped((30, 30), 260, 0.1, error_m=(2, 0), seed=1)
    corner = Affine(0.1, 0, tile.transform.c - 104, 0, -0.1, tile.transform.f + 78)
    mosaic = replace(tile, values=np.tile(tile.values, (9, 9)), transform=corner)
    assert lay_on_map(strip, mosaic, Search(), 5).pixels < 310**2
    found = sonarkit.match(strip, mosaic, method="sift", max_shift_m=5)
    assert found.transform((100, 100)) == pytest.approx([1170, 910], abs=1)


def test_maps_far_apart_are_declined_unless_their_places_are_ignored():
    a, scene_a = mapped((30, 30), 256, 0.1)
    b, scene_b = mapped((34, 28), 220, 0.14, error_m=(5000, 0), seed=1)
    assert "too far apart" in sonarkit.match(a, b, method="sift").reason
    found = sonarkit.match(a, b, method="sift", use_georeferencing=False)
    assert error_px(found, Pair(scene_a, scene_b)) < 1


def test_a_default_limit_that_hides_the_match_is_named():
    a, _ = mapped((30, 30), 200, 0.1)
    b, _ = mapped((30, 30), 200, 0.1, seed=1)
    turned = replace(b, values=np.rot90(b.values))
    assert "100 m and 10 degrees" in sonarkit.match(a, turned, method="sift").reason
    assert sonarkit.match(a, turned, method="sift", max_rotation_deg=180).ok


def test_pixel_sizes_alone_give_one_scale():
    pair = passes(40.0, 0.6)
    a, b = Raster(pair.a.image, pixel_m=0.1), Raster(pair.b.image, pixel_m=0.1 / 0.6)
    assert error_px(sonarkit.match(a, b, method="sift", max_scale_change=0.02), pair) < 1


def test_a_waterfall_is_found_in_a_map_although_it_is_a_mirror_image():
    mosaic, _ = mapped((30, 30), 300, 0.1)
    strip, _ = mapped((30, 30), 200, 0.1, seed=1)
    found = sonarkit.match(Raster(strip.values[::-1], pixel_m=0.1), mosaic, method="sift")
    assert found.mirrored and found.rotation_deg == pytest.approx(0, abs=1)
    assert found.transform((20, 30)) == pytest.approx([70, 219], abs=1)


def test_a_local_warp_survives_the_way_back_from_the_frames():
    frame_a = Frame(np.eye(3), (300, 200)).resized(0.5, 0.4).upside_down()
    frame_b = Frame(np.array([[0, 2, 7], [-2, 0, 300], [0, 0, 1.0]]), (400, 400))
    nodes = np.mgrid[:10, :10].T
    local, ties = LocalWarp(16, 3 * np.sin(nodes / 2)), np.zeros((1, 2))
    inner = Registration(
        True, "", "test", frame_a.shape, np.eye(3), ties, ties, np.ones(1), 1, local
    )
    found = Layout(frame_a, frame_b, Search()).in_own_pixels(inner, (300, 200))
    points = np.random.default_rng(0).uniform(5, 195, (200, 2))
    expected = apply_matrix(frame_b.inverse, inner.transform(apply_matrix(frame_a.matrix, points)))
    np.testing.assert_allclose(found.transform(points), expected, atol=0.06)
