import json

import numpy as np
import pytest
from affine import Affine

import sonarkit
from tests.io.builders import changed, make_pings, save, save_log


def test_json_is_one_object_a_line_and_goes_on_after_a_bad_file(run, tmp_path):
    pings = make_pings(10) + changed(make_pings(20, samples=64)[10:], range_m=50)
    first = save_log(tmp_path, "xtf", pings)
    last = save_log(tmp_path, "sl3", make_pings(dtype="u1"))
    outcome = run("info", first, save(tmp_path / "bad.jsf", b"text"), last, "--json")
    xtf, sl3 = map(json.loads, outcome.out.splitlines())
    wanted = {"format": "XTF", "pings": 20, "samples_per_side": 64, "slant_range_m": 50}
    wanted |= {"start_time": "2024-05-17T09:30:00.000Z", "crs": "EPSG:4326", "file": str(first)}
    assert wanted.items() <= xtf.items()
    assert xtf["track_length_m"] == pytest.approx(3.8, abs=0.1)
    assert sl3["format"] == "Lowrance SL3"
    assert outcome.code == 1
    assert outcome.err.count("\n") == 1 and "bad.jsf is not JSF" in outcome.err


def test_images(run, tmp_path):
    values, transform = np.ones((3, 5), np.float32), Affine(0.5, 0, 4e5, 0, -0.5, 6e6)
    sonarkit.write(sonarkit.Raster(values, transform, "EPSG:32631"), tmp_path / "map.tif")
    sonarkit.write(values.astype(np.uint8), tmp_path / "plain.png")
    outcome = run("info", "--json", tmp_path / "map.tif", tmp_path / "plain.png")
    mapped, plain = map(json.loads, outcome.out.splitlines())
    assert (mapped["format"], mapped["crs"], mapped["width"]) == ("GeoTIFF", "EPSG:32631", 5)
    assert mapped["transform"] == list(transform)[:6]
    assert (plain["format"], plain["height"], plain["pings"]) == ("PNG", 3, None)
    assert "GeoTIFF" in run("info", tmp_path / "map.tif").out


def test_text_for_a_folder(run, tmp_path):
    save_log(tmp_path, "SON", make_pings(dtype="u1"))
    save_log(tmp_path, "xtf", changed(make_pings(), x=0, y=0))
    outcome = run("info", tmp_path)
    assert (outcome.code, outcome.err) == (0, "")
    assert outcome.out.count("Humminbird\n") == 1
    assert "  slant range       30 m\n" in outcome.out
    assert "the log has no positions" in outcome.out


def test_folder_without_logs(run, tmp_path):
    outcome = run("info", tmp_path)
    assert outcome.code == 1 and "is a folder" in outcome.err
