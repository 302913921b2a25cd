"""What an export did to a picture: blank areas around it, and white for shadow."""

import cv2
import numpy as np

# Wider than a JPEG block, which compression alone can make flat.
BLANK_PX = 9

_BLOCK_PX = 12
_MAX_BLOCKS, _MIN_BLOCKS = 1000, 16


def find_blank(values: np.ndarray) -> np.ndarray:
    """Where the image is exactly constant over `BLANK_PX` squared, which speckle never is.

    That finds the surround of a fan-shaped frame or a strip, black or white, and padding.
    """
    if min(values.shape) < BLANK_PX:
        return np.zeros(values.shape, bool)
    # The mark at (row, column) stands for the 2 x 2 pixels that start there.
    flat = np.zeros(values.shape, bool)
    beside = values[:, 1:] == values[:, :-1]
    if not beside.any():
        return flat
    flat[:-1, :-1] = beside[:-1] & beside[1:] & (values[1:, 1:] == values[:-1, 1:])
    flat[:-1, -1], flat[-1] = flat[:-1, -2], flat[-2]
    flat[-1, -1] = flat[-2, -2]
    middle = (BLANK_PX // 2, BLANK_PX // 2)
    centres = cv2.erode(flat.view(np.uint8), np.ones((BLANK_PX - 1,) * 2, np.uint8), anchor=middle)
    return cv2.dilate(centres, np.ones((BLANK_PX,) * 2, np.uint8)).view(bool)


def is_inverted(values: np.ndarray) -> bool:
    """Whether shadows are white. Call it with blank areas already NaN.

    Speckle grows with the echo and has a tail towards strong echoes. In an inverted picture it
    therefore dies away towards white, and its tail points to black. Decibels have that tail too,
    but their speckle is the same at every level. When in doubt the answer is no.
    """
    blocks = _textured_blocks(values)
    if len(blocks) < _MIN_BLOCKS or blocks.min() < 0:
        return False
    levels = blocks.mean(axis=(1, 2))
    residuals = blocks - levels[:, None, None]
    variances = np.mean(residuals * residuals, axis=(1, 2))
    skewness = np.median(np.mean(residuals * residuals * residuals, axis=(1, 2)) / variances**1.5)
    # Two pixels apart, since neighbours share their speckle.
    noise = np.abs(blocks[:, 2:] - blocks[:, :-2]).mean(axis=(1, 2))
    noise += np.abs(blocks[:, :, 2:] - blocks[:, :, :-2]).mean(axis=(1, 2))
    if skewness > 0.07:
        return False
    (of_depth, shared), (_, of_noise) = np.cov(np.log(blocks.max() - levels), np.log(noise))
    if shared <= 0:
        return False
    slope, correlation = shared / of_depth, shared / np.sqrt(of_depth * of_noise)
    # A skewed sample's mean and spread go together by chance, so more skew needs more evidence.
    needed = 0.8 if slope < -skewness else 0.3
    return bool(slope > 0.4 and correlation > needed)


def _textured_blocks(values: np.ndarray) -> np.ndarray:
    """An even spread of the blocks that are complete and not constant."""
    rows, columns = (length // _BLOCK_PX for length in values.shape)
    grid = values[: rows * _BLOCK_PX, : columns * _BLOCK_PX]
    grid = grid.reshape(rows, _BLOCK_PX, columns, _BLOCK_PX).swapaxes(1, 2)
    places = np.argwhere(~np.isnan(grid[:, :, 0, 0]))
    chosen = np.random.default_rng(0).permutation(len(places))[:_MAX_BLOCKS]
    blocks = grid[places[chosen, 0], places[chosen, 1]].astype(np.float64)
    return blocks[np.ptp(blocks[:, 2:] - blocks[:, :-2], axis=(1, 2)) > 0]
