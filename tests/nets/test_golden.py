"""The golden cases, by the procedure and to the tolerances of tests/golden/README.md."""

import numpy as np
import pytest

import neuronet as nn

from .dump import CASES, GOLDEN, buffers, counters, records, shapes, steps

EXACT = 2e-5  # with an Adam epsilon of 1e-16
OPTIMIZER_SHARE = 0.002


def cases(wanted=lambda case: True):
    return pytest.mark.parametrize("name", [name for name, case in CASES.items() if wanted(case)])


def load(name, file="before.nnw"):
    return nn.CNet.load(GOLDEN / name / file, noise=False)


def assert_output(y, expected):
    assert y.shape == expected.shape
    assert np.max(np.abs(y - expected) / np.maximum(1, np.abs(expected))) <= 1e-4


def assert_close(found, expected, limit, what=""):
    np.testing.assert_allclose(found, expected, rtol=0, atol=limit, equal_nan=False, err_msg=str(what))


def assert_same_records(found, expected):
    assert shapes(found) == shapes(expected)
    assert counters(found) == counters(expected)


def test_the_cases_are_there():
    assert len(CASES) == 101


@cases()
def test_inference(name):
    net, (trace, inputs) = load(name), steps(GOLDEN / name)
    net.train_mode(False)
    for step, expected in zip(inputs, trace["y_eval"], strict=True):
        assert_output(net.feed_forward(*step), expected)


@cases(lambda case: case["first_train_output"])
def test_first_output_in_training(name):
    trace, inputs = steps(GOLDEN / name)
    assert_output(load(name).feed_forward(*inputs[0]), trace["y_train"][0])


@cases(lambda case: case["train"] == "exact")
def test_training(name, tmp_path):
    net, (trace, inputs) = load(name), steps(GOLDEN / name)
    for t, step in enumerate(inputs):
        assert_close(net.feed_forward(*step), trace["y_train"][t], EXACT, t)
        net.back_prop(trace["target"][t])
        assert_close(net.layers[1].gradient.numpy(), trace["grad"][t], EXACT, t)
    net.save(saved := tmp_path / "after.nnw")
    assert_same_records(saved, GOLDEN / name / "after.nnw")
    ours = buffers(saved)
    for key, expected in buffers(GOLDEN / name / "after.nnw").items():
        assert_close(ours[key], expected, EXACT if key[2] == "values" else OPTIMIZER_SHARE * abs(expected).max(), key)


@pytest.mark.parametrize("file", sorted(path.relative_to(GOLDEN) for path in GOLDEN.glob("*/*.nnw")), ids=str)
def test_load_then_save_keeps_all_but_the_free_fields(file, tmp_path):
    nn.CNet.load(GOLDEN / file).save(saved := tmp_path / "saved.nnw")
    assert_same_records(saved, GOLDEN / file)
    ours = buffers(saved)
    for key, expected in buffers(GOLDEN / file).items():
        assert ours[key].tobytes() == expected.tobytes(), key


@cases(lambda case: case["description"])
def test_a_described_net_saves_the_original_s_records(name, tmp_path):
    nn.CNet(CASES[name]["description"]).save(saved := tmp_path / "fresh.nnw")
    assert shapes(saved) == shapes(GOLDEN / name / "before.nnw")
    assert nn.read_model(GOLDEN / name / "before.nnw").disagreement(CASES[name]["description"]) is None


@pytest.mark.parametrize("tau", [1, 0.01])
def test_soft_update(tau, tmp_path):
    folder, net = GOLDEN / "soft_update", load("soft_update")
    net.weights_update(load("soft_update", "source.nnw"), tau)
    net.save(saved := tmp_path / "updated.nnw")
    before, source, recorded = (buffers(folder / f"{file}.nnw") for file in ("before", "source", f"tau_{tau}"))
    optimizers = {path: record.optimization for path, record in records(saved).items()}
    for key, found in buffers(saved).items():
        path, field, part = key
        is_table = field in ("table", "statistics")
        blend = before[key] + tau * (source[key] - before[key]) if part == "values" or is_table else before[key]
        assert_close(found, blend, 1e-6, key)
        if tau == 1 or is_table or (optimizers[path] == nn.SGD and part == "values"):  # its Adam blend is broken
            assert_close(found, recorded[key], 1e-6, key)


