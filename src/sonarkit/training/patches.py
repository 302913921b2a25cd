"""The recipe for the shipped weights of `method="phase-cnn"`. It sees only the simulator."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from sonarkit.io.output import PathLike
from sonarkit.matching.contrast import standardise
from sonarkit.matching.keypoints import detect
from sonarkit.simulation import Scene, Seabed, Sonar, make_pair, make_seabed, random_sonar
from sonarkit.threads import parallel_map
from sonarkit.training.loop import fit
from sonarkit.training.muon import Muon
from sonarkit.training.patch_network import Example, Samples, new_network, save_network

_LEARNING_RATE = 4e-3
_SIDE_PX = 224
_PROBES = 300
_MAX_MISPLACEMENT_PX = 4.5
_SEABEDS = {
    "trawl": 0.4,
    "mottled": 0.08,
    "ripples": 0.1,
    "rock": 0.09,
    "patches": 0.1,
    "seagrass": 0.04,
    "boulders": 0.12,
    "stones": 0.07,
}


def train(
    output: PathLike,
    *,
    seed: int = 0,
    steps: int = 20_000,
    checkpoint: Path | None = None,
    scenes: int | None = None,
) -> None:
    """Train the 2-channel network on simulated passes, and write it to `output` as ONNX.

    `scenes` is the number of pairs of passes rendered beforehand: by default one in 20 steps.
    """
    seeds = [[seed, index] for index in range(scenes or min(2 + steps // 20, 2000))]
    samples = Samples(parallel_map(_render_example, seeds, "Rendering"))
    network = new_network(seed)
    fit(
        network,
        lambda rng: samples.loss(network, rng),
        steps=steps,
        seed=seed,
        learning_rate=_LEARNING_RATE,
        optimiser=Muon(network.parameters(), _LEARNING_RATE),
        checkpoint=checkpoint,
    )
    save_network(network, output)


def _render_example(seed: list[int]) -> Example:
    """Matches are real keypoints of both images, so they are misplaced as they will be in use."""
    rng = np.random.default_rng(seed)
    look_deg = 90 if rng.random() < 0.6 else rng.uniform(0, 360)
    turn_deg = rng.choice([0, 180, rng.uniform(0, 360)], p=[0.45, 0.47, 0.08])
    # Coarse pixels average many looks.
    looks = rng.uniform(3, 14) if rng.random() < 0.5 else None
    pair = make_pair(
        _random_seabed(rng),
        (_random_sonar(looks, rng), _random_sonar(looks, rng)),
        shape=(_SIDE_PX, _SIDE_PX),
        looks_deg=(look_deg, look_deg + turn_deg + rng.uniform(-4, 4)),
        shift_px=(rng.uniform(-30, 30), rng.uniform(-30, 30)),
        rotation_deg=rng.triangular(-8, 0, 8),
        scale=1.1 ** rng.triangular(-1, 0, 1),
        seed=int(rng.integers(2**31)),
    )
    calm = rng.random() < 0.12
    images = [
        _with_border(_calmed(scene, rng) if calm else scene.image, rng)
        for scene in (pair.a, pair.b)
    ]
    a, b = map(standardise, images)
    probes = detect(a, np.isfinite(images[0]))[:_PROBES]
    others = detect(b, np.isfinite(images[1]))[: rng.integers(500, 900)]
    distance, nearest = KDTree(others).query(pair.a_to_b(probes))
    matches = np.stack([probes, others[nearest]], axis=1)[distance <= _MAX_MISPLACEMENT_PX]
    # Two patches of bare speckle teach nothing, so few of them are kept.
    visible = _shows_features(pair.a, matches[:, 0]) & _shows_features(pair.b, matches[:, 1])
    kept = visible | (rng.random(len(matches)) < 0.05)
    return Example(a.astype(np.float16), b.astype(np.float16), matches[kept], others)


def _shows_features(scene: Scene, points: np.ndarray) -> np.ndarray:
    def power(layer: np.ndarray) -> np.ndarray:
        detail = cv2.GaussianBlur(layer, (0, 0), 1.2) - cv2.blur(layer, (25, 25))
        return cv2.blur(detail * detail, (31, 31))[points[:, 1], points[:, 0]]

    return power(np.log(scene.clean)) > 0.3 * power(scene.image / scene.clean)


def _random_seabed(rng: np.random.Generator) -> Seabed:
    kinds = rng.choice(list(_SEABEDS), 1 + (rng.random() < 0.3), False, list(_SEABEDS.values()))
    # Sizes from 1.25 to 1.4 are kept for scoring.
    size = rng.uniform(1.45, 2) if rng.random() < 0.25 else rng.uniform(0.4, 1.2)
    return make_seabed(
        kinds.tolist(),
        (_SIDE_PX + 64,) * 2,
        objects=int(rng.random() < 0.15),
        size=size,
        contrast=rng.uniform(0.6, 2.5 if kinds[0] in ("trawl", "mottled") else 1.4),
        seed=int(rng.integers(2**31)),
    )


def _random_sonar(looks: float | None, rng: np.random.Generator) -> Sonar:
    sonar = replace(random_sonar(rng), wander_m=rng.uniform(0, 0.15), yaw_deg=rng.uniform(0, 0.2))
    if looks:
        stripes_db = sonar.stripes_db * rng.random()
        sonar = replace(sonar, looks=looks, correlation=(0, 0), stripes_db=stripes_db)
    if rng.random() < 0.25:  # The beam is wide at long range.
        sonar = replace(sonar, blur_px=(rng.uniform(1, 2), rng.uniform(0.3, 1.2)))
    if rng.random() < 0.08:
        sonar = replace(sonar, near_range_m=rng.uniform(-18, 2))
    return sonar


def _calmed(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """As a despeckler or a mosaic leaves it."""
    image = scene.clean + rng.uniform(0.1, 0.6) * (scene.image - scene.clean)
    return cv2.GaussianBlur(image, (0, 0), rng.uniform(0.5, 1.5))


def _with_border(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.7:
        return image
    y, x = np.mgrid[:_SIDE_PX, :_SIDE_PX] / _SIDE_PX - 0.5
    angle = rng.uniform(0, 2 * np.pi)
    return np.where(x * np.cos(angle) + y * np.sin(angle) > rng.uniform(0.2, 0.5), np.nan, image)
