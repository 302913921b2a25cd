"""Blockwise Bayesian non-local means, and the NLMSF filter of Coupé et al. that is built on it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sonarkit.despeckling import nonlocal_kernels as kernels
from sonarkit.despeckling.estimates import Blocks, WorkingScale
from sonarkit.despeckling.options import MAX_STRENGTH, check_number
from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

TILE_SHAPE = (240, 720)
# Added to working levels before any power or ratio, so that black is not infinitely precise.
FLOOR = 0.01

_VECTOR_PX = 16
_NOISE_BLOCK_PX = 8


@dataclass(frozen=True)
class Patches:
    """The options that both non-local filters take."""

    patch_radius_px: int
    search_radius_px: int
    gamma: float
    mu_1: float
    strength: float

    def __post_init__(self) -> None:
        check_number("patch_radius_px", self.patch_radius_px, 0, 7, whole=True)
        check_number("search_radius_px", self.search_radius_px, 1, 20, whole=True)
        check_number("gamma", self.gamma, 0, 1)
        check_number("mu_1", self.mu_1, 0, 1)
        check_number("strength", self.strength, 0, MAX_STRENGTH)

    @property
    def margin_px(self) -> int:
        """A pixel's patches, their candidates, the candidates' pixels, and what fills a gap."""
        return 3 * self.patch_radius_px + self.search_radius_px


class PatchTile:
    """One tile of an image, laid out for the kernels. What lies outside the image is no data."""

    def __init__(self, image: np.ndarray, tile: Tile, scale: WorkingScale, patches: Patches):
        self._patches = patches
        self._patch = (0,) * (2 * patches.patch_radius_px + 1)
        radius, margin = int(patches.patch_radius_px), patches.margin_px
        rows, columns = (part.stop - part.start for part in tile.core)
        # Whole vectors, over the core and the patches and candidates on both sides of it.
        self._span = -(-(columns + margin + radius) // _VECTOR_PX) * _VECTOR_PX
        framed = np.full((rows + 2 * margin, self._span + 2 * margin), np.nan, np.float32)
        padded = image[tile.padded]
        top, left = (margin - part.start for part in tile.core_in_padded)
        framed[top : top + padded.shape[0], left : left + padded.shape[1]] = padded
        self._values = kernels.fill_gaps(framed, radius)
        self._levels = scale.levels(self._values)
        self._levels += np.float32(FLOOR)
        self._sums = np.full_like(framed, np.nan)
        kernels.sum_patches(self._levels, framed, self._patch, self._sums)
        self._columns = columns

    def restore(self, rate: float, gamma: float, *, squared: bool) -> np.ndarray:
        """The filtered core. A pixel's log-likelihood falls by `rate` for each unit of residual."""
        patches = self._patches
        restored = kernels.restore_patches(
            self._values,
            _stabilise(self._levels, gamma),
            self._sums,
            self._patch,
            (0,) * (2 * patches.search_radius_px + 1),
            int(self._span),
            rate / len(self._patch) ** 2 / patches.strength ** (2 if squared else 1),
            squared,
            # Whole-number images hit the ratio exactly, and rounding must not decide those ties.
            patches.mu_1 * (1 - 1e-5),
        )
        return restored[:, : self._columns]


class Nlmsf:
    """The non-local means speckle filter: Abu and Diamant's equations 3 to 6."""

    align_px = 1

    def __init__(
        self,
        sample: np.ndarray,
        *,
        patch_radius_px: int = 1,
        search_radius_px: int = 3,
        gamma: float = 0.5,
        mu_1: float = 0.6,
        strength: float = 1.0,
    ) -> None:
        self.patches = Patches(patch_radius_px, search_radius_px, gamma, mu_1, strength)
        self.margin_px = self.patches.margin_px
        self.scale = WorkingScale.of(sample)
        blocks = Blocks.of(sample, self.scale, _NOISE_BLOCK_PX)
        sigmas = blocks.deviation / (blocks.mean + FLOOR) ** gamma
        self.sigma = None if np.isnan(sigmas).all() else float(np.nanmedian(sigmas))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.sigma is None or self.patches.strength == 0:
            return values.copy()
        filtered, rate = np.empty_like(values), 1 / (2 * self.sigma**2)

        def run(tile: Tile) -> None:
            patches = PatchTile(values, tile, self.scale, self.patches)
            filtered[tile.core] = patches.restore(rate, self.patches.gamma, squared=True)

        for_each_tile(run, values.shape, self.margin_px)
        return filtered


def for_each_tile(
    run: Callable[[Tile], None], shape: tuple[int, ...], margin_px: int, align_px: int = 1
) -> None:
    rows, columns = (max(side // align_px, 1) * align_px for side in TILE_SHAPE)
    parallel_map(run, cut_tiles(shape, (rows, columns), margin_px), "Despeckling")


def _stabilise(levels: np.ndarray, gamma: float) -> np.ndarray:
    """Levels whose differences are (a - b) / x ** gamma, for an x between a and b."""
    if gamma == 0:
        return levels
    if gamma > 0.99:
        return np.log(levels)
    return levels ** float(1 - gamma) * np.float32(1 / (1 - gamma))
