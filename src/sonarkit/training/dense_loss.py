"""What the dense matcher's descriptors are trained to do: place whole windows by correlation.

The matcher sums evidence over many cells, so the loss does too. A loss on single cells teaches the
network to smear each feature over the blank ground around it, which counts that feature many times.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from sonarkit.matching.dense._kernels import BLOCK_CELLS, block_correlations
from sonarkit.matching.dense.steering import CHANNELS, ORIGIN_PX, STRIDE_PX, steering_matrix
from sonarkit.matching.registration import rotation_deg_of
from sonarkit.threads import kernel
from sonarkit.training.dense_data import MAX_SHIFT_PX, CropPair


@dataclass(frozen=True)
class _Level:
    """`spread_px` is that of the right answer; `blank` is the energy below which cells are mute."""

    stride: int
    window_blocks: int
    spread_px: float
    blank: float
    sharpness: float
    weight: float


LEVELS = (
    _Level(STRIDE_PX, 4, 1.7, 0.04, 25.0, 1.0),
    _Level(2 * STRIDE_PX, 3, 4.0, 0.02, 22.0, 1.2),
    _Level(4 * STRIDE_PX, 2, 8.0, 0.008, 18.0, 0.4),
)
# As wide as the mean that the matcher takes off.
_MEAN_CELLS = 5.6
_DIFFERENCE_WEIGHT = 0.04


def pairs_loss(maps: torch.Tensor, valid: torch.Tensor, pairs: list[CropPair]) -> torch.Tensor:
    """`maps` [crop, y, x, channel] and `valid` [crop, 1, y, x] hold every A, and then every B."""
    # Keeps descriptors off the bound on their length, where they would stop learning.
    loss = -0.1 * torch.log(1.001 - maps.square().sum(-1)).mean()
    weight = valid[:, 0, 2::STRIDE_PX, 2::STRIDE_PX, None].float()
    signs = [abs(pair.look) for pair in pairs] + [pair.look for pair in pairs]
    lighting = torch.from_numpy(np.stack([steering_matrix(0, sign).diagonal() for sign in signs]))
    maps = maps * weight * lighting[:, None, None]
    for index, level in enumerate(LEVELS):
        if index:
            maps, weight = (_blurred(layer, 1.0, step=2) for layer in (maps, weight))
        share = weight / (_blurred(weight, _MEAN_CELLS) + 1e-6)
        a, b = torch.addcmul(maps, _blurred(maps, _MEAN_CELLS), -share).chunk(2)
        loss = loss + level.weight * _placing_loss(a, b, pairs, level)
    return loss


def _blurred(layers: torch.Tensor, sigma: float, step: int = 1) -> torch.Tensor:
    axis = torch.arange(layers.shape[1])
    blur = (-0.5 * ((axis[::step, None] - axis) / sigma) ** 2).clamp(min=-20).softmax(1)
    return blur @ (blur @ layers.flatten(2)).unflatten(2, (len(axis), -1))


def _placing_loss(
    a: torch.Tensor, b: torch.Tensor, pairs: list[CropPair], level: _Level
) -> torch.Tensor:
    """Cross-entropy of each window's shift, among all those that could have been drawn.

    Any narrower or wider choice would teach the network to match the crops' outlines.
    """
    radius = MAX_SHIFT_PX // level.stride
    skip = a.shape[1] % BLOCK_CELLS // 2
    a = a[:, skip : a.shape[1] - skip, skip : a.shape[1] - skip]
    b = _in_frame_of_a(b, pairs, level.stride, radius - skip)
    offsets = level.stride * torch.arange(-radius, radius + 1)
    offsets = torch.stack(torch.meshgrid(offsets, offsets, indexing="xy"), -1).flatten(0, 1).float()
    possible = offsets.norm(dim=1) <= MAX_SHIFT_PX + level.stride / 4
    shifts = np.stack([(np.linalg.inv(p.unshifted) @ p.matrix)[:2, 2] for p in pairs])
    misses = (offsets[possible] - torch.from_numpy(shifts).float()[:, None]).square().sum(-1)
    target = (misses / (-2 * level.spread_px**2)).clamp(min=-40).softmax(-1)[:, None]

    logits, differences = (x[..., possible] for x in _compare_windows(a, b, level))
    choices = logits
    if level.stride > STRIDE_PX:
        # The same kind of ground at a wrong heading, as the search will meet it.
        turned = b.flip(1, 2) * torch.tensor(steering_matrix(np.pi).diagonal())
        choices = torch.cat([logits, _compare_windows(a, turned, level)[0]], -1)
    # Whatever only one pass shows, such as speckle or a surface return, should be left out.
    logits = logits - _DIFFERENCE_WEIGHT / level.blank * differences
    return (choices.logsumexp(-1) - (logits * target).sum(-1)).mean()


def _in_frame_of_a(
    b: torch.Tensor, pairs: list[CropPair], stride: int, margin: int
) -> torch.Tensor:
    """B turned and scaled like A, with `margin` more cells all round. The shift is left in."""
    side = b.shape[1]
    axis = ORIGIN_PX + stride * torch.arange(-margin, side + margin)
    cells = torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1).flatten(0, 1)
    affine = torch.from_numpy(np.stack([p.unshifted[:2] for p in pairs])).float()
    places = (affine[..., :2] @ cells.T + affine[..., 2:] - ORIGIN_PX) / stride
    turns = [-np.radians(rotation_deg_of(p.unshifted)) for p in pairs]
    steered = b.flatten(1, 2) @ torch.from_numpy(np.stack([steering_matrix(t) for t in turns]))

    # Bilinear sampling as a weighted look-up, which is many times quicker than `grid_sample`.
    nearest = places.floor()[..., None] + torch.arange(2)
    shares = (1 - (places[..., None] - nearest).abs()) * ((nearest >= 0) & (nearest < side))
    x, y = nearest.clamp(0, side - 1).long().unbind(1)
    y = y + side * torch.arange(len(b))[:, None, None]
    sampled = functional.embedding_bag(
        (side * y[..., None] + x[..., None, :]).view(-1, 4),
        steered.flatten(0, 1),
        mode="sum",
        per_sample_weights=(shares[:, 1, :, :, None] * shares[:, 0, :, None]).view(-1, 4),
    )
    return sampled.view(len(b), len(axis), len(axis), CHANNELS)


def _compare_windows(
    a: torch.Tensor, b: torch.Tensor, level: _Level
) -> tuple[torch.Tensor, torch.Tensor]:
    """Logits of normalised correlation, and mean squared differences: [pair, window, offset]."""
    blocks = _BlockCorrelations.apply(a.contiguous(), b.contiguous())
    hop = level.window_blocks // 2
    window, step, offsets = BLOCK_CELLS * level.window_blocks, BLOCK_CELLS * hop, blocks.shape[-1]
    means = functional.avg_pool2d(blocks.flatten(3).permute(0, 3, 1, 2), level.window_blocks, hop)
    means = means.flatten(2).mT / BLOCK_CELLS**2

    energy_a = functional.avg_pool2d((a * a).sum(-1), window, step).flatten(1)[..., None]
    energy_b = functional.avg_pool2d((b * b).sum(-1), (window, 1), 1)
    energy_b = functional.avg_pool2d(energy_b, (1, window), 1)
    energy_b = energy_b.unfold(1, offsets, step).unfold(2, offsets, step).reshape(means.shape)
    correlations = means * torch.rsqrt((energy_a + level.blank) * (energy_b + level.blank))
    return level.sharpness * correlations, energy_a + energy_b - 2 * means


class _BlockCorrelations(torch.autograd.Function):
    """The matcher's own kernel, with its gradient."""

    @staticmethod
    def forward(context: Any, a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        context.pairs = list(zip(a.detach().numpy(), b.detach().numpy(), strict=True))
        radius = (b.shape[1] - a.shape[1]) // 2
        return torch.from_numpy(np.stack([block_correlations(*p, radius) for p in context.pairs]))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, ...]:
        pulls = map(_pull_back, *zip(*context.pairs, strict=True), gradient.contiguous().numpy())
        return tuple(torch.from_numpy(np.stack(side)) for side in zip(*pulls, strict=True))


@kernel(fastmath=True)
def _pull_back(a: np.ndarray, b: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    run = BLOCK_CELLS * CHANNELS
    to_a, to_b = np.zeros_like(a), np.zeros_like(b)
    rows_a, rows_b = a.reshape(len(a), -1), b.reshape(len(b), -1)
    rows_to_a, rows_to_b = to_a.reshape(len(a), -1), to_b.reshape(len(b), -1)
    for row in range(len(a)):
        for j, dy, dx in np.ndindex(gradient.shape[1:]):
            weight = gradient[row // BLOCK_CELLS, j, dy, dx]
            if weight != 0:
                start_a, start_b = np.uint64(j * run), np.uint64(j * run + dx * CHANNELS)
                for k in range(np.uint64(run)):
                    rows_to_a[row, start_a + k] += weight * rows_b[row + dy, start_b + k]
                for k in range(np.uint64(run)):
                    rows_to_b[row + dy, start_b + k] += weight * rows_a[row, start_a + k]
    return to_a, to_b
