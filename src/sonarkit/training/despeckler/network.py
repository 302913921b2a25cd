"""The despeckler's network: a three-level U-Net that sets a gain on each pixel."""

import copy

import onnx
import torch
from torch import nn
from torch.nn import functional

from sonarkit.despeckling.learned import KIND
from sonarkit.io.output import PathLike, replacing
from sonarkit.training.loop import export, load_weights, mixed_precision


class Despeckler(nn.Module):
    """Maps `learned.network_input`, with sides that are multiples of 8, to the relative estimate.

    Widths are multiples of 16 and the operations are plain ones, which ONNX Runtime fuses and
    runs in its blocked layout. A pixel depends on those within 48 px.
    """

    differences: torch.Tensor
    sums: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Conv2d(4, 32, 4, 2, 1)
        self.filters = nn.Conv2d(32, 32, 3, padding=1)
        self.quarter = nn.Sequential(nn.Conv2d(32, 48, 2, 2), nn.ReLU(), _Gated(48), _Gated(48))
        self.eighth = nn.Sequential(nn.Conv2d(48, 64, 2, 2), nn.ReLU(), _Gated(64), _Gated(64))
        self.context = nn.Sequential(
            nn.Conv2d(64, 64, 1), nn.ReLU(), nn.AvgPool2d(3, 1, 1), nn.Conv2d(64, 64, 1)
        )
        self.to_quarter = _Merge(64, 48)
        self.to_half = _Merge(48, 32)
        self.head = nn.Conv2d(32, 12, 1)
        self.pulls = nn.Conv2d(32, 16, 1)
        self.register_buffer("differences", _neighbour_differences())
        self.register_buffer("sums", torch.eye(4).repeat_interleave(4, 1)[..., None, None])

    def forward(self, channels: torch.Tensor) -> torch.Tensor:
        relative, spread = channels.split(1, dim=1)
        known = (relative > -0.5).float()
        # Logarithms show shadows as clearly as highlights; the second reaches far darker ones.
        # No data is 0 in every feature, as is the convolutions' padding.
        linear = ((relative - 1) / spread).clamp(-10, 10)
        logarithmic = (torch.log(0.9 * relative.relu() + 0.1) / spread).clamp(-16, 16)
        deep = torch.log(relative.relu() + 0.002)
        contrast = 2 - 0.4 / (spread + 0.25)
        features = torch.cat([0.6 * linear, 0.6 * logarithmic, 0.5 * deep, contrast], 1) * known
        if self.training:
            with mixed_precision():
                hidden = self._body(features.contiguous(memory_format=torch.channels_last))
        else:
            hidden = self._body(features)
        hidden = hidden.float()
        level, gain, noise = functional.pixel_shuffle(self.head(hidden), 2).split(1, dim=1)
        smooth = torch.exp((level * spread).clamp(max=9))
        # Drawing a pixel towards its neighbours smooths along a thin line, however bright it is.
        pulled = functional.conv2d(relative, self.differences, None, 2, 2) * self.pulls(hidden)
        pulled = functional.pixel_shuffle(functional.conv2d(pulled, self.sums), 2)
        corrected = relative * (1 + noise * spread) + pulled
        # As in Lee's filter: a gain of 1 passes a clean image or a target, however bright.
        return smooth + torch.sigmoid(gain) * known * (corrected - smooth)

    def _body(self, features: torch.Tensor) -> torch.Tensor:
        half = self.stem(features).relu()
        half = (half + self.filters(half)).relu()
        quarter = self.quarter(half)
        eighth = self.eighth(quarter)
        eighth = eighth * self.context(eighth).sigmoid()
        return self.to_half(half, self.to_quarter(quarter, eighth))


def restore_network(path: PathLike) -> Despeckler:
    """The network in a file from `save_network`, ready for more training."""
    model = Despeckler()
    load_weights(model, path)
    return model


def save_network(model: Despeckler, path: PathLike) -> None:
    """Write ONNX in which every layer's size has a name.

    ONNX Runtime otherwise cannot tell that two layers of one level are equal in size, and leaves
    its blocked layout to join them, which costs a tenth of the time.
    """
    side, axes = 64, {2: "rows", 3: "columns"}
    with replacing(path) as temporary:
        export(model, torch.ones(1, 2, side, side), temporary, kind=KIND, free_axes=axes)
        network = onnx.load(temporary, "protobuf")
        fixed = copy.deepcopy(network)
        for axis in axes:
            fixed.graph.input[0].type.tensor_type.shape.dim[axis].dim_value = side
        for layer in onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph.value_info:
            sizes = layer.type.tensor_type.shape.dim
            if len(sizes) == 4:
                for axis, name in axes.items():
                    stride = side // sizes[axis].dim_value
                    sizes[axis].dim_param = name if stride == 1 else f"{name}/{stride}"
                network.graph.value_info.append(layer)
        temporary.write_bytes(network.SerializeToString())


def _neighbour_differences() -> torch.Tensor:
    """For each pixel of a 2 x 2 cell, its neighbours along four lines, less the pixel itself."""
    lines = torch.zeros(4, 5, 5)
    for line, (down, across) in zip(lines, ((1, 0), (0, 1), (1, 1), (1, -1)), strict=True):
        for step, share in zip(range(-2, 3), (0.125, 0.375, -1, 0.375, 0.125), strict=True):
            line[2 + step * down, 2 + step * across] = share
    cells = [functional.pad(lines, (x, 1 - x, y, 1 - y)) for y in (0, 1) for x in (0, 1)]
    return torch.cat(cells)[:, None]


class _Gated(nn.Module):
    """A residual filter bank whose responses set their own gains, like a Wiener filter's."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.filters = nn.Conv2d(width, width, 3, padding=1)
        self.gains = nn.Conv2d(width, width, 1)

    def forward(self, hidden: torch.Tensor) -> torch.Tensor:
        responses = self.filters(hidden)
        return hidden + responses * self.gains(responses.relu()).sigmoid()


class _Merge(nn.Module):
    """The coarse level adds to the fine one, and decides how much of each fine channel to keep."""

    def __init__(self, coarse_width: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(coarse_width, width, 1)
        self.gains = nn.Conv2d(coarse_width, width, 1)
        self.refine = _Gated(width)

    def forward(self, fine: torch.Tensor, coarse: torch.Tensor) -> torch.Tensor:
        gains, offsets = (
            functional.interpolate(layer, scale_factor=2.0)
            for layer in (self.gains(coarse).sigmoid(), self.narrow(coarse))
        )
        return self.refine(fine * gains + offsets)
