"""Zhou et al.'s own training: fit the 2-channel network on images that are already aligned."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sonarkit.errors import InputError, OptionError
from sonarkit.io.output import PathLike
from sonarkit.matching.borders import without_border
from sonarkit.matching.contrast import standardise
from sonarkit.matching.keypoints import inner_mask
from sonarkit.model import Image, name_of, values_of
from sonarkit.nets import WEIGHTS
from sonarkit.training.loop import fit
from sonarkit.training.patch_network import Example, Samples, new_network, save_network

_SLICE_STEP_PX = 4
_JITTER_PX = 3
_SPLIT = (0.7, 0.85)
_MIN_SLICES = 50
_MAX_SLICES = 200_000


@dataclass(frozen=True)
class PairFit:
    """Shares of patch pairs classed rightly, over all three sizes; 0.5 is chance.

    `test_before` is what the starting network scored on the test slices.
    """

    training: float
    validation: float
    test: float
    test_before: float


def fit_pairs(
    pairs: Sequence[tuple[Image, Image]],
    output: PathLike,
    *,
    seed: int = 0,
    steps: int = 1000,
    from_scratch: bool = False,
    nodata: float | None = None,
) -> PairFit:
    """Fit the network on pairs of passes, each on one grid, and write it to `output` as ONNX.

    Slices of the same place are matches, and shuffled slices are mismatches. Each overlap is cut
    into three bands that share no pixel: 70% for training, and 15% each for validation and test.
    The network with the best validation score is kept. Use it with `match(weights=output)`.

    Args:
        from_scratch: Start from random weights, as the paper does, and not from the shipped ones.
    """
    if not pairs or steps < 1:
        raise OptionError("fitting needs at least one pair of images and one step")
    rng = np.random.default_rng(seed)
    bands = [_slice_bands(a, b, nodata, rng) for a, b in pairs]
    training, validation, test = (Samples(examples) for examples in zip(*bands, strict=True))
    network = new_network(seed, None if from_scratch else WEIGHTS / "patches.onnx")
    test_before = test.accuracy(network)
    tried = [(validation.accuracy(network), copy.deepcopy(network))]
    fit(
        network,
        lambda rng: training.loss(network, rng),
        steps=steps,
        seed=seed,
        learning_rate=3e-3 if from_scratch else 5e-4,
        on_checkpoint=lambda *_: tried.append(
            (validation.accuracy(network), copy.deepcopy(network))
        ),
    )
    validation_accuracy, best = max(tried, key=lambda entry: entry[0])
    save_network(best, output)
    return PairFit(training.accuracy(best), validation_accuracy, test.accuracy(best), test_before)


def _slice_bands(
    a: Image, b: Image, nodata: float | None, rng: np.random.Generator
) -> list[Example]:
    images = [without_border(values_of(image, nodata)) for image in (a, b)]
    if images[0].shape != images[1].shape:
        raise InputError(
            f"{name_of(a)} and {name_of(b)} differ in size, so they are not aligned; "
            "use A with the aligned B that sonarkit match writes"
        )
    if images[0].shape[1] > images[0].shape[0]:
        images = [np.ascontiguousarray(image.T) for image in images]
    overlap = np.isfinite(images[0]) & np.isfinite(images[1])
    rows_so_far = np.cumsum(overlap.sum(axis=1))
    cuts = np.searchsorted(rows_so_far, np.multiply(_SPLIT, rows_so_far[-1]))
    layers = (np.split(layer, cuts) for layer in (*map(standardise, images), overlap))
    examples = []
    for band_a, band_b, shared in zip(*layers, strict=True):
        grid = inner_mask(shared)[::_SLICE_STEP_PX, ::_SLICE_STEP_PX] if shared.size else shared
        centres = _SLICE_STEP_PX * rng.permutation(np.argwhere(grid))[:_MAX_SLICES, ::-1]
        if len(centres) < _MIN_SLICES:
            raise InputError(
                f"{name_of(a)} and {name_of(b)} share too little ground to fit on; "
                "use an overlap of at least 150 x 150 pixels"
            )
        # Keypoints will not fall on quite the same spot in both images.
        jittered = centres + rng.integers(-_JITTER_PX, _JITTER_PX + 1, centres.shape)
        examples.append(Example(band_a, band_b, np.stack([centres, jittered], axis=1), centres))
    return examples
