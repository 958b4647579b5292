"""What the twins cannot show: records, draws, fixed tables, ties and refusals."""

import numpy as np
import pytest

import neuronet as nn
from benchmarks.twins.nnw import read_layers
from tests.gradients.cases import dense, layer
from tests.gradients.classic_cases import CLASSIC_CASES
from tests.gradients.comparison import describe

ONE_OF_EACH = (
    "concatenate_long multi_model embedding_4 positions lstm_33 fqf_5 soft_actor mlmh_2 mh2_2 cross_2 sparse_7 ode_5 "
    "conformer_2"
)
HEADER = 32


def trained(layers, steps=3, **options):
    net, random = nn.CNet(layers, **options), np.random.default_rng(0)
    for _ in range(steps):
        y = net.feed_forward(random.normal(size=net.layers[0].size), random.normal(size=net.second_gradient.size))
        net.back_prop(random.normal(size=y.size))
    return net


@pytest.mark.parametrize("optimization", ["SGD", "ADAM", "ADAM_MINI"])
@pytest.mark.parametrize("name", ONE_OF_EACH.split())
def test_a_record_survives_loading_and_is_read_by_the_second_reader(name, optimization, tmp_path):
    layers = describe(*CLASSIC_CASES[name])
    for each in layers:
        each.optimization = optimization
    first, second = tmp_path / "first.nnw", tmp_path / "second.nnw"
    net = trained(layers)
    net.save(first)
    nn.CNet.load(first).save(second)
    assert first.read_bytes()[HEADER:] == second.read_bytes()[HEADER:]
    assert [record.size for record in read_layers(first)] == [each.size for each in net.layers]
    assert nn.read_model(first).disagreement(layers) is None


@pytest.mark.parametrize("name", ONE_OF_EACH.split())
def test_a_full_soft_update_copies_the_function(name):
    source, copy = trained(describe(*CLASSIC_CASES[name]), noise=False), nn.CNet(describe(*CLASSIC_CASES[name]), seed=5)
    copy.weights_update(source, 1)
    copy.train_mode(False)
    source.clear()
    inputs = np.ones(copy.layers[0].size), np.ones(copy.second_gradient.size)
    np.testing.assert_allclose(copy.feed_forward(*inputs), source.feed_forward(*inputs), atol=1e-6)


def test_buffers_have_the_lengths_that_the_original_gives_them(tmp_path):
    fields = {"count": 5, "window": 3, "window_out": 4, "step": 2, "optimization": "ADAM_MINI"}
    models = layer("MultiModels", count=2, window=5, step=3)
    layers = describe(15, layer("MLMHAttentionOCL", **fields), models, layer("Concatenate", count=4, window=20, step=2))
    nn.CNet(layers).save(tmp_path / "net.nnw")
    _, attention, ensemble, joined = read_layers(tmp_path / "net.nnw")
    lengths = {
        "qkv_tensors": [120, 120],
        "qkv": [96, 96, 24],
        "scores": [50, 50],
        "attended": [40, 40],
        "ff_tensors": [15, 60, 15] * 2,
        "ff": [30, 48, 39, 30, 48, 39, 15, 12, 3],
    }
    assert {name: [buffer.size for buffer in attention.fields[name]] for name in lengths} == lengths
    assert (ensemble.weights.values.size, ensemble.batch, joined.matrix.values.size) == (36, 1, 92)


def test_position_codes():
    y = nn.CNet(describe(9, layer("PEOCL", count=3, window=3))).feed_forward(np.zeros(9))
    expected = [[np.sin(p), np.cos(p), np.sin(p / 10000 ** (2 / 3))] for p in range(3)]
    np.testing.assert_allclose(y, np.ravel(expected), atol=1e-7)


def test_the_soft_actor_draws_quantiles_by_their_probabilities():
    streams, probabilities = 4000, np.array([0.1, 0.6, 0.0001, 0.2999])
    net = nn.CNet(describe(2, layer("SoftActorCritic", count=1, window_out=4)), streams=streams)
    net[0].weights.assign(np.c_[np.zeros((4, 2)), np.log(probabilities)])
    net["1.hidden"].weights.assign(np.c_[np.zeros((4, 16)), np.arange(4)])
    x = np.ones((streams, 2))
    first, second = net.feed_forward(x).ravel(), net.feed_forward(x).ravel()
    assert set(first) <= {0, 1, 2, 3} and (first != second).any()
    np.testing.assert_allclose(np.bincount(first.astype(int)) / streams, probabilities, atol=0.03)

    net.back_prop_gradient(np.full((streams, 1), 1e-3))
    moments = net["1.hidden"].weights.arrays()[1].reshape(4, -1)[:, -1]
    np.testing.assert_allclose(moments, 1e-4 * np.bincount(second.astype(int)) / streams, rtol=1e-3)

    net.train_mode(False)
    np.testing.assert_allclose(net.feed_forward(x), probabilities @ np.arange(4), atol=1e-2)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([6, layer("MultiModels", count=2, window=3, step=2), dense(3)], "cannot follow a CNeuronMultiModel"),
        ([8, layer("MultiModels", count=2, window=3, step=2)], "takes 6 values, but gets 8"),
        ([8, layer("EmbeddingOCL", count=2, window_out=3, windows=[3, 4])], "takes 7 values, but gets 8"),
        ([7, layer("LSTMOCL", count=2, layers=2)], "takes 6 values, but gets 7"),
        ([8, layer("PEOCL", count=2, window=3)], "takes 6 values, but gets 8"),
        ([8, layer("MLMHAttentionOCL", count=2, window=3, window_out=2)], "takes 6 values, but gets 8"),
        ([6, layer("MLMHAttentionOCL", count=2, window=3, window_out=2, optimization="LS")], "optimizer LS"),
        ([6, layer("MLMHAttentionOCL", count=2, window=3, window_out=2, layers=10**9)], "1000 at most"),
        ([6, layer("MLMHSparseAttentionOCL", count=2, window=3, window_out=2, probability=2)], "from 0 to 1"),
        ([6, layer("ConformerOCL", count=2, window=3, window_out=4)], "do not make rows of 4"),
        ([layer("FQF", count=2, window_out=3), dense(1)], "cannot be the input layer"),
    ],
)
def test_refusals(layers, message):
    with pytest.raises(nn.InputError, match=message):
        nn.check(describe(*layers))
