"""Clean, aligned, measured seabed maps from raw side-scan sonar."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# As it loads, ONNX Runtime would store an identifier in the user's home and start reporting to its
# maker. Its own switch comes too late to prevent that.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from sonarkit.despeckling import despeckle as despeckle
    from sonarkit.despeckling import q_index as q_index
    from sonarkit.errors import InputError as InputError
    from sonarkit.errors import OptionError as OptionError
    from sonarkit.errors import SonarkitError as SonarkitError
    from sonarkit.errors import SonarkitWarning as SonarkitWarning
    from sonarkit.io import read as read
    from sonarkit.io import write as write
    from sonarkit.matching import Registration as Registration
    from sonarkit.matching import match as match
    from sonarkit.model import Raster as Raster
    from sonarkit.model import Swath as Swath
    from sonarkit.model import Track as Track
    from sonarkit.pipeline import survey as survey
    from sonarkit.segmentation import segment as segment
    from sonarkit.threads import set_threads as set_threads

# Names load on first use, so that `import sonarkit` does not pay for NumPy, Numba or GDAL.
_HOMES = {
    "InputError": "errors",
    "OptionError": "errors",
    "Raster": "model",
    "Registration": "matching",
    "SonarkitError": "errors",
    "SonarkitWarning": "errors",
    "Swath": "model",
    "Track": "model",
    "despeckle": "despeckling",
    "match": "matching",
    "q_index": "despeckling",
    "read": "io",
    "segment": "segmentation",
    "set_threads": "threads",
    "survey": "pipeline",
    "write": "io",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sonarkit' has no attribute {name!r}")
    return getattr(import_module(f"sonarkit.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
