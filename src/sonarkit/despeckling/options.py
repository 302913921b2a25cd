"""Checks of the filters' options."""

from numbers import Integral, Real

from sonarkit.errors import OptionError

MAX_STRENGTH = 4.0


def check_number(name: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    if not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
        kind = "a whole number" if whole else "a number"
        raise OptionError(f"{name} must be {kind} from {low:g} to {high:g}, not {value!r}")
