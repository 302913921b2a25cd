"""The corrections multiply and average amplitudes, whatever the log stored."""

from dataclasses import replace

import numpy as np

from sonarkit.model import Swath


def as_amplitude(swath: Swath) -> Swath:
    """Display levels are left alone, since the curve that made them is unknown."""
    if swath.scale == "intensity":
        return replace(swath, samples=np.sqrt(np.maximum(swath.samples, 0)), scale="amplitude")
    if swath.scale == "decibel":
        return replace(swath, samples=10 ** (swath.samples / 20), scale="amplitude")
    return swath
