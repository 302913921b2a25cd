"""What the segmenter network is shown, and how it is run over an image of any size."""

from pathlib import Path

import numpy as np

from sonarkit.nets import load_network
from sonarkit.segmentation.level import seabed_level
from sonarkit.threads import parallel_map
from sonarkit.tiling import Tile, cut_tiles

STRIDE_PX = 32
MARGIN_PX = 64
_TILE_PX = 1024


def relative_to_seabed(raw: np.ndarray, despeckled: np.ndarray) -> np.ndarray:
    """Both images, [2, row, column], in a unit where plain seabed is 1."""
    pair = np.stack([raw, despeckled])
    sample = raw[:: max(len(raw) // 256, 1)]
    if (sample < 0).any():
        # Decibels, or an offset: zero means nothing, so measure from the darkest.
        pair -= min(np.nanpercentile(sample, 0.1), 0)
    np.maximum(pair, 0, out=pair)
    if not (pair[0] > 0).any():
        # Nothing is lit, so nothing is in shadow.
        pair += 1
    pair /= seabed_level(pair[0])
    return pair


def network_input(relative: np.ndarray) -> np.ndarray:
    """Compress `relative_to_seabed`, so that plain seabed and no data are both 0."""
    features = np.minimum(relative, np.float32(16))
    # A logarithm would let the speckle's near-zeros drown everything else in the raw image.
    features[0] = 2 * np.sqrt(features[0]) - 2
    features[1] = 1.5 * np.log(0.95 * features[1] + 0.05)
    features[np.isnan(features)] = 0
    return features


def log_odds(relative: np.ndarray, weights: str | Path | None = None) -> np.ndarray:
    """The log odds, [2, row, column], of shadow and of highlight against background."""
    network = load_network("segmenter", weights)
    odds = np.empty_like(relative)

    def run(tile: Tile) -> None:
        features = network_input(relative[:, *tile.padded])
        padding = [(0, 0), *((0, -side % STRIDE_PX) for side in features.shape[1:])]
        odds[:, *tile.core] = network(np.pad(features, padding)[None])[0][:, *tile.core_in_padded]

    parallel_map(run, cut_tiles(relative.shape[1:], _TILE_PX, MARGIN_PX), "Segmenting")
    return odds
