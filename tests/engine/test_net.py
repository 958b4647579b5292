"""What `CNet` promises beyond its arithmetic."""

import json

import numpy as np
import pytest

import neuronet as nn

from .samples import NETS, build, dense, draw, layer, saved_bytes, train

each_net = pytest.mark.parametrize("name", NETS)


@each_net
def test_one_seed_gives_one_run(name):
    first, again, other = (train(build(name, seed=seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again) and not np.array_equal(first, other)


@each_net
def test_a_saved_net_with_its_counters_trains_on_as_if_it_had_not_stopped(name, tmp_path):
    net = build(name, streams=2)
    train(net)
    net.save(tmp_path / "net.nnw")
    loaded = nn.CNet.load(tmp_path / "net.nnw", streams=2)
    loaded.set_counters(json.loads(json.dumps(net.counters())))
    net.clear()
    np.testing.assert_array_equal(train(loaded), train(net))


@each_net
def test_a_snapshot_undoes_everything(name):
    net = build(name)
    train(net)
    snapshot = net.snapshot()
    first = train(net)
    net.restore(snapshot)
    np.testing.assert_array_equal(train(net), first)


@pytest.mark.parametrize("name", ["attention", "resnext", "sdformer", "brain"])
def test_backward_in_inference_gives_the_gradient_and_changes_nothing(name, tmp_path):
    frozen, holding = build(name, noise=False), build(name, noise=False)
    for net in (frozen, holding):
        train(net)
    frozen.train_mode(False)
    before, random = saved_bytes(frozen, tmp_path / "net.nnw"), np.random.default_rng(5)
    for _ in range(3):
        inputs, target = draw(frozen, random), random.standard_normal(frozen.layers[-1].size)
        with holding.holding_statistics():
            np.testing.assert_array_equal(frozen.feed_forward(*inputs), holding.feed_forward(*inputs))
        frozen.back_prop(target)
        holding.back_prop(target, update=False)
        np.testing.assert_array_equal(frozen.layers[0].gradient.numpy(), holding.layers[0].gradient.numpy())
    assert frozen.layers[0].gradient.numpy().any()
    assert saved_bytes(frozen, tmp_path / "net.nnw") == before


def test_a_net_learns_a_function():
    net, random = nn.CNet([dense(2), dense(32, "TANH"), dense(1)], streams=8), np.random.default_rng(0)
    net.set_learning_rate(1e-2)
    for step in range(1500):
        net.rate_scale = 1 - step / 1500
        x = random.uniform(-1, 1, (8, 2))
        y = net.feed_forward(x)
        net.back_prop(x[:, :1] * x[:, 1:])
    assert np.abs(y - x[:, :1] * x[:, 1:]).mean() < 0.05  # always saying 0 gives 0.25


def test_rates_are_set_for_each_layer():
    net = nn.CNet([dense(3), dense(4), dense(2)])
    before = [net.layers[i].weights.numpy() for i in (0, 1)]
    net.set_learning_rate(0, layer=1)
    net.set_learning_rate(0.02, layer=2)
    net.rate_scale = 0.5
    train(net, steps=1)
    assert np.array_equal(net.layers[0].weights.numpy(), before[0])
    np.testing.assert_allclose(abs(net.layers[1].weights.numpy() - before[1]), 0.01, rtol=1e-3)  # Adam's first step


@pytest.mark.parametrize("name", ["resnext", "brain"])
def test_soft_update_blends_weights_and_refreshes_thresholds(name):
    target, source = build(name, seed=1), build(name, seed=2)
    source.set_learning_rate(0.05)
    train(source)
    conv = next(path for path, part in target.walk() if isinstance(part, nn.CNeuronConvOCL))
    expected = 0.75 * target[conv].filters.numpy() + 0.25 * source[conv].filters.numpy()
    target.weights_update(source, 0.25)
    np.testing.assert_allclose(target[conv].filters.numpy(), expected, atol=1e-7)
    target.weights_update(source, 1)
    for net in (target, source):
        net.clear()
        net.train_mode(False)
    x = draw(target, np.random.default_rng(0))
    np.testing.assert_array_equal(target.feed_forward(*x), source.feed_forward(*x))
    with pytest.raises(nn.InputError, match="same layers"):
        target.weights_update(build("core"), 0.5)


def test_one_net_feeds_another_on_the_device():
    first, second = nn.CNet([dense(3), dense(5, "TANH")], streams=2), nn.CNet([dense(5), dense(2)], streams=2)
    y = first.feed_forward(np.ones((2, 3)))
    np.testing.assert_array_equal(second.feed_forward(first.layers[1].output), second.feed_forward(y))
    second.back_prop_gradient(np.full((2, 2), 1e-3))
    first.back_prop_gradient(second.layers[0].gradient)
    np.testing.assert_allclose(
        first.layers[1].gradient.numpy(), second.layers[0].gradient.numpy() * (1 - y * y), rtol=1e-5
    )


def test_recording_shows_spikes_and_potentials():
    net = nn.CNet([dense(4), layer("SpikeActivation", count=4), dense(2)])
    net[1].levels.assign(0.5)
    net[1].gates.assign(0.5)
    net.train_mode(False)
    with net.record("1") as traces:
        for _ in range(2):
            net.feed_forward([0.8, -2, 0, 0.2])
    net.feed_forward([9, 9, 9, 9])
    assert traces["1"].spikes[:, 0].tolist() == [[0, -1, 0, 0], [1, -1, 0, 0]]
    np.testing.assert_allclose(traces["1"].potentials[:, 0], [[0.4, -0.5, 0, 0.1], [0.1, -0.75, 0, 0.15]], atol=1e-6)
    assert traces["1"].firing_rate == 3 / 8
    with pytest.raises(nn.InputError, match="does not spike"), net.record(2):
        pass


@pytest.mark.parametrize("name", ["resnext", "sdformer", "brain"])
def test_recording_changes_nothing_and_a_fresh_net_fires(name):
    watched, plain = build(name), build(name)
    with watched.record(*watched.spiking_paths()) as traces:
        np.testing.assert_array_equal(train(watched, 30), train(plain, 30))
    assert all(set(np.unique(trace.spikes)) <= {-1, 0, 1} for trace in traces.values())
    assert np.mean([trace.firing_rate for trace in traces.values()]) > 0.1


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (
            [dense(8), dense(5), layer("BatchNormOCL", count=6)],
            r"layer 2 \(CNeuronBatchNormOCL\).* 6 values, but gets 5",
        ),
        ([dense(8), layer("ConvOCL", count=4, window=3, step=3, window_out=2)], r"layer 1 .*12 values, but get 8"),
        ([dense(8), layer("TransposeOCL", count=3, window=3)], r"layer 1 .*9 values, but gets 8"),
        ([dense(8), layer("ConvOCL", count=2, window=4, step=4)], "window_out must be above 0"),
        ([dense(8), layer("SpikeResNeXtBlock", windows=[4, 4], units=[2, 2, 1])], "3 values in windows"),
        ([dense(9), layer("SDformerUBlock", count=3, windows=[3, 2], heads=[1], units=[1], window_out=2)], "even"),
        ([dense(8), layer("RevInDenormOCL", count=8, layers=3)], "earlier BatchNorm"),
        ([dense(8), layer("XCiTOCL"), layer("TiDEOCL")], "defNeuronXCiTOCL, defNeuronTiDEOCL"),
        ([dense(8)], "at least one more"),
    ],
)
def test_a_description_that_cannot_work_names_its_layer(layers, message):
    with pytest.raises(nn.InputError, match=message):
        nn.CNet(layers)


