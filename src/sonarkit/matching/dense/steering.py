"""The descriptor's layout, and how it changes when the image turns.

The network is trained so that turning an image turns each pair of channels by a whole multiple of
the angle. One pass of the network therefore serves every heading.

The first channels are the same from any look. The rest hold the shading of gentle relief, which
changes sign between opposite looks: one image seldom shows which side it was lit from.
"""

import numpy as np

STRIDE_PX = 4
# The centre of cell (0, 0), at every stride.
ORIGIN_PX = 1.5

CHANNELS = 32
SHADING_FROM = 20
# How two passes look at the ground, as the factor that brings their shading into agreement.
SAME_LOOK, OPPOSITE_LOOKS, OTHER_LOOKS = 1, -1, 0

# The first channel of each pair that turns, and how many times as fast as the image it does.
_TURNING = np.arange(8, 28, 2)
_HARMONICS = np.array([1, 1, 2, 2, 2, 4, 1, 1, 2, 3])


def steering_matrix(angle_rad: float, look: int = SAME_LOOK) -> np.ndarray:
    """`descriptor @ matrix` is the descriptor of the same ground in an image turned clockwise."""
    matrix = np.eye(CHANNELS, dtype=np.float32)
    real, imaginary = _TURNING, _TURNING + 1
    matrix[real, real] = matrix[imaginary, imaginary] = np.cos(_HARMONICS * angle_rad)
    matrix[real, imaginary] = np.sin(_HARMONICS * angle_rad)
    matrix[imaginary, real] = -matrix[real, imaginary]
    matrix[SHADING_FROM:] *= look
    return matrix


def first_channel(harmonic: int, *, shading: bool = False) -> int:
    """Where a pair of channels starts that turns `harmonic` times as fast as the image."""
    return int(_TURNING[(harmonic == _HARMONICS) & ((_TURNING >= SHADING_FROM) == shading)][0])


def similarity(angle_rad: float, scale: float = 1.0, shift: np.ndarray | None = None) -> np.ndarray:
    """The 3 x 3 map that turns clockwise and enlarges about the origin, then shifts."""
    cos, sin = scale * np.cos(angle_rad), scale * np.sin(angle_rad)
    x, y = (0, 0) if shift is None else shift
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])
