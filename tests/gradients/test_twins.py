"""The twins are the judge of our gradients, so the golden cases judge them first."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from benchmarks.twins import TwinNet

GOLDENS = sorted(case.parent for case in (Path(__file__).parents[1] / "golden").glob("*/case.json"))
each_golden = pytest.mark.parametrize("golden", GOLDENS, ids=lambda golden: golden.name)


def feed(twin, trace, step):
    return twin(*(twin.builder.tensor(trace[name][step][None]) for name in ("x", "x2") if name in trace))


@each_golden
@pytest.mark.parametrize("reference", [True, False], ids=["reference", "peer"])
def test_inference(golden, reference):
    twin, trace = TwinNet(golden / "before.nnw", reference=reference).eval(), np.load(golden / "trace.npz")
    with torch.no_grad():
        found = np.concatenate([feed(twin, trace, step) for step in range(len(trace["x"]))])
    assert found == pytest.approx(trace["y_eval"], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize(
    "golden",
    [golden for golden in GOLDENS if json.loads((golden / "case.json").read_bytes())["first_train_output"]],
    ids=lambda golden: golden.name,
)
def test_first_training_output(golden):
    twin, trace = TwinNet(golden / "before.nnw", reference=True), np.load(golden / "trace.npz")
    assert feed(twin, trace, 0).detach().numpy()[0] == pytest.approx(trace["y_train"][0], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("reference", [True, False], ids=["reference", "peer"])
def test_streams_enter_the_statistics_in_order(reference):
    file = GOLDENS[0].parent / "batch_norm" / "before.nnw"
    together, in_turn = TwinNet(file, 5, reference=reference), TwinNet(file, reference=reference)
    x = together.builder.tensor(np.random.default_rng(0).normal(size=(5, 5)))
    together(x)
    for sample in x:
        in_turn(sample[None])
    torch.testing.assert_close(together.state_dict(), in_turn.state_dict())
