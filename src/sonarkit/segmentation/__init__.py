"""Shadow, background and highlight. docs/segmentation.md describes the method."""

from sonarkit.segmentation.images import segment, segment_image
from sonarkit.segmentation.labels import Segmentation, segment_despeckled

__all__ = ["Segmentation", "segment", "segment_despeckled", "segment_image"]
