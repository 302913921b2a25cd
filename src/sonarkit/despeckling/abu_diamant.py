"""Abu and Diamant, "Robust Image Denoising for Sonar Imagery"; see docs/despeckling.md."""

import numpy as np

from sonarkit.despeckling.estimates import Blocks, WorkingScale, fuse, label_blocks
from sonarkit.despeckling.nonlocal_means import FLOOR, Patches, PatchTile, for_each_tile
from sonarkit.despeckling.options import check_number
from sonarkit.model import BACKGROUND, NO_DATA, SHADOW
from sonarkit.threads import kernel
from sonarkit.tiling import Tile

BINS_PER_UNIT, BINS = 32, 1024


class AbuDiamant:
    """Non-local means under two noise models; each block keeps the result of lower entropy.

    Attributes:
        lambda_: The exponential model's rate, in working levels. None if the image has no speckle.
        sigma: The Gaussian model's deviation. None if no block is shadow, and then unused.
    """

    def __init__(
        self,
        sample: np.ndarray,
        *,
        block_px: int = 15,
        patch_radius_px: int = 1,
        search_radius_px: int = 3,
        gamma: float = 0.5,
        mu_1: float = 0.6,
        strength: float = 1.0,
    ) -> None:
        check_number("block_px", block_px, 3, 256, whole=True)
        self.patches = Patches(patch_radius_px, search_radius_px, gamma, mu_1, strength)
        self.margin_px, self.align_px = self.patches.margin_px, int(block_px)
        self.scale = WorkingScale.of(sample)
        blocks = Blocks.of(sample, self.scale, block_px)
        is_shadow = label_blocks(sample, self.scale, block_px) == SHADOW
        gain, deviation = (blocks.mean + FLOOR) ** gamma, blocks.deviation
        self.lambda_ = fuse((gain / deviation)[~is_shadow])  # Equation 7.
        self.sigma = fuse(np.sqrt(blocks.mean_square[is_shadow & (deviation > 0)]))  # Equation 9.

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.filter_and_decide(values)[0]

    def filter_and_decide(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The filtered image, and SHADOW or BACKGROUND for the model that each block took."""
        side, lambda_, sigma = self.align_px, self.lambda_, self.sigma
        decisions = np.full([-(-length // side) for length in values.shape], BACKGROUND, np.uint8)
        if lambda_ is None or self.patches.strength == 0:
            return values.copy(), decisions
        filtered = np.empty_like(values)

        def run(tile: Tile) -> None:
            patches = PatchTile(values, tile, self.scale, self.patches)
            restored = patches.restore(lambda_, self.patches.gamma, squared=False)
            if sigma is not None:
                gaussian = patches.restore(1 / (2 * sigma**2), 0, squared=True)
                blocks = decisions[tuple(slice(part.start // side, None) for part in tile.core)]
                bins_per_value = BINS_PER_UNIT / self.scale.unit
                _choose(restored, gaussian, side, self.scale.zero, bins_per_value, blocks)
            filtered[tile.core] = restored

        for_each_tile(run, values.shape, self.margin_px, side)
        return filtered, decisions

    def decide(self, values: np.ndarray) -> np.ndarray:
        """The decision map, one label a pixel."""
        rows, columns = (np.arange(length) // self.align_px for length in values.shape)
        decisions = self.filter_and_decide(values)[1][rows][:, columns]
        decisions[np.isnan(values)] = NO_DATA
        return decisions


@kernel()
def _choose(
    exponential: np.ndarray,
    gaussian: np.ndarray,
    side: int,
    zero: float,
    bins_per_value: float,
    decisions: np.ndarray,
) -> None:
    """Copy each block of `gaussian` that has the lower entropy (equation 14) over `exponential`."""
    height, width = exponential.shape
    # Both blocks have as many pixels, so the greater sum of n log n has the lower entropy.
    n_log_n = np.zeros(side * side + 1)
    for n in range(1, len(n_log_n)):
        n_log_n[n] = n * np.log(n)
    counts = np.zeros((2, BINS + 1), np.int32)
    for top in range(0, height, side):
        for left in range(0, width, side):
            bottom, right = min(top + side, height), min(left + side, width)
            highest = 0
            for y in range(top, bottom):
                for x in range(left, right):
                    if not np.isnan(exponential[y, x]):
                        first = int(min(max((exponential[y, x] - zero) * bins_per_value, 0), BINS))
                        second = int(min(max((gaussian[y, x] - zero) * bins_per_value, 0), BINS))
                        counts[0, first] += 1
                        counts[1, second] += 1
                        highest = max(highest, first, second)
            advantage = 0.0
            for level in range(highest + 1):
                advantage += n_log_n[counts[1, level]] - n_log_n[counts[0, level]]
                counts[0, level] = counts[1, level] = 0
            if advantage > 1e-6:
                decisions[top // side, left // side] = SHADOW
                for y in range(top, bottom):
                    for x in range(left, right):
                        exponential[y, x] = gaussian[y, x]
