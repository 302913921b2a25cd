"""Choose a method, fit it to an image, and shield it from blank areas and inverted greys."""

import inspect
from collections.abc import Callable
from importlib import import_module
from typing import Any, Protocol

import numpy as np

from sonarkit.despeckling.appearance import BLANK_PX, find_blank, is_inverted
from sonarkit.despeckling.windows import sample_image
from sonarkit.errors import OptionError
from sonarkit.model import Image, ImageKind, Swath, values_of, with_values

# Each loads on first use, so that the default pays nothing for Numba.
_HOMES = {
    "learned": ("learned", "Learned"),
    "abu-diamant": ("abu_diamant", "AbuDiamant"),
    "nlmsf": ("nonlocal_means", "Nlmsf"),
    "cof": ("cooccurrence", "Cof"),
}
METHODS = tuple(_HOMES)


class LocalFilter(Protocol):
    """A method, made from a sample of the image and keyword options.

    A window gives what the whole image would, `margin_px` inside its edges, if its corner is at a
    multiple of `align_px`.
    """

    margin_px: int
    align_px: int

    def __call__(self, values: np.ndarray) -> np.ndarray: ...


class Despeckler:
    """A method fitted to one image, which then treats every window of that image alike."""

    def __init__(
        self, sample: np.ndarray, method: str, *, inverted: bool | None = None, **options: Any
    ) -> None:
        make_filter = _find_method(method, options)
        sample = _without(sample, find_blank(sample))
        self._white = None
        if is_inverted(sample) if inverted is None else inverted:
            self._white = np.nan_to_num(np.fmax.reduce(sample, None))
        self._filter = make_filter(self._flip(sample), **options)
        self.margin_px, self.align_px = self._filter.margin_px + BLANK_PX, self._filter.align_px

    def __call__(self, values: np.ndarray) -> np.ndarray:
        blank = find_blank(values)
        filtered = self._flip(self._filter(self._flip(_without(values, blank))))
        np.copyto(filtered, values, where=blank)
        return filtered

    def decide(self, values: np.ndarray) -> np.ndarray:
        """The decision map. Only Abu and Diamant's method has one."""
        from sonarkit.despeckling.abu_diamant import AbuDiamant

        assert isinstance(self._filter, AbuDiamant)
        return self._filter.decide(self._flip(_without(values, find_blank(values))))

    def _flip(self, values: np.ndarray) -> np.ndarray:
        return values if self._white is None else self._white - values


def despeckle(image: ImageKind, *, method: str = "learned", **options: Any) -> ImageKind:
    """Remove the speckle from an array, a `Raster` or a `Swath`, and give back the same kind.

    Values come back as float32 in the input's units. No data stays no data, and blank areas such
    as the surround of a fan-shaped frame stay as they are; neither affects its neighbours.

    Args:
        method: "learned" needs no tuning. "abu-diamant" is the paper's method, and "nlmsf" and
            "cof" are the filters that the paper compares it with.

    Options of every method:
        strength: From 0, which changes nothing, to 4. Above 1, faint texture goes too.
        inverted: Whether shadows are white. By default that is told from the speckle.

    Options of some methods:
        weights: learned. A file made by `sonarkit train`, in place of the shipped network.
        block_px: abu-diamant. The side of the blocks that estimate the noise and choose a model
            (15). Keep it below the width of the shadows.
        patch_radius_px: abu-diamant, nlmsf. The paper's alpha (1). Larger patches are compared
            more surely, and blur small objects more.
        search_radius_px: abu-diamant, nlmsf, cof. The paper's M (3; 7 for cof). Raising it
            smooths more, at a cost that grows with its square.
        gamma: abu-diamant, nlmsf. Noise grows as the level to this power, from 0 to 1 (0.5).
        mu_1: abu-diamant, nlmsf. Patches whose means have a ratio below this are not averaged
            (0.6). Raising it keeps edges sharper and leaves more speckle.
        levels: cof. How many grey levels are told apart (32).

    Example:
        >>> clean = sonarkit.despeckle(sonarkit.read("wreck.png"), method="abu-diamant")
    """
    values = values_of(image)
    return with_values(image, _fit(image, values, method, options)(values))


def decision_map(image: Image, **options: Any) -> np.ndarray:
    """Which noise model `despeckle(image, method="abu-diamant", **options)` chooses where.

    Returns:
        uint8 like the image: 0 for the shadow's Gaussian, 1 for the exponential of background and
        highlight, and 255 for no data and blank areas.
    """
    values = values_of(image)
    return _fit(image, values, "abu-diamant", options).decide(values)


def check_options(method: str, **options: Any) -> None:
    """Raise whatever `despeckle` would raise about these options, without reading an image."""
    nothing = np.full((1, 1), np.nan, np.float32)
    Despeckler(nothing, method, **options)(nothing)


def _fit(image: Image, values: np.ndarray, method: str, options: dict[str, Any]) -> Despeckler:
    if isinstance(image, Swath):
        options = {"inverted": False, **options}
    return Despeckler(sample_image(values.__getitem__, values.shape), method, **options)


def _find_method(method: str, options: dict[str, Any]) -> Callable[..., LocalFilter]:
    if method not in METHODS:
        raise OptionError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")
    module, name = _HOMES[method]
    make_filter = getattr(import_module(f"sonarkit.despeckling.{module}"), name)
    known = [*list(inspect.signature(make_filter).parameters)[1:], "inverted"]
    if unknown := [option for option in options if option not in known]:
        raise OptionError(f"{method} has no option {unknown[0]}; it takes {', '.join(known)}")
    return make_filter


def _without(values: np.ndarray, blank: np.ndarray) -> np.ndarray:
    return np.where(blank, np.float32(np.nan), values) if blank.any() else values
