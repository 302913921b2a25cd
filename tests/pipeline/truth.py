"""Score a survey's navigation.csv against a simulation's truth, with no use of our geometry."""

import csv
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

import sonarkit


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
    return [_columns(sonarkit.io.open_log(log).track) for log in truth.logs]


def disagreement_m(truth, tracks, range_m=40.0):
    """RMS distance between where two passes put the same ground, over all that both see."""
    true = [_swath(truth, _columns(track), range_m) for track in truth.tracks]
    placed = [_swath(truth, track, range_m) for track in tracks]
    errors = [mine - real for mine, real in zip(placed, true, strict=True)]
    if len(true) == 1:
        # One log with several passes: compare each tenth of it with those not next to it.
        true, errors = (np.array_split(whole[0], 10) for whole in (true, errors))
    squares = []
    for a, b in combinations(range(len(true)), 2):
        if len(tracks) > 1 or b - a > 1:
            distance, nearest = KDTree(true[b]).query(true[a], distance_upper_bound=1.0)
            both = np.isfinite(distance)
            squares.append(((errors[a][both] - errors[b][nearest[both]]) ** 2).sum(axis=1))
    return float(np.sqrt(np.concatenate(squares).mean()))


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
