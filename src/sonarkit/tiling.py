"""Cut an image into tiles with margins, so that a local filter leaves no seams."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonarkit.threads import parallel_map

Window = tuple[slice, slice]


@dataclass(frozen=True)
class Tile:
    """`core` is the part of the image that the tile owns; `padded` adds the margin that exists."""

    core: Window
    padded: Window

    @property
    def core_in_padded(self) -> Window:
        """Where the core lies in an array cut with `padded`."""
        rows, columns = (
            slice(core.start - padded.start, core.stop - padded.start)
            for core, padded in zip(self.core, self.padded, strict=True)
        )
        return rows, columns


def cut_tiles(shape: tuple[int, ...], size: int | tuple[int, int], margin: int = 0) -> list[Tile]:
    """Tiles that cover `shape`, row by row. `size` is a side, or rows and columns."""
    height, width = (size, size) if isinstance(size, int) else size
    return [
        Tile((row_core, column_core), (row_padded, column_padded))
        for row_core, row_padded in _spans(shape[0], height, margin)
        for column_core, column_padded in _spans(shape[1], width, margin)
    ]


def filter_tiles(
    function: Callable[[np.ndarray], np.ndarray],
    image: np.ndarray,
    size: int | tuple[int, int],
    margin: int,
    label: str | None = None,
) -> np.ndarray:
    """Run a shape-keeping `function` on padded tiles, on the threads, and join the cores."""
    filtered = np.empty(image.shape, np.float32)

    def run(tile: Tile) -> None:
        filtered[tile.core] = function(image[tile.padded])[tile.core_in_padded]

    parallel_map(run, cut_tiles(image.shape, size, margin), label)
    return filtered


def _spans(length: int, size: int, margin: int) -> list[tuple[slice, slice]]:
    return [
        (
            slice(start, min(start + size, length)),
            slice(max(start - margin, 0), min(start + size + margin, length)),
        )
        for start in range(0, length, size)
    ]
