"""The recipe for the dense matcher's weights."""

from pathlib import Path

import numpy as np
import torch

from sonarkit.io.output import PathLike
from sonarkit.training.dense_data import CROP_PX, CropPair, PairPool
from sonarkit.training.dense_loss import pairs_loss
from sonarkit.training.dense_network import Descriptors
from sonarkit.training.loop import export, fit, mixed_precision
from sonarkit.training.muon import Muon

STEPS = 12_000

_LEARNING_RATE = 2.5e-3
_PAIRS = 6


def train(
    output: PathLike,
    *,
    seed: int = 0,
    steps: int = STEPS,
    checkpoint: Path | None = None,
) -> None:
    """Train on the simulator alone, and write the ONNX file."""
    torch.manual_seed(seed)
    network = Descriptors().to(memory_format=torch.channels_last)
    pool = PairPool(max(2, min(900, steps // 8)), seed)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        return _loss(network, [pool.draw(rng) for _ in range(_PAIRS)])

    fit(
        network,
        batch_loss,
        steps=steps,
        seed=seed,
        learning_rate=_LEARNING_RATE,
        optimiser=Muon(network.parameters(), _LEARNING_RATE),
        checkpoint=checkpoint,
    )
    example = torch.zeros(1, 1, CROP_PX, CROP_PX)
    export(network.untied(), example, output, kind="dense", free_axes={2: "y", 3: "x"})


def _loss(network: Descriptors, pairs: list[CropPair]) -> torch.Tensor:
    crops = torch.from_numpy(np.stack([p.a for p in pairs] + [p.b for p in pairs]))[:, None]
    with mixed_precision():
        maps = network(crops.nan_to_num().contiguous(memory_format=torch.channels_last))
    return pairs_loss(maps, ~crops.isnan(), pairs)
