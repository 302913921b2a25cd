import cv2
import numpy as np
import pytest

import sonarkit
from sonarkit.matching.borders import without_border
from sonarkit.simulation import speckle

SEABED = np.clip(90 * speckle((200, 200), 4, rng=0), 0, 255).astype(np.uint8)
TURN = cv2.getRotationMatrix2D((100, 100), 25, 0.8)
COVER = cv2.warpAffine(np.ones((200, 200), np.float32), TURN, (200, 200))


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("fill", [0, 255])
def test_the_fill_around_a_turned_image_goes_with_its_blended_rim(fill, suffix):
    turned = cv2.warpAffine(SEABED, TURN, (200, 200), borderValue=fill)
    saved = cv2.imdecode(cv2.imencode(suffix, turned)[1], cv2.IMREAD_GRAYSCALE)
    removed = np.isnan(without_border(saved.astype(np.float32)))
    assert removed[COVER < 1].all()
    assert removed[COVER == 1].mean() < 0.12


def test_a_thin_frame_goes():
    framed = np.pad(SEABED, 1).astype(np.float32)
    assert np.isnan(without_border(framed)[0]).all()


def test_a_gap_inside_a_mosaic_goes():
    mosaic = np.pad(SEABED, 20).astype(np.float32)
    mosaic[80:160, 100:115] = 0
    assert np.isnan(without_border(mosaic)[80:160, 100:115]).all()


def test_seabed_and_a_black_shadow_inside_it_stay():
    image = SEABED.astype(np.float32)
    image[50:90, 60:150] = 0
    np.testing.assert_array_equal(without_border(image), image)


def test_the_fill_around_a_real_fan_goes(data):
    values = without_border(
        sonarkit.read(min((data / "images" / "forward-looking").iterdir())).values
    )
    assert np.isnan(values[-1, [0, -1]]).all()
    assert 0.3 < np.isfinite(values).mean() < 0.8
