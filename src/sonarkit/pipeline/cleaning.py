"""Correct, despeckle and search each stretch, a block at a time, and keep its rows on disk.

Nothing here knows about any other input, so these results survive the adding of a line. Each
log is levelled by its own gain model, which the mosaic later swaps for the survey's.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
from pathlib import Path

import numpy as np

from sonarkit import correction
from sonarkit.contacts import Sighting, find_sightings
from sonarkit.correction import GainModel, GainStatistics
from sonarkit.despeckling import despeckle
from sonarkit.geometry import Poses, path_length, project, track_crs
from sonarkit.io.output import replacing
from sonarkit.model import Swath, Track
from sonarkit.mosaicking.drawing import Layer
from sonarkit.mosaicking.levels import CELLS_A_SIDE, shrink
from sonarkit.navigation.lines import Stretch
from sonarkit.pipeline.map_strips import MapStrip
from sonarkit.pipeline.settings import Settings
from sonarkit.pipeline.sources import LogFile, Source
from sonarkit.pipeline.storage import key_of
from sonarkit.pipeline.work import Job, Work

_BLOCK_SAMPLES = 4_200_000
_MARGIN_PINGS = 64
# Shadows are measured across the track, so a side keeps this many columns if it has them.
_COLUMNS_A_SIDE = 640


@dataclass(frozen=True)
class Rows:
    """A stretch's ground-range rows on disk, in blocks of `block` pings.

    They are kept as they were before despeckling too, since faint texture matches better so.
    """

    stem: Path
    block: int
    spacing_m: float
    columns_a_side: int
    step_m: float
    despeckled: bool

    @property
    def raw(self) -> "Rows":
        return replace(self, despeckled=False)

    @property
    def cell(self) -> tuple[int, int]:
        """The pings and columns of a roughly square cell, of which a block holds a whole number."""
        columns = self.columns_a_side // CELLS_A_SIDE
        pings = 2 ** round(math.log2(max(columns * self.spacing_m / self.step_m, 1)))
        return min(pings, self.block), columns

    def path(self, start: int, suffix: str = "") -> Path:
        return self.stem.with_name(f"{self.stem.name}-{start}{suffix}")

    def write(self, start: int, values: np.ndarray) -> None:
        with replacing(self.path(start, self._suffix)) as temporary:
            np.save(temporary, np.clip(values, 0, np.finfo(np.float16).max).astype(np.float16))

    def __call__(self, start: int, stop: int) -> np.ndarray:
        parts = [
            np.load(self.path(first, self._suffix), mmap_mode="r")[
                max(start - first, 0) : stop - first
            ]
            for first in range(start - start % self.block, stop, self.block)
        ]
        return np.concatenate(parts, dtype=np.float32)

    @property
    def _suffix(self) -> str:
        return ".npy" if self.despeckled else "-raw.npy"


@dataclass(frozen=True, eq=False)
class Strip:
    """A stretch with its rows. `gain` levelled them, and `means` has their cells' means."""

    source: Source
    stretch: Stretch
    rows: Rows
    gain: GainModel | None = None
    means: np.ndarray | None = None

    @property
    def key(self) -> str:
        return self.rows.stem.name

    @property
    def starts(self) -> range:
        return range(0, len(self.stretch), self.rows.block)

    @cached_property
    def altitude_m(self) -> np.ndarray:
        """For every ping, with the gaps in the tracking bridged."""
        return correction.fill_altitude(self.stretch.track.altitude_m)

    def layer(self, poses: Poses, pings: slice = slice(0, None)) -> Layer:
        """Both sides of these pings, at one weight and not despeckled."""
        return Layer(
            self.rows.raw,
            self.rows.spacing_m,
            self.rows.step_m,
            self.stretch.reach_m,
            poses,
            self.altitude_m[pings] if self.stretch.from_sonar else None,
            np.broadcast_to(1.0, len(poses)),
            np.broadcast_to(0, len(poses)),
            first=pings.start,
        )


@dataclass(frozen=True, eq=False)
class Scan:
    """A log's tracked bottom, NaN where it was missed, and its own gain."""

    altitude_m: np.ndarray
    statistics: GainStatistics
    gain: GainModel


def plan_strips(sources: Sequence[Source], settings: Settings, work: Work) -> list[Strip]:
    """Choose how finely to keep each stretch. This reads no samples."""
    strips = []
    for source in sources:
        for stretch in source.stretches:
            steps = np.diff(path_length(project(stretch.track, track_crs(stretch.track)).xy))
            # Weighted by distance, so that a wait at the quay does not count.
            step_m = float(np.quantile(steps, 0.5, weights=steps, method="inverted_cdf"))
            wanted_m = min(step_m / 2, stretch.reach_m / _COLUMNS_A_SIDE)
            spacing_m = max(source.spacing_m, min(wanted_m, settings.resolution_m or math.inf))
            columns = CELLS_A_SIDE * math.ceil(stretch.reach_m / spacing_m / CELLS_A_SIDE - 1e-6)
            key = key_of(
                source.key, stretch.first_ping, spacing_m, settings.despeckle, settings.contacts
            )
            block = _block_pings(max(source.samples_per_ping, 2 * columns))
            stem, despeckled = work.folder / "clean" / key, settings.despeckle != "none"
            rows = Rows(stem, block, spacing_m, columns, step_m, despeckled)
            strips.append(Strip(source, stretch, rows))
    return strips


