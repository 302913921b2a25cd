"""What holds for every method."""

import cv2
import numpy as np
import pytest
from affine import Affine

from sonarkit import InputError, OptionError, Raster, Swath, Track, despeckle, read, write
from sonarkit.despeckling import METHODS, decision_map, windows
from sonarkit.despeckling.appearance import find_blank, is_inverted
from sonarkit.despeckling.files import despeckle_file
from sonarkit.simulation import cylinder_scene, speckle

every_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture(scope="module")
def image():
    return np.rint(cylinder_scene(seed=7).image * 50).clip(0, 255)


def swath_of(samples):
    pings = np.arange(len(samples), dtype=float)
    track = Track(1.7e9 + pings, 1000 + pings, 2000 + 0 * pings, 90 + 0 * pings, 5 + 0 * pings)
    return Swath(samples, np.full(len(samples), 0.1), track)


def test_the_kind_that_went_in_comes_out(image):
    original = image.copy()
    expected = despeckle(image[:, :200].astype(np.uint8))
    assert expected.dtype == np.float32
    raster = despeckle(Raster(image[:, :200], Affine.scale(2), "EPSG:32633", dtype="uint8"))
    assert (raster.transform, raster.crs, raster.dtype) == (Affine.scale(2), "EPSG:32633", "uint8")
    np.testing.assert_array_equal(raster.values, expected)
    swath = swath_of(image[:, :200])
    assert despeckle(swath).track is swath.track
    np.testing.assert_array_equal(despeckle(swath, method="learned").samples, expected)
    np.testing.assert_array_equal(image, original)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "lee"}, "choose from learned"),
        ({"strenght": 1}, "no option strenght"),
        ({"gamma": 0.5}, "learned has no option gamma"),
        ({"method": "nlmsf", "block_px": 9}, "nlmsf has no option block_px"),
        ({"method": "cof", "weights": "a.onnx"}, "cof has no option weights"),
        ({"method": "cof", "strength": np.nan}, "strength must"),
        ({"method": "abu-diamant", "mu_1": 2}, "mu_1 must"),
        ({"method": "abu-diamant", "patch_radius_px": 1.5}, "whole number"),
    ],
)
def test_wrong_options_are_refused(options, cause):
    with pytest.raises(OptionError, match=cause):
        despeckle(np.ones((4, 4)), **options)


@pytest.mark.parametrize("shape", [(0, 4), (4,), (4, 4, 3)])
def test_what_is_no_image_is_refused(shape):
    with pytest.raises(InputError):
        despeckle(np.ones(shape))


@every_method
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 1), (2, 3), (9, 9), (50, 50)])
def test_tiny_constant_and_missing(method, shape):
    for value in (0, 7, -3, np.nan):
        constant = np.full(shape, value)
        np.testing.assert_allclose(despeckle(constant, method=method), constant, rtol=1e-6)
    noisy = np.random.default_rng(0).rayleigh(1, shape)
    filtered = despeckle(noisy, method=method)
    assert noisy.min() - 1e-5 <= filtered.min() <= filtered.max() <= noisy.max() + 1e-5


@every_method
@pytest.mark.parametrize("surround", [np.nan, 0, 255])
def test_a_fan_keeps_its_outline_and_its_level(method, surround):
    y, x = np.mgrid[:260, -130:130]
    fan = (np.abs(x) < 0.4 * y) & (np.hypot(x, y) < 240) & (y > 30)
    frame = np.where(fan, 60 * speckle(fan.shape, 2, rng=0), surround)
    filtered = despeckle(frame, method=method)
    np.testing.assert_array_equal(filtered[~fan], frame[~fan])
    rim = fan & (cv2.erode(fan.astype(np.uint8), np.ones((5, 5))) == 0)
    assert filtered[rim].mean() == pytest.approx(frame[rim].mean(), rel=0.025)
    assert filtered[rim].std() < frame[rim].std() / 2


@every_method
def test_scattered_gaps_neither_spread_nor_darken(method):
    noisy = speckle((120, 120), rng=0)
    noisy[np.random.default_rng(1).random(noisy.shape) < 0.2] = np.nan
    filtered = despeckle(noisy, method=method)
    np.testing.assert_array_equal(np.isnan(filtered), np.isnan(noisy))
    assert np.nanmean(filtered) == pytest.approx(np.nanmean(noisy), rel=0.03)
    assert np.nanstd(filtered) < np.nanstd(noisy) / 2


def test_blank_areas_are_found_to_the_pixel():
    noisy = speckle((60, 60), rng=0)
    noisy[:6, 10:40] = noisy[20:29, 20:29] = noisy[54:, 54:] = 0
    expected = noisy == 0
    noisy[35:43, 5:45] = 0
    np.testing.assert_array_equal(find_blank(noisy), expected)


@every_method
def test_white_shadows_give_the_mirrored_result(image, method):
    expected = despeckle(image, method=method)
    np.testing.assert_allclose(255 - despeckle(255 - image, method=method), expected, atol=1e-3)
    unflipped = 255 - despeckle(255 - image, method=method, inverted=False)
    assert method == "cof" or np.abs(unflipped - expected).max() > 1


def test_other_scales_are_not_taken_for_inverted(image):
    decibels = 20 * np.log10(image + 0.5)
    for values in (image, image**2, image**0.4, image.clip(0, 70), decibels + 10, decibels - 60):
        assert not is_inverted(values)


@pytest.mark.parametrize(
    ("pattern", "clear_cut"),
    [("sas/*.png", True), ("labelled/*.jpg", True), ("forward-looking/*.png", False)],
)
def test_polarity_of_real_images(data, pattern, clear_cut):
    paths = sorted((data / "images").glob(pattern))
    assert paths
    for path in paths:
        values = read(path).values
        values[find_blank(values)] = np.nan
        assert not is_inverted(values), path.name
        assert is_inverted(255 - values) or not clear_cut, path.name


@pytest.fixture
def small_windows(monkeypatch):
    monkeypatch.setattr(windows, "WINDOW_PIXELS", 150**2)
    monkeypatch.setattr(windows, "SAMPLE_PIXELS", 2 * 240**2)


@every_method
@pytest.mark.parametrize("name", ["a.tif", "a.xtf"])
def test_a_file_by_windows_equals_the_whole(tmp_path, small_windows, image, method, name):
    values = np.tile(image, (2, 2))[:, :400]
    values[60:100, 280:330] = 0
    write(swath_of(values) if name == "a.xtf" else 255 - values, tmp_path / name)
    assert len(windows.cut_windows(values.shape, 144, 16)) > 4
    maps = {"decision_map": tmp_path / "map.png"} if method == "abu-diamant" else {}
    despeckle_file(tmp_path / name, tmp_path / "out.npy", method=method, **maps)
    whole = despeckle(read(tmp_path / name), method=method)
    expected = whole.samples if name == "a.xtf" else whole.values
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=2e-3)
    if maps:
        labels = decision_map(read(tmp_path / name))
        greys = np.where(labels == 255, np.nan, 255.0 * labels)
        np.testing.assert_array_equal(read(tmp_path / "map.png").values, greys)


def test_the_sample_finds_a_thin_line_in_an_empty_mosaic(small_windows):
    mosaic = np.full((2000, 2000), np.nan, np.float32)
    mosaic[:, :900] = 0
    mosaic[1500:1540, 1700:1900] = speckle((40, 200), rng=0)
    mosaic[:, 900:960] = np.nan
    sample = windows.sample_image(mosaic.__getitem__, mosaic.shape)
    assert np.count_nonzero(~np.isnan(sample)) == 40 * 200
