"""Guess a layback from one curved pass alone, so that its image is true enough to match.

A sonar moves the way that it points. Positions logged far ahead of it swing sideways in every
bend, and that shears the image.
"""

import numpy as np

from sonarkit.geometry import Poses, path_length

_LAYBACKS_M = np.arange(-15.0, 81.0)
_STEP_M = 5.0
# Sideways metres for each metre ahead: less than this hinders no match.
_HARMLESS_SLIP = 0.02
# A steady slip may well be a current or a compass error, so it counts for less.
_STEADY_SHARE = 0.3


def without_sideslip(poses: Poses) -> Poses:
    """The poses less the layback that explains most of their sideslip, if any does."""
    along = path_length(poses.xy)
    stations = poses[np.unique(np.searchsorted(along, np.arange(0, along[-1], _STEP_M)))]
    if len(stations) < 8 or (logged := _slip(stations)) < _HARMLESS_SLIP:
        return poses
    slips = {
        (move, layback_m): _slip(move(stations, layback_m))
        for move in (_astern, _in_the_wake)
        for layback_m in _LAYBACKS_M
    }
    move, layback_m = min(slips, key=slips.__getitem__)
    return move(poses, layback_m) if slips[move, layback_m] < logged / 2 else poses


def _slip(poses: Poses) -> float:
    steps, starboard = np.diff(poses.xy, axis=0), (poses.starboard[1:] + poses.starboard[:-1]) / 2
    slip = (steps * starboard).sum(axis=1) / (np.hypot(*steps.T) + 1e-9)
    return float(np.hypot(slip.std(), _STEADY_SHARE * slip.mean()))


def _astern(poses: Poses, layback_m: float) -> Poses:
    return Poses(poses.xy - layback_m * poses.forward, poses.starboard)


def _in_the_wake(poses: Poses, layback_m: float) -> Poses:
    along = path_length(poses.xy)
    wanted = along - layback_m
    xy = np.column_stack([np.interp(wanted, along, column) for column in poses.xy.T])
    # Where the logged track has ended, the sonar's own headings lead on from it.
    run = np.cumsum(np.diff(along, prepend=0)[:, None] * poses.forward, axis=0)
    joined = np.clip(along, layback_m, along[-1] + layback_m)
    beyond = run - np.column_stack([np.interp(joined, along, column) for column in run.T])
    return Poses(xy + beyond, poses.starboard)
