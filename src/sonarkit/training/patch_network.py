"""Zagoruyko and Komodakis's 2-channel network, and the samples and loss that train it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from sonarkit.io.output import PathLike
from sonarkit.matching.patches import PatchCutter
from sonarkit.training.loop import export, load_weights, mixed_precision

# Matching pairs in a batch, by patch size. The search rests mostly on the largest.
_BATCH = {64: 64, 32: 16, 16: 8}
_GAP_PX = 32
_MIN_MISMATCH_PX = 9


class TwoChannelNetwork(nn.Module):
    """Two stacked patches of any size in, one logit out: do they show the same place?"""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(2, 32, 5, stride=2, padding=2),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(32, 48, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(48, 64, 3, padding=1),
            nn.ReLU(),
        )
        self.decision = nn.Linear(64, 1)
        with torch.no_grad():
            # Filters start as sums and differences of the two patches, which is how to compare.
            first = self.layers[0].weight
            shapes = nn.functional.avg_pool2d(torch.randn(16, 1, 6, 6), 2, stride=1)[:, 0] / 4
            first[:, 0] = shapes.repeat(2, 1, 1)
            first[:, 1] = torch.cat([shapes, -shapes])

    def forward(self, pairs: torch.Tensor) -> torch.Tensor:
        # A sum and not a mean: a larger patch holds more evidence.
        return self.decision(self.layers(pairs).sum((2, 3)) / 4)[:, 0]


def new_network(seed: int, weights: Path | None = None) -> TwoChannelNetwork:
    """A seeded, untrained network, or the one in an ONNX file."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = TwoChannelNetwork()
    if weights is not None:
        load_weights(network, weights)
    return network.to(memory_format=torch.channels_last)


def save_network(network: TwoChannelNetwork, path: PathLike) -> None:
    axes = {0: "pairs", 2: "rows", 3: "columns"}
    export(network, torch.zeros(1, 2, 32, 32), path, kind="patches", free_axes=axes)


@dataclass(frozen=True, eq=False)
class Example:
    """Two standardised images. `matches[i]` is a point of A and its place in B, as int (x, y).

    `others` are the points of B from which mismatches are drawn.
    """

    a: np.ndarray
    b: np.ndarray
    matches: np.ndarray
    others: np.ndarray


class Samples:
    """Draws labelled patch pairs from examples, which it lays out as one tall image."""

    def __init__(self, examples: Sequence[Example]) -> None:
        images = [image for example in examples for image in (example.a, example.b)]
        tops = np.cumsum([0] + [len(image) + _GAP_PX for image in images])
        sheet = np.zeros((tops[-1], max(image.shape[1] for image in images)), np.float32)
        for image, top in zip(images, tops, strict=False):
            sheet[top : top + len(image), : image.shape[1]] = image
        self._cutter = PatchCutter(sheet)
        origins = np.stack([0 * tops[:-1], tops[:-1]], axis=1).reshape(-1, 2, 2)
        placed = list(zip(examples, origins, strict=True))
        self._matches = np.concatenate([e.matches + origin for e, origin in placed])
        self._others = np.concatenate([e.others + origin[1] for e, origin in placed])
        other_counts = np.array([len(e.others) for e in examples])
        spans = np.stack([np.cumsum(other_counts) - other_counts, np.cumsum(other_counts)], axis=1)
        self._spans = np.repeat(spans, [len(e.matches) for e in examples], axis=0)

    def draw(
        self, count: int, size_px: int, rng: np.random.Generator
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """`count` matches, as many near misses and as many far ones, flipped and turned alike."""
        chosen = rng.integers(len(self._matches), size=count)
        point_a, point_b = self._matches[chosen].transpose(1, 0, 2)
        first, end = self._spans[chosen].T
        others = self._others[rng.integers(first, end, (12, count))]
        distance = np.linalg.norm(others - point_b, axis=-1)
        apart = distance >= _MIN_MISMATCH_PX
        near = others[np.where(apart, distance, np.inf).argmin(axis=0), np.arange(count)]
        far = others[apart.argmax(axis=0), np.arange(count)]
        patches = [
            np.tile(self._cutter.cut(point_a, size_px), (3, 1, 1)),
            self._cutter.cut(np.concatenate([point_b, near, far]), size_px),
        ]
        down, across, order = rng.choice([-1, 1], 3)
        pairs = np.stack([patch[:, ::down, ::across] for patch in patches[::order]], axis=-1)
        pairs = np.ascontiguousarray(pairs.swapaxes(1, 2) if rng.random() < 0.5 else pairs)
        return torch.from_numpy(pairs).permute(0, 3, 1, 2), (
            torch.arange(3 * count) < count
        ).float()

    def loss(self, network: TwoChannelNetwork, rng: np.random.Generator) -> torch.Tensor:
        """Cross-entropy on a batch of all three sizes, with both classes weighted equally."""
        batches = [self.draw(count, size_px, rng) for size_px, count in _BATCH.items()]
        with mixed_precision():
            logits = torch.cat([network(pairs) for pairs, _ in batches]).float()
        labels = torch.cat([labels for _, labels in batches])
        return nn.functional.binary_cross_entropy_with_logits(logits, labels, 0.75 + 0.75 * labels)

    def accuracy(self, network: TwoChannelNetwork) -> float:
        """The share of a fixed draw that is classed rightly; 0.5 is chance."""
        rng = np.random.default_rng(0)
        shares = []
        for size_px in _BATCH:
            pairs, labels = self.draw(500, size_px, rng)
            with torch.no_grad():
                said = network(pairs) > 0
            shares += [said[labels == 1].float().mean(), (~said[labels == 0]).float().mean()]
        return float(np.mean(shares))
