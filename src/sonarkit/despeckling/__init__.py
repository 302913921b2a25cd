"""Remove speckle. docs/despeckling.md describes the methods and their options."""

from sonarkit.despeckling.methods import METHODS, decision_map, despeckle
from sonarkit.despeckling.quality import q_index

__all__ = ["METHODS", "decision_map", "despeckle", "q_index"]
