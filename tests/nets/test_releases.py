"""Files of older releases are converted exactly or refused, and no current file is taken for one."""

import numpy as np
import pytest

import neuronet as nn
from neuronet import releases

from .damage import with_integer
from .dump import GOLDEN, OLDER, records, steps

OF_2024, OF_2025 = (OLDER / f"release_{year}_conv_norm_dense" for year in (2024, 2025))


def as_metatrader_s(path):
    path.write_bytes(bytes(32) + path.read_bytes()[32:])
    return path


def first_layers(source, count, path):
    path.write_bytes(with_integer(source.read_bytes(), 44, count)[: records(source)[f"{count - 1}.0"].end])
    return path


@pytest.mark.parametrize(
    ("path", "release"),
    [(OF_2024 / "before.nnw", "2024"), (OF_2024 / "after.nnw", "2024"), (OF_2025 / "after.nnw", "spring 2025")],
)
def test_an_older_file_with_a_norm_is_refused_but_can_be_inspected(path, release):
    with pytest.raises(nn.ModelFileError, match=f"the {release} release.*BatchNorm.*adapting.*Train it again"):
        nn.CNet.load(path)
    assert [layer.size for layer in nn.read_model(path).layers] == [15, 10, 10, 4]
    assert f"the {release} release" in nn.read_model(path).notes[0]


def test_a_2025_file_that_never_ran_cannot_be_told():
    assert "cannot be told" in nn.read_model(OF_2025 / "before.nnw").notes[0]
    assert nn.CNet.load(OF_2025 / "before.nnw").release.name is None


def test_a_2025_convolution_gives_the_outputs_that_its_release_recorded(tmp_path):
    """The recorded net goes on with a norm, which is refused, so the rest is applied here by that release's formula."""
    before, found = OF_2025 / "before.nnw", records(OF_2025 / "before.nnw")
    path = first_layers(OF_2025 / "after.nnw", 2, tmp_path / "conv.nnw")
    weights = found["1.0"].filters.values.read()
    records(path)["1.0"].filters.values.write(weights)
    sums = records(path)["0.0"].output.read().reshape(5, 3) @ weights.reshape(2, 4)[:, :3].T + weights[3::4]
    records(path)["1.0"].output.write(np.maximum(sums.cumsum(1), 0.01 * sums.cumsum(1)).ravel())
    net = nn.CNet.load(path)
    assert net.release.name == releases.OF_2025
    net.save(converted := tmp_path / "converted.nnw")

    norm, (trace, inputs) = found["2.0"], steps(OF_2025)
    dense = norm.weights.values.read().reshape(4, 11)
    scale, shift = norm.table.values.read().reshape(-1, 2).T
    for net in (nn.CNet.load(path), nn.CNet.load(converted)):
        mean, variance = records(before)["2.0"].statistics.read().astype(float).reshape(-1, 2).T
        for step, expected in zip(inputs, trace["y_eval"], strict=True):
            x = net.feed_forward(*step)
            mean += (x - mean) / norm.length
            variance += ((x - mean) ** 2 - variance) / norm.length
            z = dense @ np.append(np.tanh(scale * (x - mean) / np.sqrt(variance) + shift), 1)
            np.testing.assert_allclose(1 / (1 + np.exp(-z)), expected, atol=1e-5)


def test_a_cleared_2025_file_is_told_by_its_clamped_weights(tmp_path):
    path = first_layers(OF_2025 / "after.nnw", 2, tmp_path / "conv.nnw")
    for record in records(path).values():
        record.output.write(0)
    assert "clamped" in nn.read_model(path).notes[0]
    nn.CNet.load(path).save(path)
    assert nn.read_model(path).notes == []  # or it would be converted twice


def test_a_2024_convolution_is_converted_only_without_an_activation(tmp_path):
    data = OF_2024.joinpath("before.nnw").read_bytes()
    end = records(OF_2025 / "before.nnw")["1.0"].end - 4
    conv = records(OF_2025 / "before.nnw")["1.0"]
    (path := tmp_path / "conv.nnw").write_bytes(with_integer(data, 44, 2)[:end])
    with pytest.raises(nn.ModelFileError, match="activated output"):
        nn.CNet.load(path)
    path.write_bytes(with_integer(path.read_bytes(), conv.start + 4, nn.NONE))
    x, weights = np.linspace(-1, 1, 15), conv.filters.values.read().reshape(2, 4)
    first, second = (x.reshape(5, 3) @ weights[:, :3].T + weights[:, 3]).T
    np.testing.assert_allclose(nn.CNet.load(path).feed_forward(x), np.c_[first, second + first].ravel(), atol=1e-6)


@pytest.mark.parametrize("name", ["model_sewresnet_encoder", "spike_resnext_bottleneck", "sdsa", "sdformer_flow"])
def test_the_old_grouped_convolution_is_refused(name, tmp_path):
    (path := tmp_path / "old.nnw").write_bytes((GOLDEN / name / "after.nnw").read_bytes())
    assert nn.read_model(path).release.name == releases.CURRENT
    for conv in (record for record in records(path).values() if record.kind == "MultiWindowsConv"):
        groups, first = len(conv.widths), conv.filters.values.read()[: conv.window_out] + 3e-4  # before its update
        first = np.logaddexp(0, first) if conv.activation == nn.SoftPlus else first
        output = conv.output.read().reshape(-1, groups, conv.window_out)
        output[:, 0], output[:, :2, 0] = first, first[0]
        conv.output.write(output.ravel())
    with pytest.raises(nn.ModelFileError, match=r"first spiking release.*MultiWindowsConv.*Train it again"):
        nn.CNet.load(path)


def test_no_golden_file_is_taken_for_an_older_one():
    assert {nn.read_model(path).release.name for path in GOLDEN.glob("*/*.nnw")} == {None, releases.CURRENT}


def test_stale_or_silent_outputs_are_no_sign_of_an_older_release(tmp_path):
    """A stored input can be newer than the output that follows it, and a spiking layer's can be all zeros."""
    random, path = np.random.default_rng(0), tmp_path / "current.nnw"
    for seed in range(60):
        count, window, filters = (int(n) for n in random.integers((1, 1, 2), 4))
        shape = {"count": count, "window_out": filters, "activation": int(random.integers(-1, 5))}
        conv = {"type": nn.defNeuronConvOCL, "window": window, "step": window}
        grouped = {"type": nn.defNeuronMultiWindowsConvOCL, "windows": [window]}
        net = nn.CNet([{"count": count * window}, shape | (conv if seed % 2 else grouped)], seed=seed)
        y = net.feed_forward(random.normal(size=count * window) * (seed % 4 != 0))
        net.save(path)
        records(path)["0.0"].output.write(random.normal(size=count * window))
        records(path)["1.0"].output.write(y)
        assert nn.read_model(as_metatrader_s(path)).release.name in (None, releases.CURRENT)
