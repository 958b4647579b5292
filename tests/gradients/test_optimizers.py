"""Several steps of each optimizer, against its formula applied to autograd's gradients."""

import numpy as np
import pytest

from benchmarks.twins.nnw import read_trained
from benchmarks.twins.rules import LIMIT

from .cases import conv, dense, layer
from .comparison import Pair, assert_close, describe, write_net

RATE, STEPS, BATCH = 3e-4, 6, 2


def adam_step(step, weights, first, second, decays):
    decay = 1e-4 * (np.sign(weights) + weights) if decays else 0
    return RATE * np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * (first / (np.sqrt(second) + 1e-16) - decay)


# Each rule takes [outputs, inputs + 1] arrays and gives the new (weights, first, second).
def sgd(step, weights, first, second, gradient, squares, decays):
    first = RATE * gradient + 0.9 * first
    return weights + first, first, second


def adam(step, weights, first, second, gradient, squares, decays):
    gradient = gradient.clip(-LIMIT, LIMIT)
    first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
    return weights + adam_step(step, weights, first, second, decays), first, second


def adam_mini(step, weights, first, second, gradient, squares, decays):
    first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * (gradient**2).mean(1, keepdims=True)
    return weights + adam_step(step, weights, first, second, decays), first, second


def least_squares(step, weights, first, second, gradient, squares, decays):
    first, second = first + gradient, second + squares
    if step % (BATCH + 1) != BATCH:  # the counter starts at 1, and at 0 after an update
        return weights, first, second
    return weights + RATE * first / second, 0 * first, 0 * second


RULES = {"SGD": sgd, "ADAM": adam, "ADAM_MINI": adam_mini, "LS": least_squares}


def check_steps(file, rule, streams, shapes, squares=lambda inputs: None, error=0.1):
    """`shapes` maps the path of some weights to their shape, and whether they decay."""
    pair, inputs = Pair(file, streams, error=error), []
    pair.twin.register_forward_pre_hook(lambda _, given: inputs.append(given[0].detach().numpy()))
    start = read_trained(file)
    values = {path: start[path].values.read().astype(np.float64).reshape(shapes[path][0]) for path in shapes}
    moments = dict.fromkeys(shapes, (0.0, 0.0))
    for step in range(1, STEPS + 1):
        gradients = pair.step()
        file = file.with_name(f"after_{step}.nnw")
        pair.net.save(file)
        pair.twin.load_weights(file)
        saved = read_trained(file)
        for path, (shape, decays) in shapes.items():
            old, gradient = values[path], gradients[path].reshape(shape)
            new, first, second = rule(step, old, *moments[path], gradient, squares(inputs[-1]), decays)
            values[path], moments[path] = saved[path].values.read().astype(np.float64).reshape(shape), (first, second)
            name = f"step {step}, {path}"
            assert_close(f"{name}: first moment", saved[path].first.read(), first, floor=0)
            if saved[path].second:
                assert_close(f"{name}: second moment", saved[path].second.read()[: second.size], second, floor=0)
            rounding = np.spacing(np.float32(np.abs(old).max()))
            assert_close(f"{name}: change", values[path] - old, new - old, floor=rounding, tolerance=2e-3)


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("name", RULES)
@pytest.mark.parametrize("kind", ["dense", "conv", "conv_variables"])
def test_rule(kind, name, streams, tmp_path):
    variables, units = {"dense": (1, 1), "conv": (1, 7), "conv_variables": (3, 7)}[kind]
    window, filters, fields = 17, 33, {"optimization": name, "batch": BATCH}
    top = dense(filters, **fields) if kind == "dense" else conv(units, window, filters, variables=variables, **fields)
    file = write_net(describe(dense(variables * units * window, **fields), top), tmp_path / "before.nnw")

    def squares(inputs):
        rows = np.pad(inputs.reshape(streams, variables, units, window), [(0, 0)] * 3 + [(0, 1)], constant_values=1)
        return np.repeat((rows**2).sum(2).mean(0), filters, axis=0)

    shapes = {"0.0.weights" if kind == "dense" else "1.0.filters": ((-1, window + 1), kind == "dense")}
    check_steps(file, RULES[name], streams, shapes, squares)


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("name", ["SGD", "ADAM"])
def test_norms_thresholds_and_gates(name, streams, tmp_path):
    layers = describe(33, *(layer(kind, count=33, optimization=name) for kind in ("BatchNormOCL", "SpikeActivation")))
    shapes = {"1.0.table": ((-1, 2), False)} | {
        f"2.0.{part}.one.weights": ((-1, 2), True) for part in ("levels", "gates")
    }
    check_steps(write_net(layers, tmp_path / "before.nnw"), RULES[name], streams, shapes, error=1e-3)


@pytest.mark.parametrize("kind", ["dense", "conv", "neuron"])
def test_decay_without_a_gradient(kind, tmp_path):
    """Decay is too small to show beside a gradient's step, so it is measured alone, at a high rate."""
    top = {"dense": dense(33), "conv": conv(1, 17, 33), "neuron": layer("SpikeActivation", count=17)}[kind]
    before, after = write_net(describe(17, top), tmp_path / "before.nnw"), tmp_path / "after.nnw"
    net = Pair(before, streams=1).net
    net.rate_scale = 1000
    net.back_prop(net.feed_forward(np.ones(17)))
    net.save(after)
    for old, new in zip(read_trained(before).values(), read_trained(after).values(), strict=True):
        weights = old.values.read().astype(np.float64)
        expected = 1000 * adam_step(1, weights, 0 * weights, 0, decays=kind != "conv")
        assert_close(old.path, new.values.read() - weights, expected, floor=1e-7)
