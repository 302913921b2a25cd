"""Seeded sonar images with known truth, for training and for tests."""

from sonarkit.simulation.noise import speckle
from sonarkit.simulation.objects import OBJECT_KINDS, Target
from sonarkit.simulation.pairs import Pair, make_pair, pair_seabed_shape
from sonarkit.simulation.scene import Scene, cylinder_scene, render
from sonarkit.simulation.seabed import SEABED_KINDS, Seabed, make_seabed
from sonarkit.simulation.sonar import Sonar, random_sonar

__all__ = [
    "OBJECT_KINDS",
    "SEABED_KINDS",
    "Pair",
    "Scene",
    "Seabed",
    "Sonar",
    "Target",
    "cylinder_scene",
    "make_pair",
    "make_seabed",
    "pair_seabed_shape",
    "random_sonar",
    "render",
    "speckle",
]
