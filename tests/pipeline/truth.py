"""Score a survey's outputs against the truth, with no use of our own geometry."""

import csv
from dataclasses import replace
from itertools import combinations

import numpy as np
import rasterio
from pyproj import Geod, Transformer
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve
from scipy.spatial import KDTree

from sonarkit.io import open_log, write_xtf
from sonarkit.model import LONGITUDE_LATITUDE, Swath, Track
from sonarkit.simulation.survey import lay_lines, simulate_survey

WGS84 = Geod(ellps="WGS84")
SMALL_RANGE_M = 25.0


def small_survey(
    folder, pattern="reciprocal", *, lines=3, length_m=70.0, spacing_m=22.0, **options
):
    paths = lay_lines(pattern, lines=lines, length_m=length_m, spacing_m=spacing_m)
    small = {"range_m": SMALL_RANGE_M, "samples": 256, "altitude_m": 4.0, "objects": 2, "seed": 21}
    return simulate_survey(folder, paths, **small | options)


def write_beacon_log(path, longitude, latitude, heading_deg, across_m=42.0):
    """A plain seabed with one bright spot. Returns the spot's longitude and latitude."""
    pings, samples, spacing_m, altitude_m = 200, 640, 0.08, 5.0
    along_m, ones = 0.1 * np.arange(pings), np.ones(pings)
    x, y, back_deg = WGS84.fwd(longitude * ones, latitude * ones, heading_deg * ones, along_m)
    slant_m = (np.arange(2 * samples) + 0.5 - samples) * spacing_m
    ground_m = np.sign(slant_m) * np.sqrt(np.maximum(slant_m**2 - altitude_m**2, 0))
    spot = np.exp(-((along_m[:, None] - along_m[90]) ** 2 + (ground_m - across_m) ** 2) / 0.18)
    noise = np.random.default_rng(0).gamma(100, 0.01, spot.shape)
    values = noise * np.where(ground_m == 0, 0.02, 1 + 8 * spot)
    track = Track(1.7e9 + along_m, x, y, back_deg + 180, altitude_m * ones, LONGITUDE_LATITUDE)
    write_xtf(Swath(values.astype(np.float32), spacing_m * ones, track), path, gain=1000)
    return WGS84.fwd(x[90], y[90], back_deg[90] + 270, across_m)[:2]


def beacon_error_m(mosaic_path, longitude, latitude):
    """How far the middle of the mosaic's brightest spot is from that place."""
    with rasterio.open(mosaic_path) as mosaic:
        values = gaussian_filter(np.nan_to_num(mosaic.read(1), nan=1), 1) - 1
        rows, columns = np.nonzero(values > values.max() / 3)
        middle = np.average([columns, rows], axis=1, weights=values[rows, columns])
        to_degrees = Transformer.from_crs(mosaic.crs, LONGITUDE_LATITUDE, always_xy=True)
        found = to_degrees.transform(*(mosaic.transform @ tuple(middle + 0.5)))
    return WGS84.inv(*found, longitude, latitude)[2]


