"""Every backward pass against autograd."""

import shutil
from pathlib import Path

import pytest

from benchmarks.twins.nnw import ADAM, LAYOUTS, read_layers, read_trained

from .cases import ACTIVATIONS, CASES, conv, dense
from .classic_cases import CLASSIC_CASES
from .comparison import compare_with_autograd, describe, write_net
from .test_twins import GOLDENS

each_stream_count = pytest.mark.parametrize("streams", [1, 3])


def uses_adam(file):
    return all(weights.optimization == ADAM for weights in read_trained(file).values())


# Its scores nearly tie on any random input. The described case SpikeSparseAttention_67 has as many rows.
UNDECIDABLE = "spike_sparse_attention_67"
ADAM_GOLDENS = [golden for golden in GOLDENS if uses_adam(golden / "before.nnw") and golden.name != UNDECIDABLE]


@each_stream_count
@pytest.mark.parametrize("name", CASES)
def test_described(name, streams, tmp_path):
    compare_with_autograd(write_net(describe(*CASES[name]), tmp_path / "before.nnw"), streams)


@each_stream_count
@pytest.mark.parametrize("golden", ADAM_GOLDENS, ids=lambda golden: golden.name)
def test_loaded(golden, streams, tmp_path):
    compare_with_autograd(Path(shutil.copyfile(golden / "before.nnw", tmp_path / "before.nnw")), streams)


@each_stream_count
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_limits_and_clips(activation, streams, tmp_path):
    layers = describe(21, conv(3, 7, 17, activation=activation), dense(33, activation), dense(17, activation))
    compare_with_autograd(write_net(layers, tmp_path / "before.nnw"), streams, error=0.1, spread=5)


def test_every_class_is_compared():
    files = [golden / "before.nnw" for golden in ADAM_GOLDENS]
    loaded = {record.kind for file in files for layer in read_layers(file) for record in layer.walk()}
    described = {int(layer.type) for case in (CASES | CLASSIC_CASES).values() for layer in describe(*case)}
    assert not [
        type_id for type_id, text in LAYOUTS.items() if text.split()[0] not in loaded and type_id not in described
    ]
