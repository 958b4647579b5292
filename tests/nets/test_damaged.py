"""Files that are cut, corrupted or foreign: each is refused with its place, or is a net that runs."""

import random
import re
import struct
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import neuronet as nn
from neuronet.inspection import summary

from .damage import KINDS, damage_of, with_integer
from .dump import CASES, GOLDEN, records

DENSE = GOLDEN / "dense_tanh" / "before.nnw"
MOST_BYTES = 50e6


@pytest.fixture
def saved(tmp_path):
    def save(data):
        (path := tmp_path / "damaged.nnw").write_bytes(data)
        return path

    return save


def refusal(path):
    with pytest.raises(nn.ModelFileError) as caught:
        nn.CNet.load(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def run(path):
    summary(nn.read_model(path))
    net = nn.CNet.load(path)
    with suppress(nn.NonFiniteError):  # damage can leave a weight that is finite but huge
        y = net.feed_forward(np.full(net.layers[0].size, 0.3), np.ones(net.second_gradient.size))
        assert y.shape == (net.layers[-1].size,)
        net.back_prop(np.zeros_like(y))
        net.finish()


@pytest.mark.parametrize("kind", KINDS)
def test_damage_gives_an_error_with_its_place_or_a_net_that_runs(kind, saved):
    dice = random.Random(kind)
    files = [path for path in sorted(GOLDEN.glob("*/*.nnw")) if path.stat().st_size < 60_000]
    refusals = []
    for _ in range(150):
        path = saved(getattr(damage_of(dice.choice(files)), kind)(dice))
        try:
            run(path)
        except nn.ModelFileError as error:
            refusals.append(str(error))
    assert refusals
    assert [text for text in refusals if not re.match(rf"{re.escape(str(path))}: .*byte \d+: ", text)] == []


@pytest.mark.parametrize("name", ["model_actor", "spiking_brain", "stfs_head", "pooling", "multi_windows_conv"])
def test_a_huge_number_in_any_field_allocates_little(name, saved):
    damage = damage_of(GOLDEN / name / "after.nnw")
    tracemalloc.start()
    try:
        for offset in random.Random(0).sample(damage.fields, min(len(damage.fields), 15)):
            with suppress(nn.ModelFileError):
                summary(nn.read_model(saved(with_integer(damage.data, offset, 2**27))))
        assert tracemalloc.get_traced_memory()[1] < MOST_BYTES
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("from_metatrader", [True, False])
def test_every_cut_is_refused(from_metatrader, saved, tmp_path):
    """Without its last four bytes, a file that ends in a convolution has the layout of the 2024 release."""
    path = GOLDEN / "conv_first" / "after.nnw"
    if not from_metatrader:
        nn.CNet.load(path).save(path := tmp_path / "ours.nnw")
    data = path.read_bytes()
    for length in [*range(0, len(data), 7), *range(len(data) - 8, len(data))]:
        assert re.search(r"byte \d+: .*(truncated|empty|too short)", refusal(saved(data[:length])))


def test_empty_and_foreign_files(saved):
    assert "is empty" in refusal(saved(b""))
    assert "byte 32: this is not a .nnw file" in refusal(saved(b"time,open,high,low,close\n" * 9))


@pytest.mark.parametrize(("type_id", "name"), [(0x8073, "defNeuronSSCNN (id 0x8073)"), (0x1234, "(id 0x1234)")])
def test_a_class_that_is_not_ported_is_named(type_id, name, saved):
    start = records(DENSE)["1.0"].start
    message = refusal(saved(with_integer(DENSE.read_bytes(), start, type_id)))
    assert f"layer 1, byte {start}: " in message
    assert name in message


def test_neighbours_that_do_not_fit_are_named(saved):
    path = GOLDEN / "batch_norm" / "before.nnw"
    damage, other = damage_of(path), damage_of(GOLDEN / "transpose" / "before.nnw")
    norm = next(record for record in damage.records.values() if record.kind == "BatchNorm")
    stranger = next(record for record in other.records.values() if record.kind == "Transpose")
    message = refusal(
        saved(damage.data[: norm.start] + other.data[stranger.start : stranger.end] + damage.data[norm.end :])
    )
    assert f"layer {norm.path[0]} (CNeuronTransposeOCL), byte {norm.start}: " in message
    assert f"takes {stranger.size} values, but gets {norm.size}" in message


def test_a_wrong_count_of_layers_loses_none_silently(saved):
    assert "more follows" in refusal(saved(with_integer(DENSE.read_bytes(), 44, 2)))


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_weights_that_are_not_finite_are_named(value, saved):
    path = GOLDEN / "spike_conv_block" / "before.nnw"
    conv, data = records(path)["2.0.conv"], bytearray(path.read_bytes())
    struct.pack_into("<f", data, conv.filters.values.offset, value)
    assert f"layer 2.conv (CNeuronConvOCL), byte {conv.start}: its weights are not finite" in refusal(saved(data))


def test_too_few_filters_for_the_views_of_stfs(saved, tmp_path):
    stfs = damage_of(GOLDEN / "stfs" / "before.nnw")
    conv = {"type": nn.defNeuronConvOCL, "count": 15, "window": 5, "step": 5, "window_out": 3}
    nn.CNet([{"count": 75}, conv]).save(donor := tmp_path / "donor.nnw")
    old, new = stfs.records["2.0.spatial"], records(donor)["1.0"]
    data = stfs.data[: old.start] + donor.read_bytes()[new.start :] + stfs.data[old.end :]
    assert "needs 5 sets of filters, and has 1" in refusal(saved(data))


def test_a_description_that_disagrees():
    model, description = nn.read_model(GOLDEN / "conv_first" / "before.nnw"), CASES["conv_first"]["description"]
    first, conv = description
    assert "2 layers, and the description 3" in model.disagreement([*description, {"count": 1}])
    assert "layer 1 has the size 20 in the file, and 15" in model.disagreement([first, conv | {"window_out": 3}])
    assert "activation LReLU in the file, and TANH" in model.disagreement([first, conv | {"activation": "TANH"}])
    assert "step 3 in the file, and 2" in model.disagreement([first, conv | {"step": 2}])
