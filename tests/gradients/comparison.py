"""Runs a net beside its float64 twin. Gradients of weights are read from the moments in the files that it saves."""

import numpy as np
import torch

import neuronet as nn
from benchmarks.twins import TwinNet
from benchmarks.twins.nnw import ADAM, read_layers, read_trained
from benchmarks.twins.rules import LIMIT

torch.set_num_threads(1)  # the tensors are tiny, and idle threads would spin against those of OpenCL

CONSISTENCY = 1e-4  # keeps the pull between STFS's views under the clip
WARM_UP = 2
# Share of a tensor's largest value. Sums that cancel leave rounding noise, which FLOOR (a share of the error) admits.
TOLERANCE, FLOOR = 5e-4, 2e-6
MARGIN = 5e-6  # float32 may decide a spike or a top-k the other way if it is closer than this


class TooCloseToCall(Exception):
    pass


def describe(*layers):
    """Layers are (type without `defNeuron`, fields), or a size for the input. No activation, short averages."""
    defaults = {"activation": "None", "batch": 20}
    layers = [("BaseOCL", {"count": layer}) if isinstance(layer, int) else layer for layer in layers]
    return [
        nn.CLayerDescription(type=kind if kind.startswith("def") else f"defNeuron{kind}", **defaults | fields)
        for kind, fields in layers
    ]


def write_net(descriptions, file):
    """Saves a net in which, unlike a fresh one, every norm, threshold and gate is different and no branch is silent."""
    nn.CNet(descriptions, seed=1).save(file)
    random = np.random.default_rng(2)
    for record in (record for layer in read_layers(file) for record in layer.walk()):
        if "statistics" in record.fields:
            record.statistics.write(random.uniform([-0.3, 0.3], [0.3, 1.5], (record.size, 2)))
            record.table.values.write(random.uniform([0.6, -0.3], [1.4, 0.3], (record.size, 2)))
        elif record.kind == "Params":
            weights = record.one.weights.values
            weights.write(random.uniform(-1, 0.4, weights.size))
        elif record.weights and record.size == 1:  # the attention's global biases
            record.weights.values.write(random.uniform(-0.5, 0.5, record.weights.values.size))
    return file


def assert_close(name, found, expected, floor, tolerance=TOLERANCE):
    found, expected = np.ravel(found), np.ravel(expected)
    assert found.shape == expected.shape, name
    error, largest = np.abs(found - expected), np.abs(expected).max()
    wrong = ~(error <= tolerance * largest + floor)
    worst = error.argmax()
    assert not wrong.any(), (
        f"{name}: {wrong.sum()} of {len(wrong)} are wrong; [{worst}] is {found[worst]:.6g}, not {expected[worst]:.6g} "
        f"(the largest is {largest:.3g})"
    )


class Pair:
    """A net and its twin, loaded from one file and fed the same seeded inputs."""

    def __init__(self, file, streams, seed=0, error=1e-4, spread=1.0):
        self.net = nn.CNet.load(file, noise=False, streams=streams)
        self.twin = TwinNet(file, streams, reference=True, consistency=CONSISTENCY)
        for index, record in enumerate(self.twin.records):
            if record.kind == "STFS":
                self.net.layers[index].consistency = CONSISTENCY
        self.streams, self.error, self.spread, self.random = streams, error, spread, np.random.default_rng(seed)

    def _draw(self, size, spread):
        return self.random.normal(0, spread, (self.streams, size)).astype(np.float32)

    def _second_input(self):
        for record in (record for layer in self.twin.records for record in layer.walk()):
            if record.kind in ("Concatenate", "ClassicCross") and self.net.second_gradient.size:
                return self._draw(self.net.second_gradient.size // self.streams, 1), True
            if record.kind == "CrossAttention":
                return self._draw(record.projection[0].size, 1), True
            if record.kind == "PositionEncoder":
                units = record.size // record.projection.window_out
                return self.random.uniform(0, 1e5, (self.streams, units)).astype(np.float32), False
        return None, False

    def step(self, update=True):
        """One training step. Checks the output and the inputs' gradients, and gives the twin's for the weights."""
        second, has_gradient = self._second_input()
        inputs = [self._draw(self.twin.records[0].size, self.spread)] + ([] if second is None else [second])
        leaves = [self.twin.builder.tensor(values).requires_grad_() for values in inputs]
        expected = self.twin(*leaves)
        if self.twin.builder.margin < MARGIN:
            raise TooCloseToCall
        y = self.net.feed_forward(*inputs).reshape(self.streams, -1)
        assert_close("output", y, expected.detach().numpy(), floor=1e-6, tolerance=1e-4)

        noise = self._draw(y.shape[1], self.error)
        if self.twin.records[-1].kind in ("SoftMax", "SparseSoftMax"):
            target = np.abs(noise) * y
            gradient = target / y
        else:
            target = y + noise
            gradient = target - y
        self.net.back_prop(target, update=update)
        self.twin.zero_grad()
        expected.backward(self.twin.builder.tensor(gradient))

        ours = [("layer 0", self.net.layers[0].gradient)]
        ours += [("second input", self.net.second_gradient)] if has_gradient else []
        for (name, buffer), leaf in zip(ours, leaves, strict=False):
            wanted = torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.clamp(-LIMIT, LIMIT)
            assert_close(f"gradient of {name}", buffer.numpy(), wanted.numpy(), FLOOR * self.error)
        return self.twin.gradients()


def _compare(file, streams, **options):
    pair = Pair(file, streams, **options)
    for _ in range(WARM_UP):
        pair.step(update=False)
    # The second update shows what the first left behind: stale sums, or thresholds that were not refreshed.
    for number in range(2):
        gradients, before = pair.step(), read_trained(file)
        assert any(gradient.any() for gradient in gradients.values()), "the case tests no weights"
        file = file.with_name(f"after_{number}.nnw")
        pair.net.save(file)
        for path, weights in read_trained(file).items():
            assert weights.optimization == ADAM
            old = before[path].first.read().astype(np.float64)
            found = (weights.first.read() - 0.9 * old) / 0.1
            expected = gradients.get(path, np.zeros_like(found)).clip(-LIMIT, LIMIT)
            assert_close(f"update {number}, {path}", found, expected, FLOOR * (pair.error + np.abs(old).max()))
        pair.twin.load_weights(file)


def compare_with_autograd(file, streams, **options):
    """Checks the output and every gradient of the ADAM net in `file`, whose first moments it sets to 0."""
    for weights in read_trained(file).values():
        weights.first.write(0)
    for seed in range(20):
        try:
            return _compare(file, streams, seed=seed, **options)
        except TooCloseToCall:
            continue
    raise AssertionError("every draw came too near a threshold: make the case smaller")
