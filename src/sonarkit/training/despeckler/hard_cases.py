"""Cases that matter but are rare among random examples, for the later part of training."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from sonarkit.training.despeckler.examples import Example, Pools, cut, pick, random_example
from sonarkit.training.despeckler.scenes import SHAPE, log_uniform
from sonarkit.training.despeckler.speckles import Speckle, rare_peaks


@dataclass(frozen=True, eq=False)
class HardCases:
    """A source of examples that is rich in highlights, small targets, fine texture and decoys.

    Attributes:
        fine: Pools whose scenes have detail down to the last pixel.
        decoys: Pure speckle that looks as much like a target as it ever does.
    """

    pools: Pools
    fine: Pools
    decoys: list[Speckle]

    @classmethod
    def around(cls, pools: Pools, rng: np.random.Generator) -> "HardCases":
        scenes = [_fine_scene(pools, rng) for _ in range(len(pools.scenes) // 3 + 1)]
        decoys = [peak for _ in range(len(pools.scenes) // 12 + 1) for peak in rare_peaks(rng)]
        return cls(pools, replace(pools, scenes=scenes), decoys)

    def draw(self, shape: tuple[int, int], rng: np.random.Generator) -> Example:
        kind = rng.random()
        if kind < 0.025:
            factor = cut(pick(self.decoys, rng).factor, shape, rng)
            return Example(factor, np.ones_like(factor), blank=True)
        if kind < 0.075:
            return random_example(self.pools, shape, rng, bed=_debris_alone)
        if kind < 0.38:
            return random_example(self.pools, shape, rng, bed=_with_highlight)
        return random_example(self.fine if kind < 0.58 else self.pools, shape, rng)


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
