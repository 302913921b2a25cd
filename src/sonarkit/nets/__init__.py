"""The shipped networks, run by ONNX Runtime."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from sonarkit.errors import InputError

WEIGHTS = Path(__file__).parent / "weights"

_GPU_PROVIDERS = ("CUDAExecutionProvider", "ROCMExecutionProvider", "DmlExecutionProvider")


class Network:
    """A network with one float32 input and one output. Calls are safe from several threads."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # sonarkit.threads spreads tiles over the cores, which scales better than splitting a layer.
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        # A plan for each size of tile would double the memory.
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        available = onnxruntime.get_available_providers()
        providers = [name for name in _GPU_PROVIDERS if name in available]
        try:
            self._session = onnxruntime.InferenceSession(
                path.read_bytes(), options, providers=[*providers, "CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise InputError(
                f"{path} is not an ONNX network; use a file made by sonarkit train"
            ) from error
        self._input = self._session.get_inputs()[0].name
        self.kind = self._session.get_modelmeta().custom_metadata_map.get("sonarkit.kind")

    def __call__(self, batch: np.ndarray) -> np.ndarray:
        return self._session.run(None, {self._input: np.ascontiguousarray(batch, np.float32)})[0]


def load_network(kind: str, weights: str | Path | None = None) -> Network:
    """The shipped network of this `kind`, or the user's own `weights` for the same job."""
    path = WEIGHTS / f"{kind}.onnx" if weights is None else Path(weights)
    if not path.is_file():
        raise InputError(f"{path} does not exist; name a weight file made by sonarkit train")
    network = _load(path.resolve(), path.stat().st_mtime_ns)
    if network.kind != kind:
        raise InputError(f"{path} does not hold {kind} weights; make them with sonarkit train")
    return network


def release_networks() -> None:
    """Give back the working memory of the loaded networks. They load again when next used."""
    _load.cache_clear()


@lru_cache(maxsize=8)
def _load(path: Path, _modified_ns: int) -> Network:
    return Network(path)
