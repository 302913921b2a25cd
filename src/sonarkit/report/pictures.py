"""Pictures for people to look at. For values that a program will read, use `sonarkit.write`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from sonarkit.errors import OptionError
from sonarkit.io.output import PathLike, replacing

_SAMPLED_PIXELS = 1_000_000
_GAP_PX, _TITLE_PX = 8, 24
_PAPER, _INK = (255, 255, 255), (0, 0, 0)


def display_range(values: np.ndarray) -> tuple[float, float]:
    """The values to show as black and white, which a few extreme pixels do not sway."""
    step = max(1, int(np.sqrt(values.size / _SAMPLED_PIXELS)))
    sample = values[::step, ::step]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if sample.size == 0:
        return 0.0, 1.0
    low, high = np.percentile(sample, [0.5, 99.5])
    if low == high:
        low, high = sample.min(), sample.max()
    if low == high:
        low, high = min(low, 0.0), high + (abs(high) or 1.0)
    return float(low), float(high)


def to_display(values: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
    """Stretch linearly between `limits` to uint8. No data is black."""
    low, high = limits or display_range(values)
    levels = np.subtract(values, low, dtype=np.float32)
    levels *= 255 / (high - low)
    return np.rint(np.nan_to_num(levels.clip(0, 255), copy=False)).astype(np.uint8)


def side_by_side(panels: Sequence[np.ndarray], titles: Sequence[str] | None = None) -> np.ndarray:
    """One RGB picture of uint8 grey or RGB `panels`, left to right, each under its title."""
    font = ImageFont.load_default(_TITLE_PX * 2 // 3)
    top = _TITLE_PX if titles else 0
    titles = titles or [""] * len(panels)
    widths = [
        max(panel.shape[1], int(font.getlength(title))) + _GAP_PX
        for panel, title in zip(panels, titles, strict=True)
    ]
    height = top + max(len(panel) for panel in panels)
    sheet = Image.new("RGB", (sum(widths) - _GAP_PX, height), _PAPER)
    left = 0
    for panel, title, width in zip(panels, titles, widths, strict=True):
        sheet.paste(Image.fromarray(panel), (left, top))
        ImageDraw.Draw(sheet).text((left, 2), title, _INK, font)
        left += width
    return np.array(sheet)


def before_and_after(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Both images under one stretch, so that any change of level shows."""
    limits = display_range(before)
    panels = [to_display(before, limits), to_display(after, limits)]
    return side_by_side(panels, ["Before", "After"])


def check_picture_path(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise OptionError(f"{path} has no picture suffix; end it in .png or .jpg")


def save_picture(picture: np.ndarray, path: PathLike) -> None:
    """Write uint8 grey or RGB as PNG or JPEG, or RGBA as PNG."""
    check_picture_path(path)
    with replacing(path) as temporary:
        Image.fromarray(picture).save(temporary, quality=92, compress_level=3)
