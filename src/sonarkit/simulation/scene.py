"""One pass over a seabed, as an image with its truth."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from sonarkit.model import BACKGROUND, HIGHLIGHT, SHADOW
from sonarkit.simulation.echoes import flat_response, ping_echoes
from sonarkit.simulation.noise import Shape, speckle, wiggle
from sonarkit.simulation.objects import Target
from sonarkit.simulation.seabed import Seabed, make_seabed
from sonarkit.simulation.sonar import Sonar, record

# An object's echo is a highlight from this intensity up, against plain sand.
_HIGHLIGHT_LEVEL = 2.0


@dataclass(frozen=True, eq=False)
class View:
    """Which ground each pixel shows. Points are complex here: x + iy.

    Attributes:
        to_pings: The 2 x 3 map from image pixels to (sample, ping).
        track_m, beam: Each ping's position on the seabed, and the unit vector that it looks along.
        range_m: Each sample's ground range, negative behind the track.
    """

    to_pings: np.ndarray
    track_m: np.ndarray
    beam: np.ndarray
    range_m: np.ndarray

    def to_seabed(self, xy: np.ndarray) -> np.ndarray:
        """Seabed metres (..., 2) of image points (..., 2)."""
        ground = self._ground(np.asarray(xy, float))
        return np.stack([ground.real, ground.imag], -1)

    def from_seabed(self, xy_m: np.ndarray) -> np.ndarray:
        """Image points of seabed points: the inverse of `to_seabed`."""
        wanted = xy_m[..., 0] + 1j * xy_m[..., 1]
        per_pixel = self.beam.mean() * self._spacing_m * complex(*self.to_pings[:, 0])
        xy = np.zeros(np.shape(xy_m))
        for _ in range(12):
            move = (wanted - self._ground(xy)) / per_pixel
            xy += np.stack([move.real, move.imag], -1)
        return xy

    @property
    def _spacing_m(self) -> float:
        return float(self.range_m[1] - self.range_m[0])

    def _ground(self, xy: np.ndarray) -> np.ndarray:
        sample, ping = np.moveaxis(xy @ self.to_pings[:, :2].T + self.to_pings[:, 2], -1, 0)
        pings = np.arange(len(self.track_m))
        beyond = ping - np.clip(ping, 0, pings[-1])
        offset = self.range_m[0] + self._spacing_m * (sample + 1j * beyond)
        return np.interp(ping, pings, self.track_m) + offset * np.interp(ping, pings, self.beam)


@dataclass(frozen=True, eq=False)
class Scene:
    """Images on one grid, in flat-bed ground range.

    Attributes:
        image: The speckled amplitude, about 1 on plain sand.
        clean: Its expected value.
        labels: The highlights and shadows of objects and boulders; the rest is background.
        hidden: bool, true in any shadow, those of ripples and rock too.
    """

    image: np.ndarray
    clean: np.ndarray
    labels: np.ndarray
    hidden: np.ndarray
    view: View


def render(
    seabed: Seabed,
    sonar: Sonar | None = None,
    *,
    look_deg: float = 90.0,
    shape: Shape | None = None,
    centre_m: tuple[float, float] | None = None,
    rotation_deg: float = 0.0,
    scale: float = 1.0,
    seed: int | Sequence[int] = 0,
) -> Scene:
    """Image the seabed from one pass. By default the image lies on the seabed's own grid.

    Args:
        look_deg: Where the sound travels, clockwise from the seabed's up. At 90, rows are pings
            and shadows fall to the right.
        shape, centre_m: The image's size, and the seabed's (x, y) at its middle.
        rotation_deg, scale: How much the seabed appears turned clockwise, and enlarged.
    """
    sonar = sonar or Sonar()
    rng = np.random.default_rng(seed)
    rows, columns = seabed.height_m.shape
    shape = shape or (rows, columns)
    centre_m = centre_m or ((columns - 1) / 2 * seabed.pixel_m, (rows - 1) / 2 * seabed.pixel_m)
    view = _fly(
        sonar, shape, complex(*centre_m), seabed.pixel_m / scale, look_deg, rotation_deg, rng
    )
    level, from_objects, hidden, hidden_by_objects = _listen(seabed, sonar, view)
    clean, image = record(level, view.range_m, sonar, rng)

    def onto_image(layer: np.ndarray) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            layer, view.to_pings, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE
        )

    level = onto_image(level)
    labels = np.full(shape, BACKGROUND, np.uint8)
    labels[(onto_image(hidden_by_objects) > 0.5) & (level < 0.5)] = SHADOW
    labels[onto_image(from_objects) > np.maximum(level / 2, _HIGHLIGHT_LEVEL)] = HIGHLIGHT
    in_shadow = (onto_image(hidden) > 0.5) & (level < 0.5)
    return Scene(onto_image(image), onto_image(clean), labels, in_shadow, view)


def cylinder_scene(*, seed: int = 0) -> Scene:
    """A 201 x 201 single-look image of a cylinder on sea grass, like Abu and Diamant's Fig. 2.

    The outlines and the sea grass are rendered. The highlight and the shadow are each set to one
    level, because the index Q counts true shading inside a region as noise.
    """
    cylinder = Target("cylinder", 3.0, 5.0, 3.5, 0.8, 0.8, heading_deg=20, reflectivity=4)
    sonar = Sonar(altitude_m=6, near_range_m=17, lambert=0.2)
    scene, grass = (
        render(
            make_seabed(
                "seagrass", (201, 201), pixel_m=0.05, objects=objects, contrast=0.3, seed=seed
            ),
            sonar,
        )
        for objects in ([cylinder], [])
    )
    clean = grass.clean
    clean[scene.labels == SHADOW] = 0.2
    clean[scene.labels == HIGHLIGHT] = 2.5
    return replace(scene, clean=clean, image=clean * speckle((201, 201), rng=seed))


def _fly(
    sonar: Sonar,
    shape: Shape,
    centre_m: complex,
    spacing_m: float,
    look_deg: float,
    rotation_deg: float,
    rng: np.random.Generator,
) -> View:
    """Lay out just enough pings and samples to cover the image."""
    turn = math.radians(look_deg + rotation_deg)
    sin, cos = round(math.sin(turn), 12), round(math.cos(turn), 12)
    axes = np.array([[sin, -cos], [cos, sin]])
    image_span = np.array(shape[::-1]) - 1
    span = np.maximum(np.ceil(np.abs(axes) @ image_span), 1)
    samples, pings = (int(length) + 1 for length in span)
    to_pings = np.column_stack([axes, (span - axes @ image_span) / 2])
    # Whole samples from the track, so that neither side's first sample straddles it.
    range_m = (round(sonar.near_range_m / spacing_m) + 0.5 + np.arange(samples)) * spacing_m
    beam = -1j * np.exp(1j * math.radians(look_deg))
    along_m = (np.arange(pings) - span[1] / 2) * spacing_m
    sway, surge, yaw = (wiggle(pings, 25 / spacing_m, rng) for _ in range(3))
    track = -range_m.mean() + 1j * along_m + sonar.wander_m * (sway + 1j * surge)
    beams = beam * np.exp(1j * math.radians(sonar.yaw_deg) * yaw)
    return View(to_pings, centre_m + beam * track, beams, range_m)


def _listen(seabed: Seabed, sonar: Sonar, view: View) -> list[np.ndarray]:
    """The layers of `Echoes` over both sides, with echoes relative to those of level sand."""
    spacing_m = view.range_m[1] - view.range_m[0]
    sides = []
    for side in (-1, 1):
        range_m = np.sort(side * view.range_m[side * view.range_m > 0])
        if len(range_m) == 0:
            continue
        echoes = ping_echoes(
            seabed,
            view.track_m.real,
            view.track_m.imag,
            sonar.altitude_m,
            np.degrees(np.angle(1j * side * view.beam)),
            spacing_m=spacing_m,
            count=len(range_m),
            first_m=range_m[0] - spacing_m / 2,
            ground_range=True,
            lambert=sonar.lambert,
        )
        sand = flat_response(range_m, sonar.altitude_m, sonar.lambert).astype(np.float32)
        layers = echoes.intensity / sand, echoes.from_objects / sand
        sides.append(np.stack([*layers, echoes.hidden, echoes.hidden_by_objects])[..., ::side])
    return list(np.concatenate(sides, axis=-1))
