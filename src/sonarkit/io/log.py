"""An opened log, whoever made it."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError, warn
from sonarkit.io.echoes import PORT, columns_needed, mend_ranges, ping_spacing, read_samples
from sonarkit.io.options import LogOptions, name_bands
from sonarkit.io.records import Damage
from sonarkit.io.tracks import Readings, make_track
from sonarkit.model import Scale, Swath, Track

_ASSUMED_SPACING_M = 0.05


@dataclass(frozen=True, kw_only=True)
class Contents:
    """What a format's decoder finds in a log.

    Attributes:
        echoes: The [ping, side] table of the chosen band.
        sample_files: The files that hold the port and the starboard samples.
        frequencies_khz: Every band in the log, rising; `band` is the index of the chosen one.
    """

    echoes: np.ndarray
    readings: Readings
    sample_files: tuple[Path, Path]
    frequencies_khz: tuple[float | None, ...]
    band: int
    other_files: tuple[Path, ...] = ()
    scale: Scale = "amplitude"
    ground_range: bool = False
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Log:
    """A log's navigation, and an index from which any of its pings can be read.

    It holds no open file, so threads can share it and it can be sent to other processes.

    Attributes:
        files: Every file that was read, the main one first.
        samples_per_side: The largest in the log. Every `read` has this width, so blocks stack.
        slant_range_m: The largest in the log.
        frequencies_khz: All that the log holds; `frequency_khz` is the one that was chosen.
        notes: What had to be assumed or chosen, in words for the user.
    """

    name: str
    format: str
    files: tuple[Path, ...]
    track: Track
    spacing_m: np.ndarray
    samples_per_side: int
    slant_range_m: float
    frequency_khz: float | None
    frequencies_khz: tuple[float | None, ...]
    ground_range: bool
    scale: Scale
    notes: tuple[str, ...]
    _echoes: np.ndarray
    _sample_files: tuple[Path, ...]

    def __len__(self) -> int:
        return len(self._echoes)

    def __repr__(self) -> str:
        return f"<Log {self.name}: {self.format}, {len(self)} pings>"

    def __getitem__(self, pings: slice | np.ndarray) -> Swath:
        """Read pings by slice or by index: `log[::50]`."""
        return Swath(
            samples=read_samples(self._echoes[pings], self._sample_files, self.samples_per_side),
            spacing_m=self.spacing_m[pings],
            track=self.track[pings],
            ground_range=self.ground_range,
            scale=self.scale,
            frequency_khz=self.frequency_khz,
            name=self.name,
        )

    def read(self, start: int = 0, stop: int | None = None) -> Swath:
        """Read pings `start` to `stop`, as in a slice. Memory grows only with that range."""
        return self[start:stop]


def no_side_scan(path: Path, damage: Damage, instead: str) -> InputError:
    """The error for a log without one sound side-scan ping. `instead` is what it does hold."""
    if losses := damage.describe():
        return InputError(
            f"{path} has no side-scan pings that can be read ({instead}; lost {losses}); "
            "copy it again, or choose a log recorded with side-scan on"
        )
    return InputError(
        f"{path} has no side-scan pings ({instead}); choose a log recorded with side-scan on"
    )


def make_log(format: str, contents: Contents, damage: Damage, options: LogOptions) -> Log:
    """Apply the user's options and the repairs common to all formats, and warn of any loss."""
    files = tuple(dict.fromkeys(contents.other_files + contents.sample_files))
    echoes, sample_files, notes = contents.echoes, contents.sample_files, contents.notes
    if len(contents.frequencies_khz) > 1:
        names = name_bands(contents.frequencies_khz).split(", ")
        notes.append(f"the log holds {' and '.join(names)}; {names[contents.band]} was read")
    if options.port_order is not None:
        echoes["far_first"][:, PORT] = options.port_order == "far-first"
    if options.swap_sides:
        echoes, sample_files = echoes[:, ::-1].copy(), (sample_files[1], sample_files[0])

    ranged = mend_ranges(echoes, damage)
    sound = np.flatnonzero(echoes["count"].any(axis=1))
    if not len(sound):
        raise no_side_scan(files[0], damage, "their ranges are corrupt")
    track = make_track(contents.readings, options, notes)[sound]
    echoes = echoes.take(sound, axis=0)
    spacing_m, columns = ping_spacing(echoes), columns_needed(echoes).max(axis=1)
    if options.spacing_m or not ranged:
        spacing_m = np.full(len(echoes), options.spacing_m or _ASSUMED_SPACING_M, np.float64)
    if not ranged and not options.spacing_m:
        warn(
            f"{files[0]} records no range, so {_ASSUMED_SPACING_M} m a sample is assumed and "
            "distances across the track are not to scale; give the true spacing"
        )
    for side, missing in zip(
        ("port", "starboard"), (echoes["count"] == 0).sum(axis=0), strict=True
    ):
        if missing:
            notes.append(f"the {side} side is missing from {missing:,} of {len(echoes):,} pings")
    if losses := damage.describe():
        warn(f"{files[0]} is damaged: lost {losses}; the {len(echoes):,} sound pings were read")
    return Log(
        name=files[0].name,
        format=format,
        files=files,
        track=track,
        spacing_m=spacing_m,
        samples_per_side=int(columns.max()),
        slant_range_m=float((columns * spacing_m).max()),
        frequency_khz=contents.frequencies_khz[contents.band],
        frequencies_khz=contents.frequencies_khz,
        ground_range=contents.ground_range,
        scale=contents.scale,
        notes=tuple(notes),
        _echoes=echoes,
        _sample_files=tuple(file.absolute() for file in sample_files),
    )
