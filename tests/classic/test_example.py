"""A model with a loop of its own: `study` points to the example, which trains it."""

import runpy
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import neuronet as nn
from benchmarks import published
from scripts.study_command import command as study
from trajectory.market.generated import planted_market

EXAMPLE = Path(__file__).parents[2] / "examples" / "train_imported.py"
SOURCE = """
CLayerDescription *Added(CArrayObj *net, int type, int count)
  {
   CLayerDescription *layer = new CLayerDescription();
   layer.type = type;
   layer.count = count;
   layer.activation = None;
   net.Add(layer);
   return layer;
  }
bool CreateDescriptions(CArrayObj *agent)
  {
   Added(agent, defNeuronBaseOCL, 9);
   Added(agent, defNeuronBatchNormOCL, 9);
   CLayerDescription *layer = Added(agent, defNeuronEmbeddingOCL, 3);
   int windows[] = {4, 5};
   ArrayCopy(layer.windows, windows);
   layer.window_out = 8;
   layer = Added(agent, defNeuronMLMHAttentionOCL, 6);
   layer.window = 8;
   layer.window_out = 4;
   layer = Added(agent, defNeuronConcatenate, 16);
   layer.step = 12;
   return true;
  }
"""


@pytest.fixture
def files(tmp_path):
    (tmp_path / "Trajectory.mqh").write_text(SOURCE, encoding="utf-8")
    table = pd.DataFrame(planted_market(3000).columns())
    table.assign(time=pd.to_datetime(table["time"], unit="s")).to_csv(tmp_path / "bars.csv", index=False)
    return str(tmp_path / "Trajectory.mqh"), str(tmp_path / "bars.csv")


def run_example(*arguments):
    return CliRunner().invoke(runpy.run_path(str(EXAMPLE))["main"], arguments)


def test_the_example_finds_a_planted_signal_and_keeps_its_net(files, tmp_path):
    arguments = (*files, "--net", "agent", "--epochs", "2", "--out", str(tmp_path / "agent.nnw"))
    result = run_example(*arguments)
    assert float(result.output.split()[-1]) > 0.15, result.output  # the best possible is 0.36
    assert nn.read_model(tmp_path / "agent.nnw").layers[-1].size == 1
    assert "must be a new file" in run_example(*arguments).output


def test_the_example_lists_the_nets(files):
    assert "only: agent" in run_example(*files, "--net", "actor").output


def test_study_points_to_the_example(files, tmp_path):
    with pytest.raises(nn.InputError, match="training loop of its own.*examples/train_imported.py"):
        CliRunner().invoke(
            study, [files[0], "--data", files[1], "--out", str(tmp_path / "run")], catch_exceptions=False
        )


def test_the_survey_names_what_is_missing(files, tmp_path):
    (tmp_path / "Other").mkdir()
    other = SOURCE.replace("defNeuronMLMHAttentionOCL", "defNeuronXCiTOCL")
    (tmp_path / "Other" / "Trajectory.mqh").write_text(other, encoding="utf-8")
    output = CliRunner().invoke(published.main, [str(tmp_path)]).output
    assert "not ported: defNeuronXCiTOCL" in output
    assert "1 of 2 work" in output
