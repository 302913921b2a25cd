"""What the solve is told: ties between passes, and control points."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Ties:
    """Ground that two passes both saw. They name pings and ranges, so they hold on any map.

    Attributes:
        stretch, ping, across_m: (N, 2), a column for each pass. Pings are fractional and count
            from the stretch's start; the ground range is positive to starboard.
        sigma_m: (N,) uncertainty along one axis.
    """

    stretch: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.intp))
    ping: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    across_m: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))
    sigma_m: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def __len__(self) -> int:
        return len(self.sigma_m)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(*(values[chosen] for values in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = zip(*(vars(part).values() for part in (cls(), *parts)), strict=True)
        return cls(*map(np.concatenate, columns))


@dataclass(frozen=True)
class Anchor:
    """A control point: where a ping saw it, and where it truly is on the solve's map."""

    stretch: int
    ping: float
    across_m: float
    x: float
    y: float
    sigma_m: float
