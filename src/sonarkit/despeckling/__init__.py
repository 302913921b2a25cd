"""Remove speckle. docs/despeckling.md describes the methods and their options."""

from sonarkit.despeckling.methods import METHODS, decision_map, despeckle
from sonarkit.despeckling.quality import held_out_error, q_index

__all__ = ["METHODS", "decision_map", "despeckle", "held_out_error", "q_index"]
