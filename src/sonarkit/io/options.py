"""What the user may choose or overrule when a log is opened."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sonarkit.errors import InputError, OptionError

_FREQUENCY_TOLERANCE = 0.25


@dataclass(frozen=True, kw_only=True)
class LogOptions:
    """Keywords of `read` and `open_log`. None means: go by the file.

    Attributes:
        frequency_khz: Which frequency of several to read; the nearest within 25% is taken.
            The default is the highest that was on for a fair part of the log.
        band: The same choice by place, from 0 for the lowest, for logs that name no frequency.
        crs: The coordinate system of a log in metres. A log in degrees ignores it.
        layback_m: Distance of the sonar astern of the ship, in place of the logged one.
            0 keeps the sonar's position as it was logged.
        lever_arm_m: (starboard, forward) from the antenna to the transducer or tow point,
            in place of the logged offsets.
        latency_s: How old a fix was when it was logged.
        port_order: How the port samples are stored: "far-first" or "near-first".
        swap_sides: Exchange port and starboard, as for a transducer mounted backwards.
        spacing_m: Metres of range per sample. Humminbird logs do not record it.
    """

    frequency_khz: float | None = None
    band: int | None = None
    crs: str | None = None
    layback_m: float | None = None
    lever_arm_m: tuple[float, float] | None = None
    latency_s: float | None = None
    port_order: Literal["far-first", "near-first"] | None = None
    swap_sides: bool = False
    spacing_m: float | None = None

    def __post_init__(self) -> None:
        if self.port_order not in (None, "far-first", "near-first"):
            raise OptionError(f"port_order is 'far-first' or 'near-first', not {self.port_order!r}")
        if self.frequency_khz is not None and self.band is not None:
            raise OptionError("frequency_khz and band make the same choice; pass only one")
        for name in ("frequency_khz", "spacing_m"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise OptionError(f"{name} must be above 0, not {value}")
        if self.lever_arm_m is not None and len(self.lever_arm_m) != 2:
            raise OptionError(f"lever_arm_m is (starboard, forward), not {self.lever_arm_m}")
        offsets = (self.layback_m or 0, self.latency_s or 0, *(self.lever_arm_m or ()))
        if not all(map(math.isfinite, offsets)):
            raise OptionError("layback_m, lever_arm_m and latency_s must be finite numbers")

    def choose_band(
        self, name: str, frequencies_khz: Sequence[float | None], echoes: Sequence[int] = (1,)
    ) -> int:
        """The index of the wanted band, among bands in rising order with so many echoes each."""
        if self.band is not None:
            if not 0 <= self.band < len(frequencies_khz):
                raise InputError(
                    f"{name} has no band {self.band}; choose from 0 to {len(frequencies_khz) - 1}"
                )
            return self.band
        wanted = self.frequency_khz
        if wanted is None or list(frequencies_khz) == [None]:
            return max(i for i, count in enumerate(echoes) if count >= max(echoes) / 4)
        misses = [abs(khz / wanted - 1) if khz else math.inf for khz in frequencies_khz]
        if min(misses) > _FREQUENCY_TOLERANCE:
            raise InputError(
                f"{name} has no side-scan near {wanted:g} kHz; choose from "
                f"{name_bands(frequencies_khz)}"
            )
        return misses.index(min(misses))


def name_bands(frequencies_khz: Sequence[float | None]) -> str:
    names = (f"{khz:g} kHz" if khz else f"band {i}" for i, khz in enumerate(frequencies_khz))
    return ", ".join(names)