def scan_logs(sources: Sequence[Source], work: Work) -> dict[str, Scan]:
    """Track the bottom and measure the gain of every log, by its name."""
    jobs: dict[str, list[Job]] = {}
    for source in sources:
        if source.stretches and isinstance(source.reader, LogFile):
            size = _block_pings(source.samples_per_ping)
            jobs[source.name] = [
                Job(
                    work.folder / "scan" / f"{source.key}-{start}",
                    partial(_scan_block, source.reader, start, start + size),
                )
                for start in range(0, source.pings, size)
            ]
    results = work.run("scan", [job for own in jobs.values() for job in own], "Tracking the bottom")
    scans = {}
    for name, own in jobs.items():
        blocks = [next(results) for _ in own]
        tracked = [block for block in blocks if np.isfinite(block[0]).any()]
        if not tracked:
            work.warn(f"{name} shows no bottom, so its ranges stay slant and objects get no height")
        statistics = reduce(add, (statistics for _, statistics in tracked or blocks))
        altitude_m = np.concatenate([altitude_m for altitude_m, _ in blocks])
        scans[name] = Scan(altitude_m, statistics, correction.fit_gain(statistics))
    return scans


def clean_strips(
    strips: Sequence[Strip], scans: dict[str, Scan], settings: Settings, work: Work
) -> list[Strip]:
    """Write the strips' rows and sightings, and give the strips their altitude, gain and means."""
    jobs, scanned = [], []
    for strip in strips:
        stretch, reader = strip.stretch, strip.source.reader
        if isinstance(reader, LogFile):
            scan = scans[strip.source.name]
            altitude_m = scan.altitude_m[stretch.first_ping :][: len(stretch)]
            stretch = replace(stretch, track=replace(stretch.track, altitude_m=altitude_m))
            strip = replace(strip, stretch=stretch, gain=scan.gain)
            read = partial(_read_log, reader, correction.fill_altitude(scan.altitude_m), scan.gain)
        else:
            assert reader is not None
            read = partial(_read_map, reader)
        scanned.append(strip)
        for start in strip.starts:
            low = max(start - _MARGIN_PINGS, 0)
            track = stretch.track[low : start + strip.rows.block + _MARGIN_PINGS]
            block = _Block(strip.rows, start, start - low, stretch.first_ping + low, track)
            search = settings.contacts and stretch.from_sonar
            make = partial(_clean_block, block, read, settings.despeckle, search)
            jobs.append(Job(strip.rows.path(start), make))
    results = work.run("clean", jobs, "Correcting and despeckling")
    return [
        replace(strip, means=np.vstack([next(results)[0] for _ in strip.starts]))
        for strip in scanned
    ]


def sightings_in(strip: Strip, start: int, work: Work) -> list[Sighting]:
    """What was seen in the block that begins at `start`."""
    sightings = work.result(strip.rows.path(start))[1]
    return [replace(sighting, file=strip.source.name) for sighting in sightings]


def _block_pings(samples_per_ping: int) -> int:
    return 2 ** int(np.clip(math.log2(_BLOCK_SAMPLES / samples_per_ping), 7, 11))


def _scan_block(file: LogFile, start: int, stop: int) -> tuple[np.ndarray, GainStatistics]:
    block = correction.read_clean(file.open(), start, stop)
    altitude_m = block.track.altitude_m
    if np.isnan(altitude_m).all():
        block = replace(block, track=replace(block.track, altitude_m=np.zeros(len(block))))
    return altitude_m, correction.measure_gain(block)


@dataclass(frozen=True, eq=False)
class _Block:
    """`track` includes margins, of which `lead` pings come first. It starts at `first_ping`."""

    rows: Rows
    start: int
    lead: int
    first_ping: int
    track: Track


def _read_log(file: LogFile, altitude_m: np.ndarray, gain: GainModel, block: _Block) -> Swath:
    rows, stop = block.rows, block.first_ping + len(block.track)
    swath = correction.read_clean(file.open(), block.first_ping, stop, altitude_m)
    reach_m = rows.columns_a_side * rows.spacing_m
    swath = correction.normalise_gain(swath, gain)
    return correction.to_ground_range(swath, pixel_m=rows.spacing_m, reach_m=reach_m)


def _read_map(strip: MapStrip, block: _Block) -> Swath:
    values = strip.read(block.track, block.rows.spacing_m, block.rows.columns_a_side)
    return Swath(values, np.full(len(values), block.rows.spacing_m), block.track, True)


def _clean_block(
    block: _Block, read: Callable[[_Block], Swath], method: str, search: bool
) -> tuple[np.ndarray, list[Sighting]]:
    rows, core = block.rows, slice(block.lead, block.lead + block.rows.block)
    raw = replace(read(block), track=block.track)
    clean, sightings = raw, []
    if np.isfinite(raw.samples).any():
        if rows.despeckled:
            clean = despeckle(raw, method=method, inverted=False)
        if search:
            sightings = find_sightings(raw, clean, file="", first_ping=block.first_ping, keep=core)
    for own, swath in {rows.raw: raw, rows: clean}.items():
        own.write(block.start, swath.samples[core])
    return shrink(np.maximum(clean.samples[core], 0), rows.cell), sightings
