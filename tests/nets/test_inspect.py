"""`neuronet inspect`, and the mends that a file is said to need."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest
from click.testing import CliRunner

import neuronet as nn
from scripts.cli import main

from .dump import CASES, GOLDEN, records

ENCODER = GOLDEN / "model_sdformerflow_encoder" / "before.nnw"


def inspect(*arguments):
    return CliRunner().invoke(main, ["inspect", *map(str, arguments)])


def test_json_counts_what_the_file_holds():
    found = json.loads(inspect(ENCODER, "--json").stdout)
    running = [record for path, record in records(ENCODER).items() if path.split(".")[1] == "0"]
    trained = [item.values for record in running for item in record.trained()]
    assert found["parameters"] == sum(buffer.read().size for buffer in trained)
    top = [record for record in running if record.path.count(".") == 1]
    assert [layer["bytes"] for layer in found["layers"]] == [record.end - record.start for record in top]
    assert found["layers"][3]["shape"] == [4, 5]
    assert found["layers"][3]["inner"][2]["inner"][0]["path"] == "3.timed.projection"
    assert (found["bytes"], found["from_metatrader"]) == (ENCODER.stat().st_size, True)


def test_text_names_layers_mends_and_the_doubt():
    text = inspect(ENCODER).stdout
    for expected in ("CNeuronSDformerFlow", "encoder.0", "mend D1", "mend E1", "cannot be told"):
        assert expected in text
    assert "encoder.0" not in inspect(ENCODER, "--depth", 0).stdout
    assert "score_neuron" not in text
    assert "score_neuron" in inspect(ENCODER, "--depth", 3).stdout


def test_a_bad_file_gets_one_line(tmp_path):
    (path := tmp_path / "cut.nnw").write_bytes(ENCODER.read_bytes()[:5000])
    result = inspect(path)
    assert result.exit_code == 1
    assert re.fullmatch(r"Error: .*cut.nnw: layer 4.*byte \d+: .*truncated.*\n", result.stderr)


def test_a_large_file_is_not_read_into_memory_and_needs_no_device(tmp_path, monkeypatch):
    conv = {"type": nn.defNeuronConvOCL, "count": 1, "window": 1000, "step": 1000, "window_out": 1000}
    nn.CNet([{"count": 2000}, {"count": 1000}, conv]).save(path := tmp_path / "large.nnw")
    with open(path, "r+b") as file:
        file.write(bytes(32))  # as MetaTrader's, whose weights are searched for signs of its release
    monkeypatch.setenv("NEURONET_DEVICE", "no such device")
    tracemalloc.start()
    try:
        assert "3,002,000" in inspect(path).stdout
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case["forward"].startswith("mended")])
def test_the_mend_that_a_golden_case_relies_on_is_named(name):
    assert CASES[name]["forward"].removeprefix("mended: ") in nn.read_model(GOLDEN / name / "before.nnw").mends


def test_mends_are_named_only_where_they_change_a_result():
    def mends(name):
        return [mend.name for mend in nn.mends_for(nn.check(CASES[name]["description"]))]

    assert mends("conv_rows") == []
    assert "B3" not in mends("sparse_softmax")
    assert "A7" in mends("model_actor_4_heads")
    assert "A7" not in mends("model_actor")


def test_every_mend_is_explained_in_the_manual():
    page = (Path(__file__).parents[2] / "docs" / "metatrader.md").read_text("utf-8")
    assert [name for name in nn.MENDS if f"| {name} |" not in page] == []
