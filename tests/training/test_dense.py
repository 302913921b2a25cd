import numpy as np
import pytest

torch = pytest.importorskip("torch")


def test_the_recipe_writes_weights_that_the_matcher_takes(tmp_path):
    from sonarkit.nets import load_network
    from sonarkit.training.dense import train

    train(tmp_path / "dense.onnx", steps=2)
    image = np.random.default_rng(0).standard_normal((1, 1, 48, 80))
    descriptors = load_network("dense", tmp_path / "dense.onnx")(image)
    assert descriptors.shape == (1, 12, 20, 32)
    assert 0 < np.linalg.norm(descriptors, axis=-1).max() < 1


def test_the_loss_prefers_descriptors_that_follow_the_ground():
    from sonarkit.training.dense_data import PairPool
    from sonarkit.training.dense_loss import pairs_loss

    rng = np.random.default_rng(0)
    pool = PairPool(2, seed=0)
    pairs = [pool.draw(rng) for _ in range(4)]
    cells = np.stack([*np.mgrid[1.5:160:4, 1.5:160:4][::-1], np.ones((40, 40))], -1)
    waves = rng.normal(0, 0.15, (2, 8))

    def loss(to_a):
        ground = [cells] * len(pairs) + [cells @ matrix.T for matrix in to_a]
        maps = np.pad(0.3 * np.sin(np.stack(ground)[..., :2] @ waves), [(0, 0)] * 3 + [(0, 24)])
        return pairs_loss(torch.tensor(maps).float(), torch.ones(8, 1, 160, 160), pairs)

    true = loss(np.linalg.inv(pair.matrix) for pair in pairs)
    assert true < 0.5 * loss(np.linalg.inv(pair.unshifted) for pair in pairs)


def test_the_correlation_has_the_right_gradient():
    from sonarkit.training.dense_loss import _BlockCorrelations

    torch.manual_seed(0)
    inputs = [torch.randn(2, side, side, 32, requires_grad=True) for side in (8, 12)]
    volume = _BlockCorrelations.apply(*inputs)
    weights = torch.randn_like(volume)
    gradients = torch.autograd.grad(volume, inputs, weights)
    # It is linear in each input, so a gradient times any step is that step's own result.
    for index, gradient in enumerate(gradients):
        step = torch.randn_like(gradient)
        moved = _BlockCorrelations.apply(*(step if i == index else x for i, x in enumerate(inputs)))
        assert (gradient * step).sum().item() == pytest.approx((moved * weights).sum().item(), 1e-3)
