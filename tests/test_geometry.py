import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod, Transformer

from sonarkit.geometry import across_of, column_of, project, track_crs, utm_zone
from sonarkit.model import LONGITUDE_LATITUDE, Track

WGS84 = Geod(ellps="WGS84")


def arc(heading_deg, radius_m, pings=400, step_m=0.2):
    heading = np.radians(heading_deg) + np.arange(pings) * step_m / radius_m
    x, y = (np.cumsum(step_m * f(heading)) for f in (np.sin, np.cos))
    return Track(np.arange(pings) / 10, x, y, np.degrees(heading) % 360, np.full(pings, 5.0))


def test_starboard_of_a_northward_track_is_east():
    poses = project(arc(0, np.inf), None)
    assert poses.to_map(9, 12.0) == pytest.approx([12.0, 2.0])
    assert poses.to_map(9.5, -3.0) == pytest.approx([-3.0, 2.1])


@given(
    st.floats(0, 360),
    st.sampled_from([-300.0, -60.0, 60.0, 1e4]),
    st.floats(0, 399),
    st.floats(-50, 50),
)
def test_from_map_undoes_to_map(heading_deg, radius_m, ping, across_m):
    poses = project(arc(heading_deg, radius_m), None)
    found_ping, found_across = poses.from_map(poses.to_map(ping, across_m))
    assert found_ping[0] == pytest.approx(ping, abs=1e-3)
    assert found_across[0] == pytest.approx(across_m, abs=1e-3)


def test_ground_that_no_ping_faced_is_nan():
    ping, across = project(arc(0, np.inf), None).from_map([[5, -10], [5, 40], [5, 100]])
    assert np.isnan(ping).tolist() == np.isnan(across).tolist() == [True, False, True]


@given(
    st.floats(-180, 180),
    st.floats(-79, 83),
    st.floats(0, 360),
    st.floats(-150, 150),
    st.sampled_from(["utm", "EPSG:3857"]),
)
def test_map_points_agree_with_a_geodesic(longitude, latitude, heading_deg, across_m, crs):
    if crs != "utm":
        longitude *= 0.99  # Web Mercator itself is cut at the 180th meridian.
    one = np.ones(2)
    track = Track(one, longitude * one, latitude * one, heading_deg * one, one, LONGITUDE_LATITUDE)
    crs = track_crs(track) if crs == "utm" else crs
    point = project(track, crs).to_map(0, across_m)
    found = Transformer.from_crs(crs, LONGITUDE_LATITUDE, always_xy=True).transform(*point)
    expected = WGS84.fwd(longitude, latitude, heading_deg + 90, across_m)[:2]
    assert WGS84.inv(*found, *expected)[2] < 0.03


@pytest.mark.parametrize(
    ("longitude", "latitude", "crs"),
    [
        ([11.4], [58.3], "EPSG:32632"),
        ([147.3], [-42.9], "EPSG:32755"),
        ([179.98, 179.99, -179.99], [-17, -17, -17], "EPSG:32760"),
        ([0.0], [87.0], "EPSG:5041"),
    ],
)
def test_utm_zone(longitude, latitude, crs):
    assert utm_zone(longitude, latitude) == crs


@given(st.floats(0, 199), st.floats(0.01, 1))
def test_columns_and_ranges_agree(column, spacing_m):
    assert across_of(100, spacing_m, 100) == pytest.approx(spacing_m / 2)
    assert column_of(across_of(column, spacing_m, 100), spacing_m, 100) == pytest.approx(column)
