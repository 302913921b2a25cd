import io
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import colormaps
from PIL import Image, ImageOps
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS

from sonarkit.errors import InputError, SonarkitWarning
from sonarkit.io.image import is_image, open_image, read_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RAMP = np.tile(np.arange(256, dtype=np.uint8), (20, 1))
GREY = np.random.default_rng(0).integers(1, 256, (40, 50), np.uint8)
DEEP = np.random.default_rng(1).integers(1, 65536, (40, 50), np.uint16)
HOLE = np.zeros(GREY.shape, bool)
HOLE[5:9, 10:30] = True
UTM = Affine(0.5, 0, 500_000, 0, -0.5, 6_000_000)


def save_tiff(path, bands, **profile):
    bands = bands.reshape(-1, *bands.shape[-2:])
    count, height, width = bands.shape
    with rasterio.open(path, "w", "GTiff", width, height, count, dtype=bands.dtype, **profile) as f:
        f.write(bands)
    return path


def assert_has_hole(path, values):
    np.testing.assert_array_equal(read_image(path).values, np.where(HOLE, np.nan, values))


@pytest.mark.parametrize("suffix", [".png", ".BMP", ".tif"])
@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P"])
def test_grey_comes_back_exactly_from_any_mode(tmp_path, suffix, mode):
    path = tmp_path / f"épave #1{suffix}"
    Image.fromarray(GREY).convert(mode).save(path)
    raster = read_image(path)
    np.testing.assert_array_equal(raster.values, GREY)
    assert (raster.values.dtype, raster.dtype, raster.transform) == (np.float32, "uint8", None)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpeg(tmp_path, mode):
    Image.fromarray(RAMP).convert(mode).save(tmp_path / "a.jpg", quality=98)
    np.testing.assert_allclose(read_image(tmp_path / "a.jpg").values, RAMP, atol=2)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_kept(tmp_path, suffix, channels):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), np.dstack([DEEP] * channels))
    raster = read_image(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(raster.values, DEEP)
    assert raster.dtype == "uint16"


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_one_bit_is_black_and_white(tmp_path, suffix):
    Image.fromarray(HOLE).save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(read_image(tmp_path / f"a{suffix}").values, 255 * HOLE)


@pytest.mark.parametrize("name", ["copper", "afmhot", "hot", "bone", "viridis", "jet", "turbo"])
@pytest.mark.parametrize("as_palette", [False, True])
def test_colour_maps_become_a_rising_grey(tmp_path, name, as_palette):
    colours = colormaps[name](np.arange(256), bytes=True)[:, :3]
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[RAMP])
    image.putpalette(colours[order].tobytes())
    (image if as_palette else image.convert("RGB")).save(tmp_path / "a.png")
    grey = read_image(tmp_path / "a.png").values[0]
    assert np.diff(grey[::4]).min() >= 0
    assert np.corrcoef(grey, RAMP[0])[0, 1] > 0.97


def test_a_green_map_is_no_rainbow(tmp_path):
    Image.fromarray(np.dstack([RAMP // 3, RAMP, RAMP // 3])).save(tmp_path / "a.png")
    assert np.diff(read_image(tmp_path / "a.png").values[0]).min() > 0


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("colours", [1, 3])
def test_alpha_is_no_data(tmp_path, suffix, colours):
    alpha = np.where(HOLE, 0, 200).astype(np.uint8)
    Image.fromarray(np.dstack([GREY] * colours + [alpha])).save(tmp_path / f"a{suffix}")
    assert_has_hole(tmp_path / f"a{suffix}", GREY)


@pytest.mark.parametrize(("mode", "key"), [("L", 0), ("P", 0), ("RGB", (0, 0, 0))])
def test_a_transparent_colour_is_no_data(tmp_path, mode, key):
    Image.fromarray(GREY * ~HOLE).convert(mode).save(tmp_path / "a.png", transparency=key)
    assert_has_hole(tmp_path / "a.png", GREY)


def test_colour_is_no_data_only_where_every_band_says_so(tmp_path):
    bands = np.stack([GREY, GREY, 0 * GREY]) * ~HOLE
    values = read_image(save_tiff(tmp_path / "a.tif", bands, nodata=0)).values
    np.testing.assert_array_equal(np.isnan(values), HOLE)


@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        ("uint16", 0, 0),
        ("int32", -9999, -9999),
        ("float32", -9999.9, -9999.9),
        ("float32", np.nan, None),
        ("float32", np.inf, None),
        ("float32", np.finfo("float32").min, -3.40282e38),
        ("float64", np.finfo("float64").min, np.finfo("float64").min),
    ],
)
def test_lzw_tiled_geotiff(tmp_path, dtype, stored, declared):
    layout = {"compress": "lzw", "tiled": True, "blockxsize": 16, "blockysize": 16}
    bands = np.where(HOLE, stored, DEEP.astype(dtype))
    place = {"transform": UTM, "crs": "EPSG:32633"}
    raster = read_image(save_tiff(tmp_path / "a.tif", bands, nodata=declared, **place, **layout))
    assert_has_hole(tmp_path / "a.tif", DEEP)
    assert (raster.transform, raster.crs, raster.dtype) == (UTM, "EPSG:32633", dtype)


@pytest.mark.parametrize("internal", [True, False])
def test_a_mask_band_is_no_data(tmp_path, internal):
    path = save_tiff(tmp_path / "a.tif", GREY)
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal), rasterio.open(path, "r+") as dataset:
        dataset.write_mask(~HOLE)
    assert_has_hole(path, GREY)


