import csv
import json
import math
from xml.etree import ElementTree

import numpy as np
import pytest

from sonarkit import OptionError
from sonarkit.contacts import Sighting, merge_sightings, write_contacts
from sonarkit.geometry import Poses

CRS, ORIGIN = "EPSG:32633", np.array([500_000, 6_000_000])
ODD_NAME = "=<b>é&\x07.xtf"


def line(east_m):
    """Northwards at 0.1 m a ping."""
    xy = np.column_stack([np.full(2000, east_m), 0.1 * np.arange(2000)])
    return Poses(ORIGIN + xy, np.tile([1.0, 0.0], (2000, 1)))


POSES = {"a": line(0), "b": line(30), ODD_NAME: line(0)}


def seen(file, ping, across_m, *, length_m=2.0, height_m=1.0, bound=False, score=0.7):
    corners = np.array([[-1, -1], [-1, 1], [1, 1], [1, -1]]) * [5 * length_m, 0.4]
    outline, picture = corners + np.array([ping, across_m]), np.zeros(0, np.uint8)
    measures = length_m, 0.8, 0.2, height_m, 0.05, bound, 3.0, 6.0, score
    return Sighting(file, ping, across_m, outline, *measures, picture, picture, 5.0)


def merged(*sightings, sigma_m=0.0, crs=CRS):
    sigmas = {file: np.full(2000, sigma_m) for file in POSES}
    return merge_sightings(sightings, POSES, crs=crs, sigma_m=sigmas)


def test_two_passes_make_one_contact_between_them():
    (contact,) = merged(seen("a", 100, 10, height_m=0.9), seen("b", 102, -19.6, score=0.8))
    assert (contact.x, contact.y) == pytest.approx(ORIGIN + np.array([10.2, 10.1]), abs=1e-6)
    assert (contact.longitude, contact.latitude) == pytest.approx((15.0002, 54.1482), abs=1e-4)
    assert contact.height_m == pytest.approx(0.95)
    assert [sighting.file for sighting in contact.sightings] == ["b", "a"]
    assert contact.score > 0.8


def test_what_one_pass_tells_apart_stays_apart():
    pair = [(100, 10), (100, 10.9)]
    contacts = merged(*(seen("a", *p) for p in pair), *(seen("b", p, m - 30.3) for p, m in pair))
    assert [len(contact.sightings) for contact in contacts] == [2, 2]


def test_parts_seen_by_one_pass_join_the_whole_seen_by_another():
    (contact,) = merged(seen("a", 60, 10), seen("a", 150, 10), seen("b", 100, -20, length_m=14))
    assert (contact.length_m, contact.y) == pytest.approx((14, ORIGIN[1] + 10), abs=1e-6)


def test_uncertain_navigation_joins_only_objects_of_one_size():
    first = seen("a", 100, 10)
    assert len(merged(first, seen("b", 100, -16))) == 2
    assert len(merged(first, seen("b", 100, -16), sigma_m=2)) == 1
    assert len(merged(first, seen("b", 100, -16, length_m=6), sigma_m=2)) == 2


@pytest.mark.parametrize(("bound_m", "expected"), [(0.5, (1, False)), (2, (2, True))])
def test_a_lower_bound_counts_only_when_it_says_more(bound_m, expected):
    (contact,) = merged(seen("a", 100, 10), seen("b", 100, -20, height_m=bound_m, bound=True))
    assert (contact.height_m, contact.height_is_lower_bound) == expected


def test_ranks_do_not_depend_on_the_order_given():
    sightings = [seen("a", 100 * n, 10, score=score) for n, score in enumerate([0.5, 0.9, 0.5], 1)]
    for order in (sightings, sightings[::-1]):
        ranked = [(contact.name, contact.sightings[0].ping) for contact in merged(*order)]
        assert ranked == [("C001", 200), ("C002", 100), ("C003", 300)]


def test_every_format_holds_the_contacts_and_keeps_names_as_text(tmp_path):
    contacts = merged(
        seen(ODD_NAME, 100, 10, bound=True), seen("a", 900, -9, height_m=math.nan, score=0.5)
    )
    for suffix in ("geojson", "csv", "kml", "gpx"):
        write_contacts(contacts, tmp_path / f"c.{suffix}", crs=CRS)
    place = pytest.approx([contacts[0].longitude, contacts[0].latitude], abs=1e-8)

    first, second = json.loads((tmp_path / "c.geojson").read_text("utf-8"))["features"]
    assert first["geometry"] == {"type": "Point", "coordinates": place}
    assert first["properties"]["sightings"][0]["file"] == ODD_NAME
    assert first["properties"]["height_is_lower_bound"] is True
    assert second["properties"]["height_m"] is None

    first, second = csv.DictReader((tmp_path / "c.csv").read_text("utf-8").splitlines())
    assert [float(first["longitude"]), float(first["latitude"])] == place
    assert first["sightings"] == f"'{ODD_NAME} ping 100 starboard"
    assert second["height_m"] == ""

    mark = ElementTree.parse(tmp_path / "c.kml").find(".//{*}Placemark")
    assert [*map(float, mark.findtext(".//{*}coordinates").split(","))] == place
    assert "at least 1.00 m" in mark.findtext("{*}description")
    assert "&lt;b&gt;é" in mark.findtext("{*}description")
    point = ElementTree.parse(tmp_path / "c.gpx").find("{*}wpt")
    assert [float(point.get("lon")), float(point.get("lat"))] == place


def test_without_a_crs_there_are_metres_and_no_kml(tmp_path):
    contacts = merged(seen("a", 100, 10), crs=None)
    write_contacts(contacts, tmp_path / "c.csv", crs=None)
    (row,) = csv.DictReader((tmp_path / "c.csv").read_text().splitlines())
    assert (row["x"], row["y"]) == ("500010.0", "6000010.0")
    with pytest.raises(OptionError, match="CRS"):
        write_contacts(contacts, tmp_path / "c.kml", crs=None)


def test_no_sightings_make_an_empty_list(tmp_path):
    write_contacts(merged(), tmp_path / "c.geojson", crs=CRS)
    assert json.loads((tmp_path / "c.geojson").read_text())["features"] == []
