"""The seeded recipe that makes the shipped despeckler. It needs no data."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from sonarkit.io.output import PathLike
from sonarkit.training.despeckler.examples import Example, Pools, pick, random_example
from sonarkit.training.despeckler.hard_cases import HardCases
from sonarkit.training.despeckler.loss import examples_loss
from sonarkit.training.despeckler.network import Despeckler, save_network
from sonarkit.training.loop import fit
from sonarkit.training.muon import Muon

STEPS = 60_000

_HARD_CASES_FROM = 0.4

# Shapes and counts. Small crops give variety; large ones show ground that is far from any edge.
_BATCHES = (((64, 64), 14), ((64, 64), 14), ((64, 96), 9), ((96, 128), 5))


def train(
    output: PathLike, *, seed: int = 0, steps: int = STEPS, checkpoint: Path | None = None
) -> None:
    """Train from scratch on simulated scenes and speckle, and write ONNX weights to `output`.

    A run that was stopped goes on from `checkpoint`.
    """
    pools = Pools.simulate(min(4000, steps // 4 + 1), np.random.default_rng([seed, 0, 1]))
    hard_cases = HardCases.around(pools, np.random.default_rng([seed, 0, 2]))

    def draw(shape: tuple[int, int], rng: np.random.Generator) -> Example:
        if _step_of(rng) < _HARD_CASES_FROM * steps:
            return random_example(pools, shape, rng)
        return hard_cases.draw(shape, rng)

    torch.manual_seed(seed)
    model = Despeckler()
    fit_examples(model, draw, seed=seed, steps=steps, learning_rate=2.2e-3, checkpoint=checkpoint)
    save_network(model, output)


def fit_examples(
    model: Despeckler,
    draw: Callable[[tuple[int, int], np.random.Generator], Example],
    *,
    seed: int,
    steps: int,
    learning_rate: float,
    checkpoint: Path | None = None,
) -> None:
    """Train `model` on examples from `draw(shape, rng)`."""

    def batch_loss(rng: np.random.Generator) -> torch.Tensor:
        shape, count = pick(_BATCHES, rng)
        return examples_loss(model, [draw(shape, rng) for _ in range(count)])

    model.to(memory_format=torch.channels_last)
    fit(
        model,
        batch_loss,
        steps=steps,
        seed=seed,
        learning_rate=learning_rate,
        optimiser=Muon(model.parameters(), learning_rate),
        checkpoint=checkpoint,
    )


def _step_of(rng: np.random.Generator) -> int:
    """`fit` seeds each step's generator with [seed, step], in a resumed run too."""
    return cast(Any, rng.bit_generator.seed_seq).entropy[1]
