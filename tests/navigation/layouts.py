"""Surveys as bare geometry: true and logged tracks, and ties computed from the truth."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from sonarkit.geometry import path_length, project
from sonarkit.model import Track
from sonarkit.navigation.lines import Stretch
from sonarkit.navigation.observations import Ties

REACH_M = 40.0


def track_along(xy, speed_m_s=1.5, step_m=0.25):
    distance = path_length(np.asarray(xy, float))
    along = np.arange(0, distance[-1], step_m)
    x, y = (np.interp(along, distance, column) for column in np.transpose(xy))
    heading = np.degrees(np.arctan2(np.gradient(x), np.gradient(y))) % 360
    return Track(along / speed_m_s, x, y, heading, np.full(len(x), 6.0))


def lines(count=4, length_m=200.0, *, reciprocal=True, cross=False, bend_m=0.0):
    y = np.linspace(0, length_m, 2000)
    paths = [np.column_stack([35.0 * i + bend_m * np.sin(y / 45), y]) for i in range(count)]
    paths = [path[::-1] if reciprocal and i % 2 else path for i, path in enumerate(paths)]
    return paths + [[(-30, length_m / 2), (35 * count, length_m / 2)]] * cross


@dataclass
class Layout:
    true: list
    stretches: list

    @classmethod
    def of(cls, paths, *, speeds=(1.5,), layback=0.0, latency=0.0, bias=0.0, drift=0.0, seed=0):
        rng = np.random.default_rng(seed)
        true = [track_along(path, speeds[i % len(speeds)]) for i, path in enumerate(paths)]
        stretches = []
        for i, track in enumerate(true):
            poses = project(track, None)
            xy = poses.xy + (layback - latency * speeds[i % len(speeds)]) * poses.forward
            along = path_length(poses.xy)[:, None]
            xy += drift * rng.normal(size=2) / 2
            for wavelength_m, share in ((400, 0.6), (170, 0.3), (70, 0.05)):
                xy += drift * share * np.sin(2 * np.pi * (along / wavelength_m + rng.random(2)))
            logged = replace(track, x=xy[:, 0], y=xy[:, 1], heading_deg=track.heading_deg + bias)
            stretches.append(Stretch(0, logged, REACH_M, [(0, len(track))]))
        return cls(true, stretches)

    def ties(self, *, per_pair=250, noise_m=0.1, seed=1):
        rng = np.random.default_rng(seed)
        poses = [project(track, None) for track in self.true]
        parts = []
        for a, b in combinations(range(len(poses)), 2):
            if b - a > 2 and b < len(poses) - 1:
                continue
            ping = rng.uniform(0, len(poses[a]) - 1, per_pair)
            across = rng.uniform(5, REACH_M, per_pair) * rng.choice([-1, 1], per_pair)
            ground = poses[a].to_map(ping, across) + rng.normal(0, noise_m, (per_pair, 2))
            ping_b, across_b = poses[b].from_map(ground)
            found = Ties(
                np.tile([a, b], (per_pair, 1)),
                np.column_stack([ping, ping_b]),
                np.column_stack([across, across_b]),
                np.full(per_pair, 0.1),
            )
            parts.append(found[(np.abs(across_b) > 5) & (np.abs(across_b) < REACH_M)])
        return Ties.join(parts)

    def disagreement_m(self, tracks):
        """RMS distance between where the tracks put ground that is truly the same."""
        exact = self.ties(noise_m=0, seed=99)
        points = np.zeros((len(exact), 2, 2))
        for index, track in enumerate(tracks):
            own = exact.stretch == index
            points[own] = project(track, None).to_map(exact.ping[own], exact.across_m[own])
        return np.sqrt(np.mean(np.sum((points[:, 0] - points[:, 1]) ** 2, axis=1)))


def with_false_ties(ties, share, wrong_m, rng, step_m=0.25):
    """Move the second end of that share of the ties by up to `wrong_m`, and say which."""
    false = rng.permutation(len(ties)) < share * len(ties)
    along, across = rng.uniform(-wrong_m, wrong_m, (2, len(ties))) * false
    zero = np.zeros(len(ties))
    ping = np.abs(ties.ping + np.column_stack([zero, along / step_m]))
    return replace(ties, ping=ping, across_m=ties.across_m + np.column_stack([zero, across])), false
