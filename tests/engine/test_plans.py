"""However a step is fused, tiled and scheduled, it computes the same and keeps to its own buffers."""

import numpy as np
import pytest

import neuronet as nn
from neuronet.engine import operations, plan, schedule
from neuronet.engine.buffers import Space
from neuronet.engine.device import opencl
from neuronet.engine.tiling import TILINGS

from .samples import NETS, build, draw, saved_bytes, train

each_net = pytest.mark.parametrize("name", NETS)


@each_net
def test_fused_equals_unfused(name):
    fused, plain = build(name, streams=3), build(name, streams=3)
    plain.fused = False
    np.testing.assert_allclose(train(fused), train(plain), rtol=1e-4, atol=1e-5)


@each_net
@pytest.mark.parametrize("tiling", TILINGS)
def test_every_tiling_computes_the_same(name, tiling):
    device = nn.open_device(tiling=tiling)
    np.testing.assert_allclose(
        train(build(name, streams=3, device=device), 2), train(build(name, streams=3), 2), rtol=1e-3, atol=1e-4
    )


@each_net
def test_the_number_of_cores_changes_no_bit(name, monkeypatch, tmp_path):
    monkeypatch.setattr(schedule, "WORTH_A_LAUNCH", 0)
    monkeypatch.setattr(schedule, "WORTH_A_TASK", 1e-3)
    files = set()
    for cores in (1, 3, 16):
        monkeypatch.setattr(nn.open_device(), "cores", cores)
        net = build(name, streams=3)
        files.add((train(net).tobytes(), saved_bytes(net, tmp_path / "net.nnw")))
    assert len(files) == 1


@each_net
def test_a_step_creates_no_buffer_and_no_kernel(name, monkeypatch):
    net = build(name)
    train(net, steps=1)
    for maker in ("Buffer", "Kernel", "Program"):
        monkeypatch.setattr(opencl(), maker, None)
    monkeypatch.setattr(operations.Operation, "__init__", None)
    assert np.isfinite(train(net)).all()


@each_net
def test_no_result_depends_on_leftovers_in_scratch(name):
    clean, poisoned = build(name, streams=3), build(name, streams=3)
    for net in (clean, poisoned):
        train(net, steps=1)
    memory = poisoned._memory
    opencl().enqueue_copy(memory.device.queue, memory.scratch, np.full(memory.scratch_size, np.nan, np.float32))
    np.testing.assert_array_equal(train(poisoned, steps=1), train(clean, steps=1))


def test_each_operation_writes_only_what_it_declares(monkeypatch):
    """All tensors share two OpenCL buffers, so a simulator cannot see one run into the next."""
    seen = set()

    def contents(memory):
        result = {
            Space.MEMORY: np.empty(memory.size, np.uint32),
            Space.SCRATCH: np.empty(memory.scratch.size // 4, np.uint32),
        }
        for values, buffer in zip(result.values(), (memory.buffer, memory.scratch), strict=True):
            opencl().enqueue_copy(memory.device.queue, values, buffer)
        return result

    def run_checking(self, scratch=None):
        memory = self.memory
        for operation in (operation for wave in self.waves for operation in wave):
            before = contents(memory)
            alone = plan.Launches(memory, [[operation]], [[[schedule.Piece(operation, 0, operation.items)]]])
            alone.enqueue(memory.device.queue, memory.scratch)
            changed = {space: after != before[space] for space, after in contents(memory).items()}
            for buffer in operation.writes:
                whole_vectors = -buffer.size % 16 if buffer.space == Space.MEMORY else 0
                changed[buffer.space][buffer.offsets[memory.parity] :][: buffer.size + whole_vectors] = False
            assert not any(stray.any() for stray in changed.values()), f"{operation.name} of {operation.layer}"
            seen.add(operation.name)

    monkeypatch.setattr(plan.Plan, "run", run_checking)
    for name in NETS:
        train(build(name, streams=3), steps=1)
    assert seen == set(operations._codes())


@each_net
def test_streams_in_inference_are_separate_nets(name):
    together = build(name, streams=3)
    alone = [build(name) for _ in range(3)]
    random = np.random.default_rng(0)
    for net in (together, *alone):
        net.train_mode(False)
    for _ in range(3):
        x, second = draw(together, random)
        with together.holding_statistics():
            y = together.feed_forward(x, second)
        for stream, net in enumerate(alone):
            with net.holding_statistics():
                np.testing.assert_allclose(
                    y[stream], net.feed_forward(x[stream], second.reshape(3, -1)[stream]), atol=1e-5
                )


@pytest.mark.parametrize("seed", range(5))
def test_random_products_equal_numpy(seed):
    random = np.random.default_rng(seed)
    for _ in range(8):
        rows, inputs, outputs, variables, streams = (int(random.integers(1, most)) for most in (40, 70, 70, 4, 4))
        conv = {"count": rows, "window": inputs, "step": inputs, "window_out": outputs, "layers": variables}
        layers = [{"count": variables * rows * inputs}, {"type": "defNeuronConvOCL", "activation": "None", **conv}]
        net = nn.CNet(layers, streams=streams)
        weights = net.layers[1].filters.numpy().reshape(variables, outputs, -1)
        x, dy = (random.standard_normal((streams, variables, rows, width)) for width in (inputs, outputs))
        expected = x @ weights[..., :-1].swapaxes(1, 2) + weights[:, None, :, -1]
        np.testing.assert_allclose(net.feed_forward(x).ravel(), expected.ravel(), atol=1e-5)
        net.back_prop_gradient(1e-4 * dy)
        np.testing.assert_allclose(
            net.layers[0].gradient.numpy().ravel(), 1e-4 * (dy @ weights[..., :-1]).ravel(), atol=1e-8
        )
