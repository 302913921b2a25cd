"""The dense matcher's descriptor network."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import parametrize

from sonarkit.matching.dense.steering import CHANNELS, steering_matrix


class _QuarterTurnSymmetry(nn.Module):
    """Ties a kernel's weights so that turning the input by 90 degrees turns the output.

    That makes every example count four times, and costs nothing once exported.
    """

    def __init__(self, turn_in: torch.Tensor | None, turn_out: torch.Tensor) -> None:
        super().__init__()
        self.turn_in, self.turn_out = turn_in, turn_out

    def forward(self, weights: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):
            total = turned = weights
            for _ in range(3):
                if self.turn_in is None:
                    turned = self.turn_out @ turned
                else:
                    turned = torch.rot90(turned, -1, (2, 3)).permute(2, 3, 0, 1)
                    turned = (self.turn_out @ turned @ self.turn_in.T).permute(2, 3, 0, 1)
                total = total + turned
            return total / 2


def _cycle(channels: int) -> torch.Tensor:
    """Hidden channels come in fours, which a quarter turn passes round."""
    if channels == 1:
        return torch.eye(1)
    return torch.kron(torch.eye(channels // 4), torch.eye(4).roll(1, 0))


def _convolution(
    inputs: int, outputs: int, size: int, *, stride: int = 1, gain: float = 1.0, head: bool = False
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, size, stride, (size - stride) // 2)
    nn.init.normal_(layer.weight, std=gain * (2 / (inputs * size * size)) ** 0.5)
    nn.init.zeros_(layer.bias)
    turn = torch.from_numpy(steering_matrix(np.pi / 2).round().T) if head else _cycle(outputs)
    parametrize.register_parametrization(
        layer, "weight", _QuarterTurnSymmetry(_cycle(inputs), turn)
    )
    parametrize.register_parametrization(layer, "bias", _QuarterTurnSymmetry(None, turn))
    return layer


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _convolution(channels, channels, 3)
        self.second = _convolution(channels, channels, 3, gain=0.2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(x + self.second(torch.relu(self.first(x))))


def _halve(inputs: int, outputs: int, size: int) -> nn.Sequential:
    return nn.Sequential(_convolution(inputs, outputs, size, stride=2), nn.ReLU())


def _double(x: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(x, scale_factor=2.0, mode="bilinear")


class Descriptors(nn.Module):
    """[batch, 1, rows, columns], sides a multiple of 16, to [batch, rows/4, columns/4, channels].

    A descriptor is shorter than 1, and its length says how distinctive the ground is.
    """

    def __init__(self) -> None:
        super().__init__()
        self.to_quarter = nn.Sequential(_halve(1, 32, 6), _halve(32, 32, 4), _Residual(32))
        self.to_eighth = nn.Sequential(_halve(32, 64, 4), _Residual(64))
        self.context = nn.Sequential(_halve(64, 64, 2), _Residual(64))
        self.eighth = _Residual(64)
        self.narrow = _convolution(64, 32, 1, gain=0.5)
        self.quarter = _Residual(32)
        self.coarse_head = _convolution(64, CHANNELS, 1, gain=0.2, head=True)
        self.fine_head = _convolution(32, CHANNELS, 3, gain=0.2, head=True)

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        quarter = self.to_quarter(image)
        eighth = self.to_eighth(quarter)
        eighth = self.eighth(eighth + _double(self.context(eighth)))
        quarter = self.quarter(quarter + _double(self.narrow(eighth)))
        raw = (self.fine_head(quarter) + _double(self.coarse_head(eighth))).float()
        # Small, so that one step of training cannot undo the silence on blank ground.
        raw = 0.1 * raw.permute(0, 2, 3, 1)
        return raw * torch.rsqrt(1 + (raw * raw).sum(-1, keepdim=True))

    def untied(self) -> "Descriptors":
        """A copy with plain convolutions, for export."""
        plain = Descriptors()
        plain.load_state_dict(self.state_dict())
        for layer in [module for module in plain.modules() if isinstance(module, nn.Conv2d)]:
            for name in ("weight", "bias"):
                parametrize.remove_parametrizations(layer, name)
        return plain
