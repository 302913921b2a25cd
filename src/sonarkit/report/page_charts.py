"""The numbers behind the page's small charts, which its templates draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonarkit.report.page_content import LinePoses, MappedTies

_BINS_A_DECADE = 8
_SMALLEST_M = 0.01
_PROFILE_POINTS = 16


@dataclass(frozen=True)
class Histogram:
    """Counts of the accepted ties by misfit, in bins that are even in its logarithm.

    `decades_m` run from the first bin's edge to the last's. The first bin takes all below it.
    """

    decades_m: list[float]
    before: list[int]
    held_out: list[int]


@dataclass(frozen=True)
class Shift:
    """How a line moved: its mean parts, and its size from the first ping to the last."""

    ahead_m: float | None
    starboard_m: float | None
    profile_m: list[float]


def misfit_histogram(ties: MappedTies) -> Histogram | None:
    if not ties.used.any():
        return None
    logs = np.log10(np.maximum([ties.before_m[ties.used], ties.held_out_m[ties.used]], _SMALLEST_M))
    low = math.floor(logs.min())
    high = max(math.ceil(logs.max()), low + 2)
    before, held_out = (
        np.histogram(own, _BINS_A_DECADE * (high - low), (low, high))[0].tolist() for own in logs
    )
    return Histogram([10.0**power for power in range(low, high + 1)], before, held_out)


def line_shifts(lines: Sequence[LinePoses]) -> list[Shift]:
    return [_shift(line) for line in lines]


def _shift(line: LinePoses) -> Shift:
    logged, moved = line.logged, line.corrected.xy - line.logged.xy
    parts_m = (moved[:, None] * np.stack([logged.forward, logged.starboard], axis=1)).sum(axis=2)
    parts_m /= (logged.starboard**2).sum(axis=1, keepdims=True)
    ahead_m, starboard_m = parts_m.mean(axis=0).tolist() if line.from_sonar else (None, None)
    pings = np.linspace(0, len(moved) - 1, _PROFILE_POINTS).astype(np.intp)
    return Shift(ahead_m, starboard_m, np.hypot(*parts_m[pings].T).tolist())
