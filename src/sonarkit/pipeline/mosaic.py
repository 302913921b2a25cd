"""Draw the mosaic afresh from the strips' rows, under one gain model for the survey."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from sonarkit.correction import GainModel, fit_gain
from sonarkit.errors import OptionError
from sonarkit.geometry import Poses, across_of, path_length
from sonarkit.model import Raster, Swath, Track
from sonarkit.mosaicking.cog import BLOCK_PX
from sonarkit.mosaicking.drawing import Layer, draw
from sonarkit.mosaicking.grid import (
    Grid,
    check_size,
    pings_by_tile,
    round_resolution,
    swath_boxes,
)
from sonarkit.mosaicking.levels import CELLS_A_SIDE, Levels, balance
from sonarkit.mosaicking.pyramid import Pyramid, TileIndex
from sonarkit.pipeline.cleaning import Rows, Scan, Strip
from sonarkit.pipeline.settings import COMPASS, SIDES, Settings
from sonarkit.pipeline.work import Work

_TURN_WEIGHT = 0.05
_GAIN_PINGS = 8
_OVERVIEW_SIDE_PX, _OVERVIEW_PX = 4096, 8_000_000


def plan_grid(
    strips: Sequence[Strip], poses: Sequence[Poses], crs: str | None, settings: Settings
) -> Grid:
    """The grid that holds the strips at these poses. One past the limits is refused."""
    scales = np.concatenate([np.hypot(*pose.starboard.T) for pose in poses])
    # Where a map is cut, as many are at the 180th meridian, a swath seems to leap across it.
    if not scales.max() < 12 * scales.min():
        raise OptionError(f"this survey does not fit on the map {crs}; leave out --crs")
    natural_m = [np.sqrt(strip.rows.spacing_m * strip.rows.step_m) for strip in strips]
    pixel_m = settings.resolution_m or round_resolution(float(np.median(natural_m)))
    grid = Grid.around(_corners(strips, poses), crs, pixel_m)
    covered_m2 = sum(
        2 * strip.stretch.reach_m * path_length(pose.xy)[-1] / np.median(scales)
        for strip, pose in zip(strips, poses, strict=True)
    )
    check_size(grid, covered_m2, sum(len(s.stretch) * s.source.samples_per_ping for s in strips))
    # On a map such as Web Mercator, a metre of the grid is not a metre of ground.
    ground_m = np.sqrt(abs(grid.transform.determinant)) / np.median(scales)
    distorted = grid.transform.a == -grid.transform.e and abs(ground_m / pixel_m - 1) > 0.01
    return replace(grid, pixel_m=float(ground_m)) if distorted else grid


def make_layers(
    strips: Sequence[Strip],
    scans: dict[str, Scan],
    poses: Sequence[Poses],
    look: str | None,
) -> list[Layer]:
    """The strips, levelled as one survey. `poses` are on a map in metres."""
    statistics = defaultdict(list)
    for source in dict.fromkeys(strip.source for strip in strips if strip.gain):
        statistics[source.setup].append(scans[source.name].statistics)
    shared = {setup: fit_gain(reduce(add, own)) for setup, own in statistics.items()}

    readers, means, cell_poses, across_m = [], [], [], []
    for strip, pose in zip(strips, poses, strict=True):
        own, survey = strip.gain, shared.get(strip.source.setup)
        ratio = (
            own
            and survey
            and GainModel(own.angle_db - survey.angle_db, own.range_db - survey.range_db)
        )
        readers.append(_Regained(strip.rows, ratio, strip.altitude_m[::_GAIN_PINGS]))
        tall, wide = strip.rows.cell
        middles = np.minimum(np.arange(0, len(pose), tall) + tall // 2, len(pose) - 1)
        cell_m = wide * strip.rows.spacing_m
        means.append(strip.means * _gain(ratio, strip.altitude_m[middles], cell_m, CELLS_A_SIDE))
        cell_poses.append(pose[middles])
        across_m.append(across_of(np.arange(2 * CELLS_A_SIDE), cell_m, CELLS_A_SIDE))
    factors = balance(means, cell_poses, across_m).tolist()
    return [
        replace(
            strip.layer(pose),
            read=replace(reader, factor=factor),
            levels=Levels.from_means(mean * factor, strip.rows.cell),
            weight=_weights(strip, pose),
            side=_sides(strip, pose, look),
        )
        for strip, pose, reader, mean, factor in zip(
            strips, poses, readers, means, factors, strict=True
        )
    ]


def draw_mosaic(
    layers: Sequence[Layer], poses: Sequence[Poses], grid: Grid, key: str, work: Work
) -> Pyramid:
    """Draw the layers at `poses`, on the grid's map. Tiles left by a run with this key are kept."""
    pyramid = Pyramid(work.folder / f"tiles-{key}", grid)
    reaches = [layer.reach_m for layer in layers]
    margins = [layer.margin(grid.pixel_m) for layer in layers]
    placed = [replace(layer, poses=pose) for layer, pose in zip(layers, poses, strict=True)]
    tiles = [
        (tile, [placed[index][pings] for index, pings in parts])
        for tile, parts in pings_by_tile(grid, poses, reaches, margins).items()
        if not pyramid.path(0, tile).exists()
    ]
    work.execute(partial(_draw_tile, pyramid), tiles, "Drawing the mosaic")
    return pyramid


