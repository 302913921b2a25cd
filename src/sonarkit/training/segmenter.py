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

STEPS = 15_000
_STEPS_A_SCENE = 6
_LEARNING_RATE = 3e-3
_NORMALISED_SHARE = 0.75
# Crops a batch, and their side. Small crops bring variety; large ones, wide objects and context.
_BATCHES = ((6, 128), (6, 128), (2, 224))
# Multiples of 16 fill ONNX Runtime's vector registers.
_WIDTHS = (16, 32, 32, 32, 32)

Example = tuple[np.ndarray, np.ndarray]


class Segmenter(nn.Module):
    """Gives the log odds of shadow and of highlight. It works at half resolution and below."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList(
            _layer(before, width, 4 if before == 2 else 3, 2)
            for before, width in pairwise((2, *_WIDTHS))
        )
        self.refine = nn.ModuleList(_layer(width, width) for width in _WIDTHS)
        self.narrow = nn.ModuleList(
            nn.Conv2d(below, width, 1) for width, below in pairwise(_WIDTHS)
        )
        self.up = nn.ModuleList(_layer(width, width) for width in _WIDTHS[:-1])
        self.guide = nn.Conv2d(2, 8, 4, 2, 1, bias=False)
        self.head = nn.Conv2d(_WIDTHS[0], 16, 3, padding=1)
        with torch.no_grad():
            # Start as two fixed thresholds on the despeckled image.
            self.guide.weight *= 0.1
            self.head.weight *= 0.1
            for channel, (label, row, column) in enumerate(np.ndindex(2, 2, 2)):
                self.guide.weight[channel, 1, 1 + row, 1 + column] = (-1, 1.5)[label]
            self.head.bias[:8], self.head.bias[8:] = -3, 2

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        guide = self.guide(features)
        skips: list[torch.Tensor] = []
        for down, refine in zip(self.down, self.refine, strict=True):
            smaller = down(features)
            if len(skips) > 1:
                smaller = smaller + functional.avg_pool2d(features, 2)
            features = smaller + refine(smaller)
            skips.append(features)
        for level in reversed(range(len(self.up))):
            context = functional.interpolate(self.narrow[level](features), scale_factor=2.0)
            features = skips[level] + context
            features = features + self.up[level](features)
        # In effect a threshold on the image, set afresh at each pixel: edges stay the image's own.
        offset, slope = self.head(features).chunk(2, 1)
        return functional.pixel_shuffle(offset + slope * guide, 2)


def train(
    output: PathLike, *, seed: int = 0, steps: int = STEPS, checkpoint: Path | None = None
) -> None:
    """Train on simulated scenes alone, and write ONNX weights to `output`."""
    examples = parallel_map(
        lambda index: _example(np.random.default_rng([seed, index, 7])),
        range(steps // _STEPS_A_SCENE + 1),
        "Simulating",
    )
    torch.manual_seed(seed)
    model = Segmenter().to(memory_format=torch.channels_last)

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        # Statistics of so few crops tell the network about each scene, so it ends without them.
        if model.get_buffer("down.0.1.num_batches_tracked") >= _NORMALISED_SHARE * steps:
            model.eval()
        count, side = _BATCHES[rng.integers(len(_BATCHES))]
        crops = [_crop(examples[i], side, rng) for i in rng.integers(len(examples), size=count)]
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
    example = torch.zeros(1, 2, SIDE_PX, SIDE_PX)
    export(model, example, output, kind="segmenter", free_axes={2: "rows", 3: "columns"})


def _layer(before: int, after: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(before, after, size, stride, 1, bias=False)
    nn.init.kaiming_normal_(convolution.weight, nonlinearity="linear")
    return nn.Sequential(convolution, nn.BatchNorm2d(after, momentum=0.01), nn.ReLU(inplace=True))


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


def _crop(example: Example, side: int, rng: np.random.Generator) -> Example:
    features, labels = example
    corner = rng.integers(SIDE_PX, size=2) - side // 2
    marked = cv2.findNonZero((labels[::4, ::4] == rng.choice([SHADOW, HIGHLIGHT])).view(np.uint8))
    if marked is not None and rng.random() < 0.7:
        corner = 4 * rng.choice(marked).ravel() - rng.integers(side, size=2)
    left, top = np.clip(corner, 0, SIDE_PX - side)
    window = np.s_[..., top : top + side, left : left + side]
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
    # Highlights are few and small, and would otherwise be given up whenever in doubt.
    return (
        known
        * (np.float32(0.5) + 1.2 * outline)
        * np.where(labels == HIGHLIGHT, 1.5, 1).astype(np.float32)
    )