def output_bytes(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def read_navigation(folder):
    """For each file, its numeric columns by name."""
    with (folder / "navigation.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {
        name: {
            column: np.array([float(row[column] or "nan") for row in rows if row["file"] == name])
            for column in rows[0]
            if column not in ("file", "time")
        }
        for name in dict.fromkeys(row["file"] for row in rows)
    }


def solved_tracks(folder, truth):
    tables = read_navigation(folder)
    return [
        [tables[log.name][column] for column in ("longitude", "latitude", "heading_deg")]
        for log in truth.logs
    ]


def logged_tracks(truth):
    return [_columns(open_log(log).track) for log in truth.logs]


def disagreement_m(truth, tracks, range_m=40.0):
    """RMS distance between where two passes put the same ground, over all that both see."""
    true = [_swath(truth, _columns(track), range_m) for track in truth.tracks]
    placed = [_swath(truth, track, range_m) for track in tracks]
    errors = [mine - real for mine, real in zip(placed, true, strict=True)]
    if len(true) == 1:
        # One log with several passes: compare each tenth of it with those not next to it.
        true, errors = (np.array_split(whole[0], 10) for whole in (true, errors))
    squares, trees = [], list(map(KDTree, true))
    for a, b in combinations(range(len(true)), 2):
        if len(tracks) > 1 or b - a > 1:
            distance, nearest = trees[b].query(true[a], distance_upper_bound=1.0)
            both = np.isfinite(distance)
            squares.append(((errors[a][both] - errors[b][nearest[both]]) ** 2).sum(axis=1))
    shared = np.concatenate(squares)
    return float(np.sqrt(shared.mean())) if len(shared) else np.nan


def moved_m(truth, tracks, other_tracks):
    """How far apart two sets of tracks put the sonar, at every ping."""
    here, there = (
        np.hstack([truth.to_local(*track[:2]) for track in own]) for own in (tracks, other_tracks)
    )
    return np.hypot(*(here - there))


def _columns(track):
    return track.x, track.y, track.heading_deg


def _swath(truth, track, range_m):
    longitude, latitude, heading_deg = (column[::8, None] for column in track)
    x, y = truth.to_local(longitude, latitude)
    across = np.arange(-0.97 * range_m, 0.97 * range_m)
    heading = np.radians(heading_deg)
    return np.stack([x + across * np.cos(heading), y - across * np.sin(heading)], -1).reshape(-1, 2)


def rewrite_tracks(truth, spoil):
    """Add faults to the logs. `spoil(line, east_m, north_m, heading_deg)` returns all three."""
    for line, log in enumerate(truth.logs):
        swath = open_log(log).read()
        track = swath.track
        *xy, heading_deg = spoil(line, *truth.to_local(track.x, track.y), track.heading_deg)
        x, y = truth.to_lonlat(*xy)
        write_xtf(replace(swath, track=replace(track, x=x, y=y, heading_deg=heading_deg)), log)


def offsets_from_pyxtf_m(log, mosaic_path):
    """How far each side of the mosaic lies from the samples as pyxtf and plain trigonometry place
    them, by cross-correlation, and how high the correlation is there."""
    import pyxtf

    pings = pyxtf.xtf_read(str(log))[1][pyxtf.XTFHeaderType.sonar]
    pings = [ping for ping in pings if ping.SensorXcoordinate]
    x, y, heading_deg, altitude_m = (
        np.array([[getattr(ping, f"Sensor{name}")] for ping in pings])
        for name in ("Xcoordinate", "Ycoordinate", "Heading", "PrimaryAltitude")
    )
    with rasterio.open(mosaic_path) as mosaic:
        ours, to_pixels, crs, pixel_m = mosaic.read(1), ~mosaic.transform, mosaic.crs, mosaic.res[0]
    offsets = []
    for side, sign in enumerate((-1, 1)):
        samples = np.array([ping.data[side][::sign] for ping in pings], float)
        count = samples.shape[1]
        slant_m = (np.arange(count) + 0.5) / count * pings[0].ping_chan_headers[side].SlantRange
        ground_m = np.sqrt(np.maximum(slant_m**2 - altitude_m**2, 0))
        *start, bearing_deg, _ = np.broadcast_arrays(x, y, heading_deg + 90 * sign, ground_m)
        if crs:
            to_map = Transformer.from_crs(LONGITUDE_LATITUDE, crs, always_xy=True)
            places = to_map.transform(*WGS84.fwd(*start, bearing_deg, ground_m)[:2])
        else:
            bearing = np.radians(bearing_deg)
            places = x + ground_m * np.sin(bearing), y + ground_m * np.cos(bearing)
        # Near the nadir, the place of a sample hangs on the altitude, which the logs have wrong.
        far = ground_m > 2 * altitude_m
        columns, rows = (pixels[far] for pixels in to_pixels @ places)
        edges = [np.arange(size + 1) for size in ours.shape]
        sums, counts = (
            np.histogram2d(rows, columns, edges, weights=weights)[0]
            for weights in ((samples / samples.mean(axis=0).clip(1))[far], None)
        )
        both = (counts > 0) & np.isfinite(ours)
        a, b = (_detail(image, both, 1 / pixel_m) for image in (sums / counts.clip(1), ours))
        correlation = fftconvolve(a, b[::-1, ::-1]) / np.sqrt((a**2).sum() * (b**2).sum())
        peak = np.unravel_index(correlation.argmax(), correlation.shape)
        offsets.append((np.hypot(*np.subtract(peak, ours.shape) + 1) * pixel_m, correlation.max()))
    return offsets


def _detail(image, seen, pixels_a_metre):
    fine, broad = (
        gaussian_filter(np.where(seen, image, 0), sigma)
        / (gaussian_filter(1.0 * seen, sigma) + 1e-9)
        for sigma in (0.15 * pixels_a_metre, 2 * pixels_a_metre)
    )
    return (fine - broad) * seen


def footprint_errors(facts, result):
    """Against the facts that an independent reader found: how far the track's ends are from its
    first and last fix, in metres, and the mosaic's area over the swath's width times length."""
    (table,) = read_navigation(result.folder).values()
    ends = np.array([facts.get("first_valid_xy", facts["first_xy"]), facts["last_xy"]])
    if "x" in table:
        distances_m = np.hypot(table["x"][[0, -1]] - ends[:, 0], table["y"][[0, -1]] - ends[:, 1])
    else:
        distances_m = WGS84.inv(table["longitude"][[0, -1]], table["latitude"][[0, -1]], *ends.T)[2]
    range_m = (facts["slant_range_m"] or facts["slant_range_m_estimated_by_pingverter"])[-1]
    area_m2 = result.run["mosaic"]["covered_ha"] * 1e4
    return max(distances_m), area_m2 / (2 * range_m * facts["track_length_m"])