WORKED_EXAMPLE = bytes(32) + bytes.fromhex("""
    ffffffff ffffffff 88770000 02000000  ffffffff ffffffff 87770000 01000000
    83780000 ffffffff 01000000 10270000 01000000 01000000
    ffffffff ffffffff 82780000 02000000 0000803f 0000803f
    ffffffff ffffffff 82780000 02000000 0000803f 0000803f
    ffffffff ffffffff 82780000 02000000 00000000 00000000  01000000
    ffffffff ffffffff 82780000 03000000 0000003f 000080bf 0000803e
    ffffffff ffffffff 82780000 03000000 00000000 00000000 00000000
    ffffffff ffffffff 82780000 03000000 00000000 00000000 00000000
    ffffffff ffffffff 87770000 01000000  83780000 00000000 01000000 10270000 01000000 01000000
    ffffffff ffffffff 82780000 01000000 0000803f
    ffffffff ffffffff 82780000 01000000 0000803f
    ffffffff ffffffff 82780000 01000000 00000000  00000000
""")


def test_a_small_file_as_the_original_writes_it(tmp_path):
    (theirs := tmp_path / "theirs.nnw").write_bytes(WORKED_EXAMPLE)
    assert nn.CNet.load(theirs).feed_forward([1, 0.5]) == pytest.approx([np.tanh(0.25)], abs=1e-6)

    base = nn.defNeuronBaseOCL
    net = nn.CNet([{"type": base, "count": 2, "activation": "None"}, {"type": base, "count": 1}])
    net.layers[0].weights.assign([0.5, -1, 0.25])
    net.save(ours := tmp_path / "ours.nnw")
    written = bytearray(ours.read_bytes())
    for free in (slice(0, 32), slice(104, 112), slice(128, 136), slice(324, 328)):  # header, Output and PrevOutput
        written[free] = WORKED_EXAMPLE[free]
    assert written == WORKED_EXAMPLE
    assert nn.read_model(theirs).from_metatrader
    assert not nn.read_model(ours).from_metatrader


# The original's TrainMode does not go into these, so nothing would ever set a flag inside them again.
KEEP_THE_MODE_TO_THEMSELVES = {
    *("Params", "SpikeConv", "GateLineAttention", "STFS", "Mamba4Cast", "PositionEncoder", "TransposeVRC"),
    *("SelfAttention", "CrossAttention", "AttentionPooling", "MHFeedForward"),
}


def is_reached_by_train_mode(path, found):
    number, element, *inner = path.split(".")
    prefixes = (".".join([number, element, *inner[:depth]]) for depth in range(len(inner) + 1))
    *owners, record = [found[prefix] for prefix in prefixes if prefix in found]
    return (
        element == "0"
        and not any(owner.kind in KEEP_THE_MODE_TO_THEMSELVES for owner in owners)
        and not any(each.kind in ("MSRes", "SDSA") for each in [*owners, record])
        and not any(
            owner.kind == "SparseAttention" and path.startswith((f"{owner.path}.conv", f"{owner.path}.levels"))
            for owner in owners
        )
    )


@cases()
def test_saving_in_inference_mode_freezes_nothing_for_good(name, tmp_path):
    net = load(name)
    net.train_mode(False)
    net.save(saved := tmp_path / "inference.nnw")
    found = records(saved)
    frozen = {path for path, record in found.items() if not record.training}
    assert frozen == {path for path in found if is_reached_by_train_mode(path, found)}


def test_a_top_level_msres_loads_in_the_mode_it_was_saved_in(tmp_path):
    net, (trace, inputs) = load("ms_res"), steps(GOLDEN / "ms_res")
    net.train_mode(False)
    net.save(saved := tmp_path / "inference.nnw")
    net = nn.CNet.load(saved)
    for step, expected in zip(inputs, trace["y_eval"], strict=True):
        assert_output(net.feed_forward(*step), expected)
