"""Cases that matter but are rare among random examples, for the later part of training."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sonarkit.simulation import speckle
from sonarkit.training.despeckler.examples import (
    Example,
    Pools,
    cut,
    pick,
    random_bed,
    random_example,
    starved_example,
)
from sonarkit.training.despeckler.scenes import SHAPE, log_uniform
from sonarkit.training.despeckler.speckles import Speckle, rare_peaks


@dataclass(frozen=True, eq=False)
class HardCases:
    """A source of examples that is rich in highlights, small targets, fine texture and decoys.

    Attributes:
        fine: Pools whose scenes have detail down to the last pixel.
        decoys: Pure speckle that looks as much like a target as it ever does.
        mild: White speckle of a few looks, under which the finest detail can still be saved.
    """

    pools: Pools
    fine: Pools
    decoys: list[Speckle]
    mild: list[Speckle]

    @classmethod
    def around(cls, pools: Pools, rng: np.random.Generator) -> "HardCases":
        scenes = [_fine_scene(pools, rng) for _ in range(len(pools.scenes) // 3 + 1)]
        decoys = [peak for _ in range(len(pools.scenes) // 12 + 1) for peak in rare_peaks(rng)]
        looks = [log_uniform(rng, 2, 8) for _ in range(len(pools.scenes) // 12 + 1)]
        mild = [Speckle.of(speckle(SHAPE, each, rng=rng)) for each in looks]
        return cls(pools, replace(pools, scenes=scenes), decoys, mild)

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> Example:
        kind = rng.random()
        if kind < 0.025:
            factor = cut(pick(self.decoys, rng).factor, shape, rng)
            return Example(factor, np.ones_like(factor), blank=True)
        if kind < 0.075:
            return random_example(self.pools, shape, rng, bed=_debris_alone)
        if kind < 0.11:
            return starved_example(self.pools, shape, rng)
        if kind < 0.13:
            # A few levels look much like a clean image, so clean ones must not be forgotten.
            clean = np.exp(cut(pick(self.pools.scenes, rng), shape, rng))
            return Example(clean, clean, blank=False)
        pools = self.fine if 0.42 < kind < 0.64 else self.pools
        if rng.random() < 0.15:
            pools = replace(pools, speckles=self.mild)
        return random_example(pools, shape, rng, bed=_with_highlight if kind < 0.42 else random_bed)


def _debris_alone(
    pools: Pools, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    return cut(pick(pools.debris, rng), shape, rng), False


def _with_highlight(
    pools: Pools, shape: tuple[int, int], rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    choices = (cut(pick(pools.scenes, rng), shape, rng) for _ in range(6))
    return max(choices, key=lambda scene: scene.max() - scene.mean()), False


def _fine_scene(pools: Pools, rng: np.random.Generator) -> np.ndarray:
    """Four scenes at half size, as a coarser sonar would see them, with grain."""
    four = np.block([[pick(pools.scenes, rng) for _ in range(2)] for _ in range(2)])
    scene = np.log(cv2.resize(np.exp(four), SHAPE, interpolation=cv2.INTER_AREA))
    grain = cv2.GaussianBlur(rng.standard_normal(SHAPE, np.float32), (0, 0), rng.uniform(0.3, 0.6))
    return scene + grain * (log_uniform(rng, 0.03, 0.2) / grain.std())
