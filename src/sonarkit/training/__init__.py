"""Seeded CPU recipes for the shipped weights. Needs the `train` extra."""

from importlib.util import find_spec

from sonarkit.errors import SonarkitError

if find_spec("torch") is None or find_spec("onnx") is None:
    raise SonarkitError('training needs torch and onnx; install them with pip install ".[train]"')
