"""Muon (Jordan et al., "Muon: An optimizer for hidden layers in neural networks")."""

from collections.abc import Iterable

import torch


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for convolution kernels, and Adam for the biases.

    torch's own Muon takes only two-dimensional weights, and no biases.
    """

    def __init__(self, parameters: Iterable[torch.nn.Parameter], learning_rate: float) -> None:
        super().__init__(parameters, {"lr": learning_rate})

    @torch.no_grad()
    def step(self) -> None:
        (group,) = self.param_groups
        for parameter in group["params"]:
            state, gradient = self.state[parameter], parameter.grad
            if not state:
                state["momentum"] = torch.zeros_like(parameter)
                if parameter.ndim == 1:
                    state["square"] = gradient.square()
            momentum = state["momentum"].lerp_(gradient, 0.05)
            if parameter.ndim == 1:
                update = momentum / (state["square"].lerp_(gradient.square(), 0.01).sqrt() + 1e-8)
            else:
                matrix = gradient.lerp(momentum, 0.95).flatten(1)
                # The factor gives the step the size that Adam's would have.
                update = (
                    _orthogonalise(matrix).view(parameter.shape) * 0.2 * max(matrix.shape) ** 0.5
                )
                parameter.mul_(1 - 0.02 * group["lr"])
            parameter.sub_(update, alpha=group["lr"])


def _orthogonalise(matrix: torch.Tensor) -> torch.Tensor:
    """Newton-Schulz steps that bring every singular value near 1."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
