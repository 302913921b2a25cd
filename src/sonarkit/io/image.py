"""Images in and out: PNG, JPEG, BMP, TIFF, GeoTIFF and NPY. docs/images.md has the rules."""

from sonarkit.io.image_encoding import SUFFIXES
from sonarkit.io.image_reading import ImageSource, image_format, is_image, open_image, read_image
from sonarkit.io.image_writing import write_image, write_windows

__all__ = [
    "SUFFIXES",
    "ImageSource",
    "image_format",
    "is_image",
    "open_image",
    "read_image",
    "write_image",
    "write_windows",
]
