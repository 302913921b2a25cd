import numpy as np
import pytest
from PIL import Image

from sonarkit.errors import OptionError
from sonarkit.report.pictures import before_and_after, save_picture, side_by_side, to_display


def test_one_hot_pixel_does_not_darken_the_picture():
    values = np.tile(np.linspace(0, 1e-3, 100, dtype=np.float32), (100, 1))
    values[0, :2] = 1e6, np.nan
    shown = to_display(values)
    assert shown[0, :2].tolist() == [255, 0]
    np.testing.assert_allclose(shown[1], np.linspace(0, 255, 100), atol=2)


@pytest.mark.parametrize(("value", "shown"), [(np.nan, 0), (0, 0), (7, 128)])
def test_constant_images(value, shown):
    np.testing.assert_allclose(to_display(np.full((3, 3), value)), shown, atol=1)


def test_panels_keep_their_pixels(tmp_path):
    grey, colour = np.full((10, 20), 7, np.uint8), np.full((30, 5, 3), (1, 2, 3), np.uint8)
    save_picture(side_by_side([grey, colour]), tmp_path / "a.PNG")
    sheet = np.array(Image.open(tmp_path / "a.PNG"))
    assert (sheet[:10, :20] == 7).all()
    np.testing.assert_array_equal(sheet[:, -5:], colour)
    with pytest.raises(OptionError, match="suffix"):
        save_picture(sheet, tmp_path / "a.npy")


def test_before_and_after_share_one_stretch():
    before = np.tile(np.linspace(0, 1, 100), (50, 1))
    bottom_row = before_and_after(before, before / 2)[-1, :, 0]
    assert (bottom_row[99], bottom_row[-1]) == pytest.approx((255, 128), abs=1)