def test_a_net_too_large_for_the_device_says_how_much_it_needs():
    with pytest.raises(nn.DeviceError, match=r"needs a buffer of [\d,]+ MiB"):
        nn.CNet([dense(100_000), dense(100_000)])


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1, 2], "must have 3 values"),
        ([1, np.nan, 2], "not finite at index 1"),
        ([1, 2, 1e39], "not finite"),
        ("abc", "numbers"),
    ],
)
def test_bad_input_is_stopped_at_the_door(x, message):
    with pytest.raises(nn.InputError, match=message):
        nn.CNet([dense(3), dense(2)]).feed_forward(x)


def test_calls_out_of_order_or_short_of_an_input_are_refused():
    with pytest.raises(nn.NeuroNetError, match="feed_forward before it"):
        build("core").back_prop(np.zeros(6))
    with pytest.raises(nn.InputError, match="second input of 25"):
        build("attention").feed_forward(np.zeros(6))
    with pytest.raises(nn.InputError, match="2 rows of 3"):
        nn.CNet([dense(3), dense(2)], streams=2).feed_forward(np.zeros((3, 2)))


def test_weights_that_blow_up_are_named_and_never_saved(tmp_path):
    net = nn.CNet([dense(3), dense(4), dense(2)])
    good = saved_bytes(net, tmp_path / "net.nnw")
    net.set_learning_rate(3e38, layer=2)
    with pytest.raises(nn.NonFiniteError, match="layer [12]"):
        train(net, steps=20)
    net[1].weights.put([np.full(10, np.inf, np.float32)] * 3)
    with pytest.raises(nn.NonFiniteError, match="layer 1"):
        net.save(tmp_path / "net.nnw")
    assert [path.read_bytes()[32:] for path in tmp_path.iterdir()] == [good]
