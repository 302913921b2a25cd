"""The recipe of the segmenter: a small U-Net that labels shadow, background and highlight."""

from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sonarkit.despeckling import despeckle
from sonarkit.io.output import PathLike
from sonarkit.model import BACKGROUND, HIGHLIGHT, NO_DATA, SHADOW
from sonarkit.segmentation.network import network_input, relative_to_seabed
from sonarkit.threads import parallel_map
from sonarkit.training.loop import export, fit, mixed_precision
from sonarkit.training.muon import Muon
from sonarkit.training.segmenter_scenes import SIDE_PX, training_scene

STEPS = 9600
_STEPS_A_SCENE = 6
_LEARNING_RATE = 7e-3
_BATCH, _CROP_PX = 6, 128
# Multiples of 16 fill ONNX Runtime's vector registers.
_WIDTHS = (16, 32, 32, 48, 48)

Example = tuple[np.ndarray, np.ndarray]


class Segmenter(nn.Module):
    """Gives the log odds of shadow and of highlight. It works at half resolution and below."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            nn.Sequential(_layer(before, width, 4 if before == 2 else 3, 2), _layer(width, width))
            for before, width in pairwise((2, *_WIDTHS))
        )
        self.narrow = nn.ModuleList(
            nn.Conv2d(below, width, 1) for width, below in pairwise(_WIDTHS)
        )
        self.up = nn.ModuleList(_layer(width, width) for width in _WIDTHS[:-1])
        self.guide = nn.Conv2d(2, 8, 4, 2, 1)
        self.head = nn.Conv2d(_WIDTHS[0], 16, 3, padding=1)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        guide, skips = self.guide(features), []
        for down in self.down:
            features = down(features)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            context = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = self.up[level](skips[level] + context)
        # In effect a threshold on the image, set afresh at each pixel: edges stay the image's own.
        offset, slope = self.head(features).chunk(2, 1)
        # Nearly everything is background, so start from there.
        return functional.pixel_shuffle(offset + slope * guide, 2) - 3


def train(
    output: PathLike, *, seed: int = 0, steps: int = STEPS, checkpoint: Path | None = None
) -> None:
    """Train on simulated scenes alone, and write ONNX weights to `output`."""
    examples = parallel_map(
        lambda index: _example(np.random.default_rng([seed, index, 7])),
        range(max(steps // _STEPS_A_SCENE, _BATCH)),
        "Simulating",
    )
    torch.manual_seed(seed)
    model = Segmenter().to(memory_format=torch.channels_last)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        crops = [_crop(examples[i], rng) for i in rng.integers(len(examples), size=_BATCH)]
        features, labels = (np.stack(part) for part in zip(*crops, strict=True))
        batch = torch.from_numpy(features).to(torch.float32, memory_format=torch.channels_last)
        with mixed_precision():
            odds = model(batch)
        return _loss(odds.float().contiguous(), labels)

    fit(
        model,
        batch_loss,
        steps=steps,
        seed=seed,
        learning_rate=_LEARNING_RATE,
        optimiser=Muon(model.parameters(), _LEARNING_RATE),
        checkpoint=checkpoint,
    )
    example = torch.zeros(1, 2, _CROP_PX, _CROP_PX)
    export(model, example, output, kind="segmenter", free_axes={2: "rows", 3: "columns"})


def _layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(before, after, size, stride, 1, bias=False),
        nn.BatchNorm2d(after, momentum=0.02),
        nn.ReLU(inplace=True),
    )


def _example(rng: np.random.Generator) -> Example:
    image, labels = training_scene(rng)
    # Users may choose another despeckler, or none.
    choice = rng.random()
    if choice < 0.8:
        despeckled = despeckle(image, inverted=False)
    elif choice < 0.9:
        method = str(rng.choice(["abu-diamant", "nlmsf", "cof"]))
        despeckled = despeckle(image, method=method, inverted=False)
    else:
        despeckled = image
    return network_input(relative_to_seabed(image, despeckled)).astype(np.float16), labels


def _crop(example: Example, rng: np.random.Generator) -> Example:
    features, labels = example
    corner = rng.integers(SIDE_PX, size=2) - _CROP_PX // 2
    marked = cv2.findNonZero((labels[::4, ::4] != BACKGROUND).astype(np.uint8))
    if marked is not None and rng.random() < 0.7:
        corner = 4 * rng.choice(marked).ravel() - rng.integers(_CROP_PX, size=2)
    left, top = np.clip(corner, 0, SIDE_PX - _CROP_PX)
    window = np.s_[..., top : top + _CROP_PX, left : left + _CROP_PX]
    flip = np.s_[..., :: rng.choice([-1, 1]), :: rng.choice([-1, 1])]
    features, labels = features[window][flip], labels[window][flip]
    if rng.random() < 0.3:
        return features.swapaxes(1, 2), labels.T
    return features, labels


def _loss(odds: torch.Tensor, labels: np.ndarray) -> torch.Tensor:
    """Cross-entropy. Outlines count for more than interiors, or large shadows would drown all."""
    weights = torch.from_numpy(np.stack([_weights(crop) for crop in labels]))[:, None]
    wanted = torch.from_numpy(np.stack([labels == SHADOW, labels == HIGHLIGHT], 1))
    total = odds.clamp(max=30).exp().sum(1, keepdim=True).log1p()
    return (weights * (total - (wanted * odds).sum(1, keepdim=True))).mean()


def _weights(labels: np.ndarray) -> np.ndarray:
    known = labels != NO_DATA
    steps = cv2.morphologyEx(np.where(known, labels, BACKGROUND), cv2.MORPH_GRADIENT, None)
    outline = cv2.blur((steps > 0).astype(np.float32), (7, 7))
    return known * (np.where(labels == BACKGROUND, 0.5, 0.2).astype(np.float32) + 3 * outline)
