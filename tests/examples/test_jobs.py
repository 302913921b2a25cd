"""The five jobs of docs/quickstart.md, each scored against the truth."""

import csv
import re
import shutil
from xml.etree import ElementTree
from zipfile import ZipFile

import numpy as np
import pytest
from pyproj import Transformer

import sonarkit
from sonarkit.simulation import make_pair, make_seabed, pair_seabed_shape
from sonarkit.simulation.survey import NavigationErrors
from tests.io.builders import START, Ping, save_humminbird
from tests.pipeline.truth import SMALL_RANGE_M, WGS84, disagreement_m, logged_tracks, small_survey


@pytest.fixture
def resumed(result, tmp_path):
    """An output folder that already holds the shared survey's work."""
    shutil.copytree(result.folder / "sonarkit-work", tmp_path / "out" / "sonarkit-work")
    return tmp_path / "out"


def test_a_surveyor_takes_corrected_navigation_elsewhere(example, truth, resumed):
    printed = example("corrected_navigation.py", truth.logs[0].parent, resumed)
    to_degrees = Transformer.from_crs(printed.split()[-1], "EPSG:4326", always_xy=True).transform
    tracks = []
    for log in truth.logs:
        table = resumed / "navigation" / f"{log.name}.csv"
        east, north, heading_deg = np.loadtxt(table, delimiter=",", skiprows=1, usecols=(1, 2, 3)).T
        tracks.append((*to_degrees(east, north), heading_deg))
    assert disagreement_m(truth, logged_tracks(truth), SMALL_RANGE_M) > 10
    assert disagreement_m(truth, tracks, SMALL_RANGE_M) < 0.6


@pytest.mark.filterwarnings("ignore:the positions are metres")
def test_an_engineer_corrects_drift_from_arrays(example, tmp_path):
    truth = small_survey(tmp_path, "lawnmower", lines=2, length_m=60)
    swath, true = sonarkit.read(truth.logs[0]), truth.tracks[0]
    seconds = true.time - true.time[0]
    # Dead reckoning starts at (0, 0), and here drifts by 6 cm a second.
    true_m = np.array(truth.to_local(true.x, true.y))
    east_m, north_m = true_m - true_m[:, :1] + np.outer([0.04, -0.045], seconds)
    pose = {"east_m": east_m, "north_m": north_m, "heading_deg": true.heading_deg}
    sides = {"port": swath.port, "starboard": swath.starboard}
    np.savez(tmp_path / "dive.npz", time=seconds, range_m=SMALL_RANGE_M, **pose, **sides)

    example("drift_from_arrays.py", tmp_path / "dive.npz", tmp_path / "out")

    def spread_m(track):
        """Of the error along the two lines. Overlaps show neither its mean nor the turn's."""
        error_m = np.array([track["east_m"], track["north_m"]]) - true_m
        on_a_line = np.abs(np.sin(np.radians(true.heading_deg))) < 0.05
        return np.sqrt(error_m[:, on_a_line].var(axis=1).sum())

    assert spread_m(pose) > 1.8
    with np.load(tmp_path / "out" / "corrected.npz") as corrected:
        assert spread_m(corrected) < 0.3


def test_an_archaeologist_shortlists_contacts(example, truth, result, resumed):
    example("review_contacts.py", truth.logs[0].parent, resumed, 2)
    folder = resumed / "shortlist"
    with (folder / "contacts.csv").open(encoding="utf-8") as table:
        rows = list(csv.DictReader(table))
    names = sorted(row["name"] for row in rows)
    assert 0 < len(rows) < len(result.contacts) / 2
    assert names == sorted(path.stem for path in folder.glob("*.png"))
    waypoints = ElementTree.parse(folder / "contacts.gpx").iterfind("{*}wpt/{*}name")
    assert names == sorted(name.text for name in waypoints)
    longest = max(truth.objects, key=lambda thing: thing.length_m)
    places = [(float(row["longitude"]), float(row["latitude"])) for row in rows]
    assert min(WGS84.inv(*at, longest.longitude, longest.latitude)[2] for at in places) < 3


def test_a_fishfinder_owner_gets_a_lake_into_google_earth(example, tmp_path):
    # A Humminbird records 8-bit display levels, 1.877 cm apart.
    sonar = {"range_m": 15, "samples": 799, "altitude_m": 2.5, "origin": (-93.2, 45.1)}
    errors = NavigationErrors(drift_m=1.5)
    truth = small_survey(tmp_path, lines=2, length_m=45, spacing_m=13, errors=errors, **sonar)
    for number, log in enumerate(truth.logs, start=1):
        swath = sonarkit.read(log)
        track = swath.track
        sides = (
            np.minimum(2.5 * np.sqrt(s), 255).astype("u1") for s in (swath.port, swath.starboard)
        )
        times = START + track.time - track.time[0]
        pings = list(
            map(Ping, *sides, times, track.x, track.y, track.heading_deg, track.altitude_m)
        )
        save_humminbird(tmp_path / "card" / "RECORD" / f"R0000{number}.DAT", pings)

    printed = example("lake_to_google_earth.py", tmp_path / "card", tmp_path / "lake")

    assert "2 of 2 lines were aligned" in printed
    with ZipFile(tmp_path / "lake" / "mosaic.kmz") as kmz:
        boxes = "".join(kmz.read(name).decode() for name in kmz.namelist() if name.endswith(".kml"))
    west, east, south, north = (
        extreme(map(float, re.findall(f"<{side}>(.*?)<", boxes)))
        for side, extreme in (("west", min), ("east", max), ("south", min), ("north", max))
    )
    assert west < -93.2 < east and south < 45.1 < north
    assert 60 < WGS84.inv(west, south, east, north)[2] < 75
    assert ElementTree.parse(tmp_path / "lake" / "contacts.kml").find(".//{*}Placemark") is not None


def test_a_researcher_repeats_both_papers_comparisons(example, tmp_path):
    shape, shift_px = (256, 256), (20, -12)
    seabed = make_seabed(("boulders", "rock"), pair_seabed_shape(shape, shift_px), seed=4)
    pair = make_pair(seabed, shape=shape, shift_px=shift_px, seed=4)
    images = {"a.png": pair.a.image, "labels.png": pair.a.labels, "b.png": pair.b.image}
    for name, image in images.items():
        sonarkit.write(image, tmp_path / name)

    printed = example("compare_methods.py", *(tmp_path / name for name in images), tmp_path / "out")

    rows = {name: cells for name, *cells in map(str.split, filter(None, printed.splitlines()))}
    for method in ("learned", "abu-diamant", "nlmsf", "cof"):
        q, error = map(float, rows[method])
        assert q > float(rows["none"][0]) and error < 1
    assert int(rows["dense"][0]) > 10
    assert {"phase-cnn", "sift", "orb", "brisk"} < set(rows)
    assert len(list((tmp_path / "out").glob("*.png"))) == 9