def test_white_is_zero_tiff_keeps_its_depth(tmp_path):
    path = save_tiff(tmp_path / "a.tif", DEEP, photometric="miniswhite")
    np.testing.assert_array_equal(read_image(path).values, 65535 - DEEP)


def test_scale_and_offset_are_applied(tmp_path):
    with rasterio.open(save_tiff(tmp_path / "a.tif", GREY), "r+") as dataset:
        dataset.scales, dataset.offsets = [0.25], [-60]
    raster = read_image(tmp_path / "a.tif")
    np.testing.assert_array_equal(raster.values, GREY * 0.25 - 60)
    assert raster.dtype == "float32"


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_in_any_window(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(GREY).save(path, exif=exif, **({"quality": 100} if suffix == ".jpg" else {}))
    with path.open("rb") as file:
        expected = np.array(ImageOps.exif_transpose(Image.open(file)))
    with open_image(path) as source:
        np.testing.assert_allclose(source.read(), expected, atol=1)
        np.testing.assert_allclose(source.read(np.s_[3:11, 20:]), expected[3:11, 20:], atol=1)


def test_world_file_and_prj(tmp_path):
    Image.fromarray(GREY).save(tmp_path / "A.v2.PNG")
    (tmp_path / "A.v2.PGW").write_bytes(b"0,5\r\n0\r\n0\r\n-0,5\r\n500000,25\r\n5999999,75\r\n")
    (tmp_path / "A.v2.prj").write_text(CRS.from_epsg(32633).to_wkt(version="WKT1_ESRI"))
    raster = read_image(tmp_path / "A.v2.PNG")
    assert raster.transform == UTM
    assert CRS.from_user_input(raster.crs).to_epsg() == 32633
    (tmp_path / "A.v2.PGW").write_text("0.5 0 0")
    with pytest.raises(InputError, match=r"A\.v2\.PGW should describe"):
        read_image(tmp_path / "A.v2.PNG")


def test_aux_xml_as_gdal_writes_it(tmp_path):
    place = {"transform": UTM, "crs": "EPSG:32633", "nodata": 0}
    save_tiff(tmp_path / "a.tif", GREY * ~HOLE, profile="baseline", **place)
    assert (tmp_path / "a.tif.aux.xml").exists()
    raster = read_image(tmp_path / "a.tif")
    assert (raster.transform, raster.crs) == (UTM, "EPSG:32633")
    assert_has_hole(tmp_path / "a.tif", GREY)


def test_control_points_give_a_transform(tmp_path):
    corners = [(0, 0), (0, 50), (40, 0), (40, 50)]
    points = [GroundControlPoint(r, c, 500_000 + c / 2, 6_000_000 - r / 2) for r, c in corners]
    path = save_tiff(tmp_path / "a.tif", GREY, gcps=points, crs="EPSG:32633")
    with pytest.warns(SonarkitWarning, match="control points"):
        raster = read_image(path)
    assert raster.transform.almost_equals(UTM)
    assert raster.crs == "EPSG:32633"


@pytest.mark.parametrize("array", [DEEP, DEEP.astype(">f8"), np.asfortranarray(DEEP)])
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    np.testing.assert_array_equal(read_image(tmp_path / "a.npy").values, DEEP)
    np.save(tmp_path / "a.npy", np.dstack([array, array, array, ~HOLE]))
    assert_has_hole(tmp_path / "a.npy", DEEP)


def test_npy_is_never_unpickled(tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "unpickled").touch, ()

    np.save(tmp_path / "a.npy", np.array([[Marker()]]))
    with pytest.raises(InputError, match="Python objects"):
        read_image(tmp_path / "a.npy")
    assert not (tmp_path / "unpickled").exists()


@pytest.fixture
def server():
    """A local web server, and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"/vsicurl/http://127.0.0.1:{listener.server_port}/b.tif", requests
        listener.shutdown()


def test_a_file_cannot_send_gdal_elsewhere(tmp_path, server, monkeypatch):
    url, requests = server
    monkeypatch.setenv("GDAL_HTTP_TIMEOUT", "2")
    vrt = f"""<VRTDataset rasterXSize="50" rasterYSize="40"><VRTRasterBand dataType="Byte" band="1">
        <SimpleSource><SourceFilename>{url}</SourceFilename></SimpleSource>
        </VRTRasterBand></VRTDataset>"""
    for start in ("", "II*\0"):
        (tmp_path / "virtual.tif").write_text(start + vrt)
        with pytest.raises(InputError, match=r"virtual\.tif"):
            read_image(tmp_path / "virtual.tif")
    path = save_tiff(tmp_path / "a.tif", GREY)
    with rasterio.open(save_tiff(tmp_path / "linked.tif", GREY), "r+") as dataset:
        dataset.update_tags(ns="OVERVIEWS", OVERVIEW_FILE=url)
    with pytest.raises(InputError, match="another file"):
        read_image(tmp_path / "linked.tif")
    (tmp_path / "a.tif.ovr").write_text(vrt)
    np.testing.assert_array_equal(read_image(path).values, GREY)
    (tmp_path / "a.tif.msk").write_text(vrt)
    with pytest.raises(InputError, match=r"a\.tif\.msk"):
        read_image(path)
    assert requests == []


def test_unusable_files_name_their_cause(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.bmp").write_text("BMW is not an image at all")
    np.save(tmp_path / "line.npy", np.ones(5))
    np.save(tmp_path / "none.npy", np.ones((0, 5)))
    save_tiff(tmp_path / "bands.tif", np.ones((5, 4, 4), np.float32))
    save_tiff(tmp_path / "complex.tif", np.ones((4, 4), np.complex64))
    sparse = {"dtype": "uint8", "tiled": True, "sparse_ok": True}
    rasterio.open(tmp_path / "huge.tif", "w", "GTiff", 40_000, 40_000, 1, **sparse).close()
    for name, cause in {
        "missing.png": "does not exist",
        "empty.png": "is empty",
        "text.bmp": "is not a PNG",
        "line.npy": "shape",
        "none.npy": "no pixels",
        "bands.tif": "5 bands",
        "complex.tif": "complex",
        "huge.tif": "above the limit",
    }.items():
        with pytest.raises(InputError, match=f"{name}.*{cause}"):
            read_image(tmp_path / name)
    assert not any(is_image(tmp_path / name) for name in ("", "missing.png", "text.bmp"))


def encoded(kind):
    buffer = io.BytesIO()
    np.save(buffer, GREY) if kind == "NPY" else Image.fromarray(GREY).save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "NPY"])
@pytest.mark.parametrize("share", [0.02, 0.6, 0.9])
def test_a_cut_file_is_refused(tmp_path, capfd, kind, share):
    content = encoded(kind)
    (tmp_path / "cut").write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match="cut short"):
        read_image(tmp_path / "cut")
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "NPY"])
@given(place=st.integers(0, 140), byte=st.integers(0, 255))
def test_a_damaged_header_gives_pixels_or_one_line(tmp_path_factory, kind, place, byte):
    content, path = bytearray(encoded(kind)), tmp_path_factory.getbasetemp() / "damaged"
    content[place] = byte
    path.write_bytes(content)
    try:
        with warnings.catch_warnings(action="ignore"), open_image(path) as source:
            assert source.read(np.s_[:64, :64]).dtype == np.float32
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif"])
def test_pillows_limit_on_size_does_not_apply(tmp_path, monkeypatch, suffix):
    Image.fromarray(GREY).save(tmp_path / f"a{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    assert read_image(tmp_path / f"a{suffix}").values.shape == GREY.shape
