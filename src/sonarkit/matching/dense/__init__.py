"""The default matcher. docs/dense-matcher.md explains it."""

from sonarkit.matching.dense.matcher import match_dense

__all__ = ["match_dense"]
