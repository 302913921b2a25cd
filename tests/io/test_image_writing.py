import subprocess
import sys

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sonarkit.errors import InputError, OptionError, SonarkitWarning
from sonarkit.io.image import read_image, write_image, write_windows
from sonarkit.model import Raster
from sonarkit.tiling import cut_tiles

TURNED = Affine(0.3, 0.1, 500_000, 0.1, -0.3, 6_000_000)


def round_trip(image, path):
    write_image(image, path)
    assert not [file for file in path.parent.iterdir() if file.name.startswith((".", "a.aux"))]
    assert not list(path.parent.glob(f"{path.name}.*"))
    return read_image(path)


@given(
    suffix=st.sampled_from([".png", ".tif", ".npy"]),
    dtype=st.sampled_from(["uint8", "uint16", "int16", "int64", "float32", "float64"]),
    nodata=st.sampled_from([None, 0, 100, 255, -9999, np.nan]),
    span=st.sampled_from([(0, 1), (0, 255), (0, 300), (-80, -10), (0, 65535), (0, 1e9)]),
    gaps=st.booleans(),
)
def test_values_and_gaps_survive(tmp_path_factory, suffix, dtype, nodata, span, gaps):
    values = np.linspace(*span, 1200, dtype=np.float32).reshape(30, 40)
    if gaps:
        values[10:12, 5:9] = np.nan
    raster = Raster(values, dtype=dtype, nodata=nodata)
    back = round_trip(raster, tmp_path_factory.getbasetemp() / f"trip/a{suffix}")
    tolerance = 1 if back.dtype.startswith(("int", "uint")) else max(map(abs, span)) / 60_000
    assert tolerance < (span[1] - span[0]) / 50
    np.testing.assert_allclose(back.values, values, atol=tolerance)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".npy"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_depth_is_kept_even_for_dark_images(tmp_path, suffix, dtype):
    array = np.arange(200, dtype=dtype).reshape(10, 20)
    back = round_trip(array, tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(back.values, array)
    assert back.dtype == dtype


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("nodata", [None, 0, 128, 255])
def test_every_level_stays_valid_beside_gaps(tmp_path, suffix, nodata):
    values = np.array([[*range(256), np.nan, 0.3, 127.8, 254.9]], np.float32)
    back = round_trip(Raster(values, dtype="uint8", nodata=nodata), tmp_path / f"a{suffix}")
    np.testing.assert_allclose(back.values, values, atol=0.5 if nodata is None else 1)
    assert (back.dtype, back.nodata) == ("uint8", nodata)


@pytest.mark.parametrize(("dtype", "nodata"), [("float32", 0), ("float32", 3), ("uint16", None)])
def test_a_gis_sees_the_same_map(tmp_path, dtype, nodata):
    values = np.array([[0, 3, np.nan], [5, 6, 7]], np.float32)
    write_image(Raster(values, TURNED, "EPSG:32733", None, dtype, nodata), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as dataset:
        assert (dataset.transform, dataset.crs.to_epsg()) == (TURNED, 32733)
        assert (dataset.dtypes, dataset.nodata) == ((dtype,), nodata)
        np.testing.assert_array_equal(dataset.read_masks(1) == 0, np.isnan(values))


def test_a_viewer_sees_transparency(tmp_path):
    write_image(Raster(np.array([[0, np.nan, 255]]), dtype="uint8"), tmp_path / "a.png")
    with Image.open(tmp_path / "a.png") as picture:
        assert np.array(picture).tolist() == [[[0, 255], [0, 0], [255, 255]]]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy"])
@pytest.mark.parametrize("value", [np.nan, 0, -2.5, 0.25])
def test_constant_images(tmp_path, suffix, value):
    values = np.full((1, 3), value, np.float32)
    np.testing.assert_allclose(round_trip(values, tmp_path / f"a{suffix}").values, values)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pixel_size_is_kept(tmp_path, suffix):
    raster = Raster(np.ones((4, 4), np.float32), pixel_m=0.07)
    assert round_trip(raster, tmp_path / f"a{suffix}").pixel_m == 0.07


@pytest.mark.parametrize("suffix", [".jpg", ".bmp"])
def test_eight_bit_formats_say_what_they_lose(tmp_path, suffix):
    path, ramp = tmp_path / f"a{suffix}", np.tile(np.arange(256, dtype=np.uint8), (8, 1))
    np.testing.assert_allclose(round_trip(ramp, path).values, ramp, atol=1)
    with pytest.warns(SonarkitWarning, match="0 to 65535 became 0 to 255"):
        np.testing.assert_allclose(round_trip(ramp * np.uint16(257), path).values, ramp, atol=1)
    with pytest.warns(SonarkitWarning, match="georeferencing"):
        round_trip(Raster(ramp, TURNED, "EPSG:32633", dtype="uint8"), path)
    with pytest.raises(InputError, match="no data"):
        write_image(np.array([[1, np.nan]]), path)


def test_unknown_suffix(tmp_path):
    with pytest.raises(OptionError, match="suffix"):
        write_image(np.ones((2, 2)), tmp_path / "a.gif")


@pytest.mark.parametrize("suffix", [".png", ".tif", ".npy"])
def test_windows_give_the_same_file(tmp_path, suffix):
    values = np.random.default_rng(0).uniform(0, 255, (300, 400)).astype(np.float32)
    values[:130, :200] = np.nan
    values[-1, -1] = 700  # The last piece alone makes 8 bits too few.
    raster = Raster(values, dtype="uint8")
    pieces = ((tile.core, values[tile.core]) for tile in cut_tiles(values.shape, 128))
    write_windows(tmp_path / f"b{suffix}", raster, values.shape, pieces)
    whole = round_trip(raster, tmp_path / f"a{suffix}").values
    np.testing.assert_array_equal(read_image(tmp_path / f"b{suffix}").values, whole)
    np.testing.assert_allclose(whole, values, atol=0.01)


@pytest.mark.skipif(sys.platform == "win32", reason="limits the size of files through rlimit")
def test_a_full_disk_leaves_no_file(tmp_path):
    script = """
import resource, sys, numpy as np
from pathlib import Path
from sonarkit import InputError, Raster
from sonarkit.io.image import write_image
values = np.random.default_rng(0).uniform(0, 255, (300, 300)).astype("float32")
values[::3, ::7] = np.nan
for name in ("a.tif", "a.png", "a.npy"):
    path = Path(sys.argv[1], name)
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
    write_image(Raster(values, dtype="uint8"), path)
    size = path.stat().st_size
    path.unlink()
    for limit in [*range(0, size, size // 12), size - 1000, size - 300, size - 20]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
        try:
            write_image(Raster(values, dtype="uint8"), path)
            print(name, limit, size)
        except (InputError, OSError):
            pass
"""
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, ""), done.stderr
    assert not list(tmp_path.iterdir())
