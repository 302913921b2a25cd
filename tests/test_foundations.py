import csv
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest

import sonarkit
from sonarkit.errors import InputError
from sonarkit.io.output import refuse_overwrite, replacing, write_csv
from sonarkit.model import values_of
from sonarkit.progress import reporting
from sonarkit.threads import parallel_map, thread_count
from sonarkit.tiling import filter_tiles


def test_import_and_help_load_nothing_heavy():
    script = (
        "import sys, sonarkit.cli; sonarkit.cli._build_app();"
        "print({'numpy', 'numba', 'cv2', 'rasterio', 'torch'} & set(sys.modules))"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert loaded.stdout.strip() == "set()"


@pytest.mark.parametrize("name", sonarkit.__all__)
def test_every_public_name_is_documented(name):
    assert getattr(sonarkit, name).__doc__


def test_tiled_filter_equals_the_whole():
    image = np.random.default_rng(0).random((101, 77), np.float32)

    def dilate(values):
        return cv2.dilate(values, np.ones((7, 7), np.uint8))

    np.testing.assert_array_equal(filter_tiles(dilate, image, 16, 3), dilate(image))


def test_parallel_map_keeps_order_reports_progress_and_does_not_nest():
    seen = []
    with reporting(lambda *step: seen.append(step)):
        results = parallel_map(lambda item: (item, thread_count()), range(20), "Working")
    assert results == [(item, 1) for item in range(20)]
    assert seen == [("Working", done, 20) for done in range(21)]


def test_masks_infinities_and_declared_values_become_no_data():
    image = np.ma.masked_array([[1, np.inf, 3, -9]], [[0, 0, 1, 0]])
    np.testing.assert_array_equal(values_of(image, -9), [[1, np.nan, np.nan, np.nan]])


@pytest.mark.parametrize(
    "image", [np.zeros((0, 4)), np.zeros((4, 4, 3)), np.zeros((4, 4), complex)]
)
def test_arrays_that_are_not_images_are_refused(image):
    with pytest.raises(InputError):
        values_of(image)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_an_input_is_recognised_under_another_name(tmp_path):
    source, link = tmp_path / "a.png", tmp_path / "b.png"
    source.touch()
    link.hardlink_to(source)
    with pytest.raises(InputError, match="overwritten"):
        refuse_overwrite([link], [source])


def test_csv_text_is_never_a_formula(tmp_path):
    write_csv(tmp_path / "t.csv", "abc", [["=1+1", -2.5, np.nan]])
    with (tmp_path / "t.csv").open() as file:
        assert list(csv.reader(file))[1] == ["'=1+1", "-2.5", ""]


def test_a_swath_is_made_from_plain_numbers():
    track = sonarkit.Track([0, 1, 2], [5, 6, 7], 0, 90, np.nan)
    swath = sonarkit.Swath(np.ones((3, 4), np.uint16), 0.05, track)[1:]
    assert (swath.samples.dtype, swath.track.x.dtype) == (np.float32, np.float64)
    assert swath.spacing_m.tolist() == [0.05, 0.05]
    assert swath.track.heading_deg.tolist() == [90, 90]


@pytest.mark.parametrize(
    ("of_track", "of_swath", "cause"),
    [
        ({"x": [1, 2]}, {}, "each of the 3 pings"),
        ({"time": np.arange(3).astype("datetime64[s]")}, {}, "plain number"),
        ({"crs": "WGS84"}, {}, "EPSG:4326"),
        ({"crs": "nonsense"}, {}, "projected"),
        ({}, {"samples": np.ones((4, 4))}, "3 pings"),
        ({}, {"samples": np.ones((3, 5))}, "two sides"),
        ({}, {"scale": "dB"}, "decibel"),
    ],
)
def test_arrays_that_would_be_misread_are_refused(of_track, of_swath, cause):
    swath = sonarkit.Swath(np.ones((3, 4)), 0.05, sonarkit.Track([0, 1, 2], 0, 0, 0, 5))
    with pytest.raises(InputError, match=cause):
        replace(swath, track=replace(swath.track, **of_track), **of_swath)


def test_a_fault_names_the_output_and_not_its_temporary_file(tmp_path):
    with pytest.raises(FileNotFoundError) as fault, replacing(tmp_path / "a.txt") as temporary:
        temporary.read_text()
    assert fault.value.filename == str(tmp_path / "a.txt")
