"""A mosaic on disk while it is made: only the tiles that have data, at every level of overview."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from sonarkit.io.output import replacing
from sonarkit.mosaicking.grid import TILE_PX, Grid
from sonarkit.mosaicking.levels import shrink
from sonarkit.threads import parallel_map

TileIndex = tuple[int, int]


@dataclass(frozen=True)
class Pyramid:
    """Level 0 is `grid`, and each further level is half as fine. Tiles are kept as float16."""

    folder: Path
    grid: Grid

    def path(self, level: int, tile: TileIndex) -> Path:
        return self.folder / f"{level}_{tile[0]}_{tile[1]}.npy"

    def tiles(self, level: int) -> list[TileIndex]:
        """The (row, column) of every tile that has been written, row by row."""
        names = (path.stem.split("_") for path in self.folder.glob(f"{level}_*.npy"))
        return sorted((int(row), int(column)) for _, row, column in names)

    def write(self, level: int, tile: TileIndex, values: np.ndarray) -> None:
        with replacing(self.path(level, tile)) as temporary:
            np.save(temporary, np.minimum(values, np.finfo(np.float16).max).astype(np.float16))

    def read(self, level: int, row: int, column: int, shape: tuple[int, int]) -> np.ndarray:
        """Any window of a level as float32, from its corner in pixels. It may stick out."""
        window = np.full(shape, np.nan, np.float32)
        for tile_row in range(row // TILE_PX, (row + shape[0] - 1) // TILE_PX + 1):
            for tile_column in range(column // TILE_PX, (column + shape[1] - 1) // TILE_PX + 1):
                path = self.path(level, (tile_row, tile_column))
                if path.exists():
                    top, left = tile_row * TILE_PX - row, tile_column * TILE_PX - column
                    target = window[max(top, 0) :, max(left, 0) :]
                    part = np.load(path, mmap_mode="r")[max(-top, 0) :, max(-left, 0) :]
                    part = part[: target.shape[0], : target.shape[1]]
                    target[: part.shape[0], : part.shape[1]] = part
        return window

    def build_overviews(self, levels: int, execute: Callable[..., object] = parallel_map) -> None:
        """Make levels 1 to `levels` from level 0. `execute` works as `parallel_map` does."""
        for level in range(1, levels + 1):
            parents = sorted({(row // 2, column // 2) for row, column in self.tiles(level - 1)})
            execute(partial(self._halve, level), parents, "Making overviews")

    def _halve(self, level: int, tile: TileIndex) -> None:
        corner = 2 * TILE_PX * np.array(tile)
        shape = np.minimum(self.grid.halved(level - 1).shape - corner, 2 * TILE_PX)
        self.write(
            level, tile, shrink(self.read(level - 1, corner[0], corner[1], tuple(shape)), (2, 2))
        )
