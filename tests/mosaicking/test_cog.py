import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio.windows import Window

from sonarkit.errors import InputError
from sonarkit.mosaicking import cog
from sonarkit.mosaicking.grid import TILE_PX, Grid, check_size
from sonarkit.mosaicking.pyramid import Pyramid

CUSTOM = "+proj=tmerc +lon_0=11.5 +x_0=1000 +ellps=GRS80 +units=m"


def write(folder, size_m, tiles, crs="EPSG:32633"):
    grid = Grid.around(np.array([(500_000, 6e6), (500_000 + size_m[0], 6e6 + size_m[1])]), crs, 1)
    pyramid = Pyramid(folder, grid)
    for tile, values in tiles.items():
        pyramid.write(0, tile, values)
    pyramid.build_overviews(grid.halvings_to_fit(cog.BLOCK_PX))
    cog.write_cog(pyramid, folder / "mosaic.tif")
    return folder / "mosaic.tif"


@pytest.mark.parametrize("crs", ["EPSG:32633", CUSTOM, None])
def test_gdal_and_libtiff_read_what_was_written(tmp_path, crs):
    values = np.random.default_rng(0).random((700, 1200)).astype(np.float16).astype(np.float32)
    values[:100, :100] = np.nan
    path = write(
        tmp_path, (1200, 700), {(0, 0): values[:, :TILE_PX], (0, 1): values[:, TILE_PX:]}, crs
    )
    with rasterio.open(path) as mosaic:
        assert mosaic.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert mosaic.crs == (crs and rasterio.CRS.from_user_input(crs))
        assert tuple(mosaic.bounds) == (500_000, 6e6, 501_200, 6e6 + 700)
        assert np.isnan(mosaic.nodata)
        assert mosaic.overviews(1) == [2, 4]
        np.testing.assert_array_equal(mosaic.read(1), values)
        starts = [
            int(mosaic.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1, ovr=n)) for n in (1, 0, None)
        ]
        assert starts == sorted(starts)
    with rasterio.open(path, overview_level=1) as overview:
        expected = values.reshape(175, 4, 300, 4).mean(axis=(1, 3))
        np.testing.assert_allclose(overview.read(1), expected, atol=1e-3)
    np.testing.assert_array_equal(np.array(Image.open(path)), values)


@pytest.mark.parametrize("classic_bytes", [cog.CLASSIC_BYTES, 0])
def test_a_mostly_empty_grid_costs_little(tmp_path, monkeypatch, classic_bytes):
    monkeypatch.setattr(cog, "CLASSIC_BYTES", classic_bytes)
    monkeypatch.setattr(cog, "MOST_DENSE_BLOCKS", 16)
    path = write(tmp_path, (100_000, 100_000), {(50, 60): np.full((TILE_PX, TILE_PX), 2.0)})
    assert path.stat().st_size < 1_000_000
    with rasterio.open(path) as mosaic:
        corner = mosaic.read(1, window=Window(60 * TILE_PX - 1, 50 * TILE_PX, 2, 1))
    np.testing.assert_array_equal(corner, [[np.nan, 2.0]])


def test_the_resolution_that_a_refusal_names_fits():
    points = np.array([(0, 0), (2000, 2000)])
    with pytest.raises(InputError, match=r"--resolution 0\.2 or coarser"):
        check_size(Grid.around(points, None, 0.01), 4e6, samples=10**6)
    check_size(Grid.around(points, None, 0.2), 4e6, samples=10**6)
