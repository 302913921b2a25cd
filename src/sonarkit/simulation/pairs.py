"""Two passes over one seabed, with their true correspondence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonarkit.simulation.noise import Shape
from sonarkit.simulation.scene import Scene, render
from sonarkit.simulation.seabed import Seabed
from sonarkit.simulation.sonar import Sonar


@dataclass(frozen=True, eq=False)
class Pair:
    a: Scene
    b: Scene

    def a_to_b(self, xy: np.ndarray) -> np.ndarray:
        """Where points (..., 2) of A truly lie in B."""
        return self.b.view.from_seabed(self.a.view.to_seabed(xy))

    def true_points(self, step_px: int = 16) -> tuple[np.ndarray, np.ndarray]:
        """A grid over the overlap, as N x 2 points of A and of B."""
        rows, columns = self.a.image.shape
        grid = np.mgrid[step_px // 2 : columns : step_px, step_px // 2 : rows : step_px]
        points_a = grid.reshape(2, -1).T.astype(float)
        points_b = self.a_to_b(points_a)
        inside = ((points_b >= 0) & (points_b <= np.array(self.b.image.shape[::-1]) - 1)).all(1)
        return points_a[inside], points_b[inside]


def make_pair(
    seabed: Seabed,
    sonars: tuple[Sonar, Sonar] | None = None,
    *,
    shape: Shape = (512, 512),
    looks_deg: tuple[float, float] = (90.0, 270.0),
    shift_px: tuple[float, float] = (0.0, 0.0),
    rotation_deg: float = 0.0,
    scale: float = 1.0,
    seed: int | Sequence[int] = 0,
) -> Pair:
    """Render two images about the seabed's middle, by default lit from opposite sides.

    B's centre lies `shift_px` from A's, and the seabed appears in B turned clockwise by
    `rotation_deg` and enlarged by `scale`. `pair_seabed_shape` gives a seabed large enough.
    """
    sonar_a, sonar_b = sonars or (Sonar(), Sonar())
    seed_a, seed_b = np.random.default_rng(seed).integers(2**31, size=2).tolist()
    middle = (np.array(seabed.height_m.shape[::-1]) - 1) / 2
    centre_a, centre_b = (
        tuple((middle + side * np.array(shift_px) / 2) * seabed.pixel_m) for side in (-1, 1)
    )
    return Pair(
        render(seabed, sonar_a, look_deg=looks_deg[0], shape=shape, centre_m=centre_a, seed=seed_a),
        render(
            seabed,
            sonar_b,
            look_deg=looks_deg[1],
            shape=shape,
            centre_m=centre_b,
            rotation_deg=rotation_deg,
            scale=scale,
            seed=seed_b,
        ),
    )


def pair_seabed_shape(shape: Shape, shift_px: tuple[float, float], scale: float = 1.0) -> Shape:
    """The size of seabed on which neither image of a pair reaches the mirrored surround."""
    reach = math.hypot(*shape) / min(scale, 1)
    return math.ceil(reach + abs(shift_px[1])), math.ceil(reach + abs(shift_px[0]))
