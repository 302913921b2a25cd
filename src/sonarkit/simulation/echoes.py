"""What each ping hears from a seabed: incidence, cast shadows and layover, without noise."""

import math
from dataclasses import dataclass

import numpy as np

from sonarkit.simulation.seabed import Seabed
from sonarkit.threads import kernel

# Relief before the first sample can still cast a shadow on it.
_LEAD_IN_M = 10.0


@dataclass(frozen=True, eq=False)
class Echoes:
    """float32 [ping, sample] arrays, near range first.

    Attributes:
        intensity: Echo for each metre of range, before spreading loss and beam pattern. A level
            bed gives its reflectivity times `flat_response`.
        from_objects: The part of `intensity` that objects returned.
        hidden: The share of the ground at that range that lies in any shadow.
        hidden_by_objects: The share that lies in an object's shadow.
    """

    intensity: np.ndarray
    from_objects: np.ndarray
    hidden: np.ndarray
    hidden_by_objects: np.ndarray


def ping_echoes(
    seabed: Seabed,
    x_m: np.ndarray,
    y_m: np.ndarray,
    z_m: np.ndarray | float,
    look_deg: np.ndarray | float,
    *,
    spacing_m: float,
    count: int,
    first_m: float = 0.0,
    ground_range: bool = False,
    lambert: float = 0.7,
) -> Echoes:
    """Sound one side of each ping. Sample `i` spans `first_m + spacing_m * (i, i + 1)`.

    Args:
        x_m, y_m, z_m: The sonar's positions in the seabed's frame; z is above zero height.
        look_deg: Directions of the beams, clockwise from up (from decreasing y).
        ground_range: Sample in the ground range of a level bed at zero height, not in slant range.
        lambert: 1 for Lambert's law; 0 for a bed so rough that every lit facet is equally bright.
    """
    poses = np.stack(np.broadcast_arrays(x_m, y_m, z_m, np.radians(look_deg)), 1).astype(float)
    layers = np.zeros((len(poses), count, 4), np.float32)
    _sound(
        seabed.height_m,
        seabed.reflectivity,
        seabed.on_object,
        float(seabed.pixel_m),
        poses,
        float(first_m),
        float(spacing_m),
        ground_range,
        float(lambert),
        layers,
    )
    return Echoes(*np.ascontiguousarray(layers.transpose(2, 0, 1)))


def flat_response(
    ground_m: np.ndarray, altitude_m: np.ndarray | float, lambert: float = 0.7
) -> np.ndarray:
    """Echo of a level bed of reflectivity 1 for each metre of ground range.

    For each metre of slant range, multiply by slant range over ground range.
    """
    grazing_sine = altitude_m / np.hypot(ground_m, altitude_m)
    return grazing_sine * (1 - lambert + lambert * grazing_sine)


@kernel(fastmath=True)
def _mirror(position: float, length: int) -> tuple[int, float, float]:
    """The cell, the fraction across it, and -1 where the seabed is reflected."""
    last = length - 1
    sign = 1.0
    if position < 0 or position > last:
        position %= 2 * last
        if position > last:
            position, sign = 2 * last - position, -1.0
    cell = min(int(position), last - 1)
    return cell, position - cell, sign


@kernel(fastmath=True)
def _sound(
    height: np.ndarray,
    reflectivity: np.ndarray,
    on_object: np.ndarray,
    pixel_m: float,
    poses: np.ndarray,
    first_m: float,
    spacing_m: float,
    ground_range: bool,
    lambert: float,
    layers: np.ndarray,
) -> None:
    count = layers.shape[1]
    step = 0.5 * pixel_m
    last_m = first_m + count * spacing_m
    for ping in range(len(poses)):
        x, y, z = poses[ping, 0], poses[ping, 1], poses[ping, 2]
        east, south = math.sin(poses[ping, 3]), -math.cos(poses[ping, 3])
        start = max(first_m - _LEAD_IN_M, 0.0) if ground_range else 0.0
        horizon, object_on_horizon = 0.0, False
        before, depth_before, bin_before, brightness_before = start, z, 0.0, 0.0
        for stride in range(int((last_m + 2 - start) / step)):
            ground = start + stride * step
            j, fx, sign_x = _mirror((x + ground * east) / pixel_m, height.shape[1])
            i, fy, sign_y = _mirror((y + ground * south) / pixel_m, height.shape[0])
            top = height[i, j + 1] - height[i, j]
            bottom = height[i + 1, j + 1] - height[i + 1, j]
            rise_y = height[i + 1, j] + fx * bottom - height[i, j] - fx * top
            depth = max(z - (height[i, j] + fx * top + fy * rise_y), 1e-3)
            above = reflectivity[i, j] + fx * (reflectivity[i, j + 1] - reflectivity[i, j])
            below = reflectivity[i + 1, j] + fx * (
                reflectivity[i + 1, j + 1] - reflectivity[i + 1, j]
            )
            brightness = above + fy * (below - above)
            slant = math.sqrt(ground * ground + depth * depth)
            distance = math.sqrt(max(slant * slant - z * z, 0.0)) if ground_range else slant
            bin_now = (distance - first_m) / spacing_m
            # The sine of the angle from the vertical: only ground beyond the horizon's is seen.
            sine = ground / slant
            if stride > 0:
                # An object's wall slopes across the cell around it, and belongs to it.
                is_object = (
                    on_object[i, j]
                    | on_object[i, j + 1]
                    | on_object[i + 1, j]
                    | on_object[i + 1, j + 1]
                )
                energy, dark = 0.0, 0.0
                if sine > horizon:
                    slope = (depth_before - depth) / (ground - before)
                    sideways = (
                        sign_y * rise_y * east - sign_x * (top + fy * (bottom - top)) * south
                    ) / pixel_m
                    facing = max(ground * slope + depth, 0.0) / slant
                    incidence = facing / math.sqrt(1 + slope * slope + sideways * sideways)
                    # A facet catches sound in proportion to the angle that it fills.
                    arc = (sine - horizon) * slant * slant / (0.5 * (depth + depth_before))
                    energy = 0.5 * (brightness + brightness_before) * arc / spacing_m
                    energy *= 1 - lambert + lambert * incidence
                    object_on_horizon = is_object
                else:
                    dark = 1.0
                low, high = min(bin_before, bin_now), max(bin_before, bin_now) + 1e-6
                if high > 0 and distance > 0:
                    for sample in range(max(int(low), 0), min(int(high) + 1, count)):
                        overlap = min(high, sample + 1) - max(low, sample)
                        echo = energy * overlap / (high - low)
                        layers[ping, sample, 0] += echo
                        layers[ping, sample, 1] += echo * is_object
                        layers[ping, sample, 2] += dark * overlap
                        layers[ping, sample, 3] += dark * overlap * object_on_horizon
            horizon = max(horizon, sine)
            before, depth_before, bin_before, brightness_before = ground, depth, bin_now, brightness
