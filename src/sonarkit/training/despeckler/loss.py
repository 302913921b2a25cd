"""What the despeckler is trained to make small."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch

from sonarkit.despeckling.learned import local_levels, network_input
from sonarkit.training.despeckler.examples import Example

# Without a floor under the logarithm, blank beds and clean images would take all the attention.
_ERROR_FLOOR = 0.04
_INVENTION_WEIGHT = 300.0


def examples_loss(model: torch.nn.Module, examples: Sequence[Example]) -> torch.Tensor:
    """The mean log of each example's squared error, as in PSNR, and a fine for invented objects."""
    layers = torch.from_numpy(np.stack([_layers(example) for example in examples]))
    channels, expected, weight = layers.split([2, 1, 1], dim=1)
    error = (model(channels) - expected) * weight
    loss = torch.log(error.square().mean(dim=(1, 2, 3)) + _ERROR_FLOOR).mean()
    blank = [index for index, example in enumerate(examples) if example.blank]
    if blank:
        invented = (error[blank].abs() - 0.6).relu().mean(dim=(1, 2, 3))
        loss = loss + torch.log1p(_INVENTION_WEIGHT * invented).sum() / len(examples)
    return loss


def _layers(example: Example) -> np.ndarray:
    levels = local_levels(example.noisy)
    channels = network_input(levels.relative(example.noisy), levels)
    expected = levels.relative(example.expected)
    # Dark ground counts for more, and glints for less. A weight made from the noisy values alone
    # adds no bias.
    brightness = cv2.blur(np.abs(channels[0]), (9, 9))
    tolerance = np.clip(brightness + 0.04, None, 1) * np.maximum(brightness / 3, 1)
    weight = (channels[0] > -1) / ((levels.spread + 0.02) * np.sqrt(tolerance))
    return np.stack([*channels, np.fmax(expected, -1), weight])
