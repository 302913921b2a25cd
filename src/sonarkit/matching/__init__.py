"""Register two sonar images of the same ground. docs/matching.md describes the methods."""

from sonarkit.matching.dispatch import METHODS, match
from sonarkit.matching.registration import LocalWarp, Registration, Search

__all__ = ["METHODS", "LocalWarp", "Registration", "Search", "match"]
