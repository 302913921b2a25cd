"""Adapt the despeckler to one sonar's own noisy images, with no clean reference."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sonarkit.despeckling import despeckle, held_out_error
from sonarkit.despeckling.appearance import find_blank, is_inverted
from sonarkit.despeckling.files import open_input
from sonarkit.despeckling.learned import KIND
from sonarkit.despeckling.windows import CROP_PX, sample_image
from sonarkit.errors import InputError, OptionError
from sonarkit.io.output import PathLike, refuse_overwrite, replacing
from sonarkit.model import Image, Swath, values_of
from sonarkit.nets import WEIGHTS
from sonarkit.progress import counted
from sonarkit.tiling import cut_tiles
from sonarkit.training.despeckler.examples import Example, Pools, random_example
from sonarkit.training.despeckler.network import restore_network, save_network
from sonarkit.training.despeckler.recipe import fit_examples
from sonarkit.training.despeckler.speckles import Speckle

STEPS = 600

_FIELD_PX = 128
_MIN_CROPS, _MAX_CROPS = 3, 150
_OWN_SHARE = 0.6


@dataclass(frozen=True)
class Adaptation:
    """`held_out_error` on crops that training did not see, with each network."""

    shipped: float
    adapted: float

    @property
    def helped(self) -> bool:
        return self.adapted < self.shipped


def adapt(
    inputs: Sequence[PathLike | Image], output: PathLike, *, seed: int = 0, steps: int = STEPS
) -> Adaptation:
    """Teach the shipped network the speckle in `inputs`, and write ONNX weights to `output`.

    The speckle is lifted off the calmest ground and laid over simulated scenes, whose truth is
    known. A third of the ground is kept back. Unless the adapted network predicts held-out pings
    better there, `output` gets the shipped weights. Use it with `despeckle(weights=output)`.

    Args:
        inputs: Images or logs of one sonar, as files of any size or in memory. Rows are pings.
    """
    if steps < 1:
        raise OptionError(f"steps must be at least 1, not {steps}")
    refuse_overwrite([output], [path for path in inputs if isinstance(path, str | os.PathLike)])
    rng = np.random.default_rng([seed, 0, 2])
    crops = _choose_crops(inputs, rng)
    kept_back, training = crops[: len(crops) // 3], crops[len(crops) // 3 :]
    general = Pools.simulate(min(400, steps // 4 + 1), rng)
    own = replace(general, speckles=[_lift_speckle(crop) for crop in training])

    def draw(shape: tuple[int, int], rng: np.random.Generator) -> Example:
        # The general examples keep the network from forgetting other speckle and clean images.
        if rng.random() < _OWN_SHARE:
            return random_example(own, shape, rng, as_it_is=True)
        return random_example(general, shape, rng)

    def score(weights: Path) -> float:
        function = partial(despeckle, weights=weights, inverted=False)
        return float(np.mean([held_out_error(function, crop) for crop in kept_back]))

    shipped = WEIGHTS / f"{KIND}.onnx"
    model = restore_network(shipped)
    with replacing(output) as temporary:
        fit_examples(model, draw, seed=seed, steps=steps, learning_rate=2e-4)
        save_network(model, temporary)
        result = Adaptation(score(shipped), score(temporary))
        if not result.helped:
            shutil.copyfile(shipped, temporary)
    return result


def _choose_crops(inputs: Sequence[PathLike | Image], rng: np.random.Generator) -> list[np.ndarray]:
    """A random choice, in random order, of the crops that hold a whole field of speckle."""
    lots: dict[float, np.ndarray] = {}
    for source in counted(inputs, "Reading", len(inputs)):
        values = _sample(source)
        for tile in cut_tiles(values.shape, CROP_PX):
            if _whole_fields(values[tile.core]):
                lots[rng.random()] = values[tile.core].copy()
                if len(lots) > _MAX_CROPS:
                    del lots[max(lots)]
    if len(lots) < _MIN_CROPS:
        raise InputError(
            f"adapting needs {_MIN_CROPS} separate squares of {_FIELD_PX} px of unbroken speckle, "
            f"and the inputs have {len(lots)}; give more or larger images"
        )
    return [lots[lot] for lot in sorted(lots)]


def _sample(source: PathLike | Image) -> np.ndarray:
    """A bounded part of `source`, with dark shadows and with blank areas as no data."""
    if isinstance(source, str | os.PathLike):
        with open_input(Path(source)) as image:
            values, is_log = sample_image(image.read, image.shape), image.is_log
    else:
        values, is_log = values_of(source), isinstance(source, Swath)
        values = sample_image(values.__getitem__, values.shape)
    values = np.where(find_blank(values), np.float32(np.nan), values)
    return np.nanmax(values) - values if not is_log and is_inverted(values) else values


def _whole_fields(crop: np.ndarray) -> list[tuple[slice, slice]]:
    tops, lefts = (range(0, length - _FIELD_PX + 1, 16) for length in crop.shape)
    fields = [np.s_[y : y + _FIELD_PX, x : x + _FIELD_PX] for y in tops for x in lefts]
    return [field for field in fields if not np.isnan(crop[field]).any()]


def _lift_speckle(crop: np.ndarray) -> Speckle:
    """The ratio of the crop's calmest field to its strongly despeckled form."""
    noisy = crop - min(np.nanmin(crop), 0)
    smooth = despeckle(noisy, strength=2, inverted=False) + 1e-3 * np.nanmean(noisy)
    field = min(_whole_fields(crop), key=lambda field: np.log(smooth[field]).std())
    return Speckle.of(noisy[field] / smooth[field])
