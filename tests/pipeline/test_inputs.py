"""What users really bring."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import rasterio
from affine import Affine
from pyproj import Transformer

import sonarkit
from sonarkit.io import open_log, write_xtf
from sonarkit.simulation import make_pair, make_seabed
from tests.pipeline.truth import beacon_error_m, output_bytes, read_navigation, write_beacon_log

pytestmark = pytest.mark.filterwarnings("ignore::sonarkit.SonarkitWarning")

QUICK = {"despeckle": "none", "contacts": False, "align": False, "resolution_m": 0.5}


@pytest.fixture
def folder(tmp_path):
    """A folder with one short log."""
    write_beacon_log(tmp_path / "día 1" / "LINE.XTF", 11.45, 58.25, 0)
    return tmp_path / "día 1"


def used(result):
    return [entry["file"] for entry in result.run["inputs"] if entry["used"]]


def test_stray_files_are_passed_over_and_bad_ones_reported(folder, tmp_path):
    (folder / "notes.txt").write_text("windy")
    (folder / "._LINE.XTF").write_bytes(b"\0\5\26\7")
    (folder / "broken.xtf").write_text("not a log")
    shutil.copy(folder / "LINE.XTF", folder / "second copy.xtf")
    sonarkit.write(np.ones((8, 8)), folder / "chart.tif")
    write_beacon_log(folder / "other lake.xtf", 20.0, 60.0, 0)
    write_beacon_log(folder / "next.xtf", 11.4505, 58.25, 0)
    with pytest.warns(sonarkit.SonarkitWarning, match="skipped") as caught:
        result = sonarkit.survey(folder, tmp_path / "out", **QUICK)
    assert used(result) == ["LINE.XTF", "next.xtf"]
    assert [str(warning.message) for warning in caught] == result.warnings
    causes = ["broken.xtf is not XTF", "100 km from the rest", "is a copy of LINE.XTF"]
    assert all(cause in warning for cause, warning in zip(causes, result.warnings, strict=True))
    assert tmp_path.name not in (tmp_path / "out" / "run.json").read_text()


def test_two_inputs_with_one_name_are_told_apart(folder, tmp_path):
    write_beacon_log(tmp_path / "day2" / "LINE.XTF", 11.4505, 58.25, 0)
    result = sonarkit.survey([folder, tmp_path / "day2", folder], tmp_path / "out", **QUICK)
    assert (
        used(result) == list(read_navigation(result.folder)) == ["día 1/LINE.XTF", "day2/LINE.XTF"]
    )


def test_inputs_are_left_alone(folder, tmp_path):
    before = output_bytes(folder)
    (folder / "LINE.XTF").chmod(0o444)
    sonarkit.survey(folder, tmp_path / "out", **QUICK)
    assert output_bytes(folder) == before
    assert [path.name for path in folder.iterdir()] == ["LINE.XTF"]


@pytest.mark.parametrize("inside", ["out", "."])
def test_the_output_may_lie_in_the_input_folder(folder, inside):
    first, second = (sonarkit.survey(folder, folder / inside, **QUICK) for _ in range(2))
    assert first.run == second.run
    assert used(second) == ["LINE.XTF"]


def test_a_name_stays_text(truth, tmp_path):
    name = "=1+1 &amp; 'x' {{7}}.xtf"
    shutil.copy(truth.logs[0], tmp_path / name)
    result = sonarkit.survey(tmp_path / name, tmp_path / "out", formats="kml")
    for table in ("navigation.csv", "contacts.csv"):
        with (result.folder / table).open(encoding="utf-8") as file:
            cells = [cell for row in csv.reader(file) for cell in row]
        assert any(name in cell for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)
    assert "&amp;amp;" in (result.folder / "contacts.kml").read_text(encoding="utf-8")


def test_one_wild_fix_does_not_blow_up_the_grid(folder, tmp_path):
    clean = sonarkit.survey(folder, tmp_path / "clean", **QUICK)
    swath = open_log(folder / "LINE.XTF").read()
    swath.track.x[77] += 3
    write_xtf(swath, tmp_path / "wild.xtf")
    wild = sonarkit.survey(tmp_path / "wild.xtf", tmp_path / "wild", **QUICK)
    assert wild.run["mosaic"] == clean.run["mosaic"]


def test_a_log_in_metres_stays_in_them_or_takes_the_given_crs(tmp_path):
    place = write_beacon_log(tmp_path / "degrees.xtf", 11.9, 58.25, 40)
    swath = open_log(tmp_path / "degrees.xtf").read()
    to_map = Transformer.from_crs("EPSG:4326", "EPSG:32632", always_xy=True)
    x, y = to_map.transform(swath.track.x, swath.track.y)
    write_xtf(replace(swath, track=replace(swath.track, x=x, y=y, crs=None)), tmp_path / "m.xtf")
    own = sonarkit.survey(tmp_path / "m.xtf", tmp_path / "own", formats=["kmz"], **QUICK)
    assert own.run["mosaic"]["crs"] is None
    assert read_navigation(own.folder)["m.xtf"]["x"] == pytest.approx(x, abs=0.01)
    assert ["--crs" in warning for warning in own.warnings] == [True, True]
    settings = QUICK | {"resolution_m": 0.1, "crs": 32632}
    given = sonarkit.survey(tmp_path / "m.xtf", tmp_path / "given", **settings)
    assert beacon_error_m(given.mosaic, *place) < 0.05
    assert used(sonarkit.survey(tmp_path, tmp_path / "mixed", **QUICK)) == ["degrees.xtf"]


def test_geotiff_strips_are_aligned(tmp_path):
    seabed = make_seabed(("boulders", "patches"), (1100, 900), seed=3)
    pair = make_pair(seabed, shape=(700, 360), shift_px=(150, 0), seed=3)
    true_m = pair.a_to_b(np.zeros(2)) * (-0.1, 0.1)
    wrong_m = np.array([4.0, -6.0])
    profile = {"driver": "GTiff", "count": 1, "dtype": "uint8", "crs": "EPSG:32633"}
    for name, scene, corner in (("a", pair.a, (0, 0)), ("b", pair.b, true_m + wrong_m)):
        # With a black collar that the file does not declare.
        grey = np.pad(np.clip(scene.image * 80, 1, 255).astype(np.uint8), 30)
        transform = Affine(0.1, 0, 500_000 + corner[0], 0, -0.1, 6e6 + corner[1])
        with rasterio.open(
            tmp_path / f"{name}.tif", "w", height=760, width=420, transform=transform, **profile
        ) as strip:
            strip.write(grey, 1)
    for _ in range(2):
        result = sonarkit.survey(tmp_path, tmp_path)
    assert used(result) == ["a.tif", "b.tif"]
    ties = json.loads((tmp_path / "ties.geojson").read_text())["features"]
    before_m = np.median([tie["properties"]["before_m"] for tie in ties])
    assert before_m == pytest.approx(np.hypot(*wrong_m), abs=0.25)
    assert result.run["alignment"]["held_out_rms_m"] < 0.3
    assert result.run["mosaic"]["covered_ha"] == pytest.approx(70 * 51 / 1e4, rel=0.05)


@pytest.mark.parametrize(
    ("options", "code", "cause"),
    [
        (["--resolution", "0.0005"], 1, "use --resolution 0.005 or coarser"),
        (["--resolution", "0"], 2, "resolution"),
        (["--crs", "nonsense"], 2, "EPSG:32631"),
        (["--despeckle", "median"], 2, "learned"),
        (["--look", "up"], 2, "starboard"),
        (["--control", "missing.csv"], 1, "missing.csv"),
        (["missing"], 1, "does not exist"),
    ],
)
def test_a_fault_is_one_line_and_comes_before_the_work(folder, tmp_path, run, options, code, cause):
    outcome = run("survey", folder, "-o", tmp_path / "out", *options)
    assert (outcome.code, outcome.err.count("\n")) == (code, 1)
    assert cause in outcome.err
    assert not list(tmp_path.glob("out/*/scan"))


def test_an_input_is_never_overwritten(folder):
    shutil.copy(folder / "LINE.XTF", folder / "navigation.csv")
    with pytest.raises(sonarkit.InputError, match="would be overwritten"):
        sonarkit.survey(folder, folder)


def test_an_unknown_setting_is_refused(folder, tmp_path):
    with pytest.raises(sonarkit.OptionError, match="resolution_m"):
        sonarkit.survey(folder, tmp_path, resolution=1)
