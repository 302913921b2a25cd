"""What the survey's page is made from. Every position is on the mosaic's map."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sonarkit.contacts import Contact
from sonarkit.geometry import Poses
from sonarkit.model import Raster
from sonarkit.mosaicking.pyramid import Pyramid


@dataclass(frozen=True, eq=False)
class LinePoses:
    """The pings of one line. A GeoTIFF strip is not `from_sonar`, and has only a long axis."""

    logged: Poses
    corrected: Poses
    from_sonar: bool = True

    def thinned(self, step: int) -> "LinePoses":
        """Every so many pings, and the last."""
        last = len(self.logged) - 1
        pings = np.append(np.arange(0, last, step), last)
        return LinePoses(self.logged[pings], self.corrected[pings], self.from_sonar)


@dataclass(frozen=True, eq=False)
class MappedTies:
    """`xy` is (N, 2), and so is `lines`, the two that each tie joins. The rest are (N,)."""

    xy: np.ndarray
    lines: np.ndarray
    before_m: np.ndarray
    held_out_m: np.ndarray
    used: np.ndarray


@dataclass(frozen=True, eq=False)
class PageContent:
    """A survey's results.

    Attributes:
        run: The content of run.json.
        before, after: The whole mosaic as logged and as corrected, on one small grid.
        pyramid: The corrected mosaic at every finer level.
        lines, control_xy: In the order of `run`'s lines and control points.
        contacts: Best first.
        times: UTC seconds of the ends of each stretch that has a date.
    """

    run: dict[str, Any]
    before: Raster
    after: Raster
    pyramid: Pyramid
    lines: Sequence[LinePoses]
    ties: MappedTies
    control_xy: np.ndarray
    contacts: Sequence[Contact]
    times: Sequence[float] = ()
