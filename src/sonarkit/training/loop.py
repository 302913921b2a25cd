"""What every recipe shares: a resumable training loop and the export to ONNX."""

import io
import math
import warnings
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import onnx
import torch

from sonarkit.errors import InputError
from sonarkit.io.output import PathLike, replacing
from sonarkit.progress import counted
from sonarkit.threads import thread_count

_CHECKPOINT_EVERY = 250


def fit(
    model: torch.nn.Module,
    batch_loss: Callable[[np.random.Generator], torch.Tensor],
    *,
    steps: int,
    seed: int,
    learning_rate: float,
    optimiser: torch.optim.Optimizer | None = None,
    checkpoint: Path | None = None,
    on_checkpoint: Callable[[int, float], None] | None = None,
) -> None:
    """Train with a short warm-up and a cosine decay, by AdamW unless given another optimiser.

    `batch_loss` draws its batch from the generator that it is given. Each step has its own, so a
    run resumed from `checkpoint` ends where an unbroken one does. `on_checkpoint` gets the step
    and the mean loss since its last call.
    """
    torch.set_num_threads(thread_count())
    optimiser = optimiser or torch.optim.AdamW(
        model.parameters(), learning_rate, (0.9, 0.98), weight_decay=1e-3
    )
    recipe = np.array([steps, seed, learning_rate])
    first = _restore(checkpoint, recipe, model, optimiser) if checkpoint else 0
    losses = []
    model.train()
    for step in counted(range(first, steps), "Training", steps - first):
        warm_up = min(1.0, (step + 1) / (0.03 * steps))
        decay = 0.5 + 0.5 * math.cos(math.pi * step / steps)
        optimiser.param_groups[0]["lr"] = learning_rate * warm_up * decay
        loss = batch_loss(np.random.default_rng([seed, step]))
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        losses.append(loss.item())
        if (step + 1) % _CHECKPOINT_EVERY == 0 or step + 1 == steps:
            if checkpoint:
                _save(checkpoint, recipe, step + 1, model, optimiser)
            if on_checkpoint:
                on_checkpoint(step + 1, float(np.mean(losses)))
                model.train()
            losses.clear()
    model.eval()


def mixed_precision() -> torch.autocast:
    """bfloat16 on processors that have it, where it halves the time; elsewhere it is slower."""
    return torch.autocast("cpu", torch.bfloat16, enabled=torch.cpu._is_avx512_bf16_supported())


def export(
    model: torch.nn.Module,
    example: torch.Tensor,
    path: PathLike,
    *,
    kind: str,
    free_axes: Mapping[int, str],
) -> None:
    """Write `model` as ONNX, marked with the `kind` that `nets.load_network` asks for."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        # The tracing exporter is deprecated, but its successor needs a further package.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model.eval(),
            (example,),
            buffer,
            input_names=["input"],
            output_names=["output"],
            dynamic_axes={"input": dict(free_axes)},
            opset_version=17,
            dynamo=False,
        )
    network = onnx.load_from_string(buffer.getvalue())
    onnx.helper.set_model_props(network, {"sonarkit.kind": kind})
    with replacing(path) as temporary:
        temporary.write_bytes(network.SerializeToString())


def load_weights(model: torch.nn.Module, path: PathLike) -> None:
    """Give `model` the weights in a file from `export`."""
    stored = onnx.load(path, load_external_data=False).graph.initializer
    model.load_state_dict(
        {tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor)) for tensor in stored}
    )


# Checkpoints are plain arrays and not torch's own files, which are pickles.
def _save(
    path: Path,
    recipe: np.ndarray,
    step: int,
    model: torch.nn.Module,
    optimiser: torch.optim.Optimizer,
) -> None:
    arrays = {f"model/{name}": value.numpy() for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        arrays |= {f"optimiser/{index}/{name}": value.numpy() for name, value in state.items()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, recipe=recipe, step=step, **arrays)


def _restore(
    path: Path, recipe: np.ndarray, model: torch.nn.Module, optimiser: torch.optim.Optimizer
) -> int:
    if not path.exists():
        return 0
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is not a checkpoint; name another file, or delete it")
    with np.load(path, allow_pickle=False) as saved:
        names = model.state_dict()
        if not np.array_equal(saved.get("recipe"), recipe) or any(
            f"model/{name}" not in saved for name in names
        ):
            raise InputError(f"{path} is from a run with other settings; delete it to start afresh")
        model.load_state_dict({name: torch.from_numpy(saved[f"model/{name}"]) for name in names})
        state = optimiser.state_dict()
        for key in saved.files:
            if key.startswith("optimiser/"):
                _, index, name = key.split("/")
                state["state"].setdefault(int(index), {})[name] = torch.from_numpy(saved[key])
        optimiser.load_state_dict(state)
        return int(saved["step"])
