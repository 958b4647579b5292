"""What the golden cases and the twins leave out: noise, real times, and the activations over their whole range."""

import numpy as np
import pytest

import neuronet as nn

from .samples import dense, layer


def sigmoid(x):
    return 1 / (1 + np.exp(-np.clip(x, -20, 20)))


ACTIVATIONS = {
    "TANH": np.tanh,
    "SIGMOID": sigmoid,
    "SoftPlus": lambda x: np.logaddexp(0, x),
    "GELU": lambda x: x * sigmoid(1.702 * x),
    "ELU": lambda x: np.where(x < 0, np.expm1(np.minimum(x, 0)), x),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_keep_their_relative_precision(name):
    x = np.float32(np.geomspace(1e-12, 1e6, 2000) * [[1], [-1]]).ravel()
    net = nn.CNet([dense(x.size), layer("BatchNormOCL", count=x.size, activation=name)])
    net.train_mode(False)
    np.testing.assert_allclose(net.feed_forward(x), ACTIVATIONS[name](x.astype(float)), rtol=3e-6, atol=1e-36)


@pytest.mark.parametrize("size", [2, 15, 64, 100])
def test_dropout_drops_its_share_and_favours_no_place(size):
    net = nn.CNet([dense(size), layer("DropoutOCL", count=size, probability=0.5)], streams=500)
    y = np.concatenate([net.feed_forward(np.ones((500, size))) for _ in range(4)])
    assert set(np.unique(y)) == {0, 2} and ((y == 0).sum(1) == size // 2).all()
    np.testing.assert_allclose((y == 0).mean(0), size // 2 / size, atol=0.05)
    net.back_prop_gradient(np.full((500, size), 1e-3))
    np.testing.assert_allclose(net.layers[0].gradient.numpy(), 1e-3 * y[-500:], rtol=1e-6)
    net.train_mode(False)
    assert (net.feed_forward(np.ones((500, size))) == 1).all()


def test_vae_samples_in_training_and_gives_the_mean_in_inference():
    net = nn.CNet([dense(40), layer("VAEOCL", count=20)], streams=1000)
    x = np.tile([3.0] * 20 + [np.log(4)] * 20, (1000, 1))
    first, noise = net.feed_forward(x), (net.feed_forward(x) - 3) / 2
    assert abs(noise.mean()) < 0.03 and abs(noise.std() - 1) < 0.02 and abs((noise**4).mean() - 3) < 0.2
    assert abs(np.corrcoef(first.ravel(), noise.ravel())[0, 1]) < 0.03
    net.back_prop_gradient(np.full((1000, 20), 1e-3))
    np.testing.assert_allclose(
        net.layers[0].gradient.numpy()[:, 20:], np.clip(1e-3 * noise - 0.015, -0.01, 0.01), atol=1e-6
    )
    net.train_mode(False)
    assert (net.feed_forward(x) == 3).all()


def test_the_noisy_norm_pushes_away_from_the_mean():
    net = nn.CNet([dense(4000), layer("BatchNormWithNoise", count=4000)], streams=50)
    z = np.tile([1e-6, -1e-6, 1e3, -1e3], (50, 1000))
    with net.holding_statistics():
        y = net.feed_forward(z)
    assert (np.sign(y) == np.sign(z)).all()
    share = 1 - (y[:, 2::4].mean(1) / 1e3) ** 2  # of the variance that the noise takes
    assert share.min() > -3e-4 and share.max() < 0.0101 and abs(share.mean() - 0.005) < 0.0015
    np.testing.assert_allclose(np.square(y[:, 0::4]).mean(1), share, rtol=0.2, atol=2e-4)


def test_a_fresh_norm_counts_its_first_sample():
    net = nn.CNet([dense(1), layer("BatchNormWithNoise", count=1, batch=3)], noise=False)
    outputs = [net.feed_forward([x])[0] for x in (10, 12, 14, 6)]
    np.testing.assert_allclose(net.layers[1].table.numpy()[:2], [10, 58 / 9], rtol=1e-6)
    np.testing.assert_allclose(outputs[:3], [0, 2**0.5, 2 / (5 / 3) ** 0.5], rtol=1e-6)


def test_real_times_are_rounded_as_in_the_original():
    periods, times = np.float32([86400, 2592000]), np.float32(1.75e9 + 3600 * np.arange(50))
    net = nn.CNet([dense(50), layer("TSPositionEncoder", count=50, window=1, window_out=8, windows=periods.tolist())])
    y = net.feed_forward(np.zeros(50), times)  # a norm's first output is 0
    phases = (times[:, None, None] / periods * np.float32(np.pi) * np.float32(2 ** np.arange(1, 9))[:, None]).astype(
        float
    )
    np.testing.assert_allclose(y, np.stack([np.sin(phases), np.cos(phases)], -1).ravel(), atol=1e-6)