def overviews(
    pyramid: Pyramid,
    strips: Sequence[Strip],
    layers: Sequence[Layer],
    logged: Sequence[Poses] | None,
    key: str,
    work: Work,
) -> tuple[Raster, Raster]:
    """The survey as logged and as corrected, on one grid small enough for a page.

    Without `logged` poses, the two are the same.
    """
    grid = pyramid.grid
    pixels = np.array([(0, 0), grid.shape[::-1]])
    if logged:
        pixels = np.vstack([pixels, np.c_[~grid.transform @ tuple(_corners(strips, logged).T)]])
    low, high = pixels.min(axis=0)[::-1], pixels.max(axis=0)[::-1]
    level = grid.window(0, 0, tuple(high - low + 8)).halvings_to_fit(
        _OVERVIEW_SIDE_PX, _OVERVIEW_PX
    )
    level = min(level, grid.halvings_to_fit(BLOCK_PX))
    row, column = np.floor(low / 2**level).astype(int).tolist()
    height, width = (np.ceil(high / 2**level).astype(int) - (row, column)).tolist()
    small = grid.halved(level).window(row, column, (height, width))
    after = Raster(
        pyramid.read(level, row, column, small.shape), small.transform, small.crs, small.pixel_m
    )
    if not logged:
        return after, after
    before = draw_mosaic(layers, logged, small, f"{key}-logged", work)
    return replace(after, values=before.read(0, 0, 0, small.shape)), after


def discard_tiles(work: Work, keep: str = "none") -> None:
    """Tiles serve only to resume the very same mosaic."""
    for folder in work.folder.glob("tiles-*"):
        if not folder.name.startswith(f"tiles-{keep}"):
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True, eq=False)
class _Regained:
    """Rows with their own gain model swapped for the survey's. `ratio` is one over the other."""

    rows: Rows
    ratio: GainModel | None
    altitude_m: np.ndarray
    factor: float = 1.0

    def __call__(self, start: int, stop: int) -> np.ndarray:
        values, groups = self.rows(start, stop), np.arange(start, stop) // _GAIN_PINGS
        altitude_m = self.altitude_m[groups[0] : groups[-1] + 1]
        gain = _gain(self.ratio, altitude_m, self.rows.spacing_m, self.rows.columns_a_side)
        values *= (gain * self.factor)[groups - groups[0]]
        return values


def _gain(
    model: GainModel | None, altitude_m: np.ndarray, spacing_m: float, columns_a_side: int
) -> np.ndarray:
    """The model's level for ground-range rows at these altitudes; 1 without a model."""
    ones = np.ones((len(altitude_m), 2 * columns_a_side), np.float32)
    unused = np.zeros(len(altitude_m))
    track = Track(unused, unused, unused, unused, altitude_m)
    return model.levels(Swath(ones, unused + spacing_m, track, True)) if model else ones


def _weights(strip: Strip, poses: Poses) -> np.ndarray:
    """Low in turns, and fading out at the ends of lines so that those leave no edge."""
    along = path_length(poses.xy)
    weight = np.full(len(poses), _TURN_WEIGHT)
    for start, stop in strip.stretch.lines:
        from_end = np.minimum(along[start:stop] - along[start], along[stop - 1] - along[start:stop])
        weight[start:stop] = np.clip(from_end / (strip.stretch.reach_m / 5), _TURN_WEIGHT, 1)
    return weight


def _sides(strip: Strip, poses: Poses, look: str | None) -> np.ndarray:
    if look is None or not strip.stretch.from_sonar:
        return np.zeros(len(poses), np.int8)
    if look in SIDES:
        return np.full(len(poses), SIDES[look], np.int8)
    towards = poses.starboard @ COMPASS[look]
    for start, stop in strip.stretch.lines:
        # A line that runs along the look must not swap sides with every yaw.
        line = towards[start:stop]
        line[np.abs(line) < 0.3] = line.mean()
    return np.where(towards < 0, -1, 1).astype(np.int8)


def _corners(strips: Sequence[Strip], poses: Sequence[Poses]) -> np.ndarray:
    boxes = [swath_boxes(p, s.stretch.reach_m) for s, p in zip(strips, poses, strict=True)]
    return np.vstack(boxes).reshape(-1, 2)


def _draw_tile(pyramid: Pyramid, job: tuple[TileIndex, list[Layer]]) -> None:
    tile, layers = job
    _, _, grid = pyramid.grid.tile(tile)
    in_pixels = (replace(layer, poses=layer.poses.mapped(grid.to_pixels)) for layer in layers)
    values = draw(in_pixels, grid.shape, grid.pixel_m)
    if np.isfinite(values).any():
        pyramid.write(0, tile, values)
