import dataclasses
import json
import sys

import pandas as pd
import pytest
from click.testing import CliRunner
from neuronet.scripts.cli import main

from trajectory.market.generated import write_export
from trajectory.sweep import Outcome
from trajectory.sweep.report import write_outcome

from .helpers import BARS, TINY

DEFINES = [f"-D{name}={value}" for name, value in (TINY | {"NForecast": "2,3"}).items()]
OPTIONS = ["--seeds", "1", "--epochs", "1", "--train-bars", "340", "--validation-bars", "40", "--test-bars", "40"]
CONFIG = """
models = ["sewresnet"]  # für später
data = 'EURUSD_H1.csv'
out = "kept"
from = 2020-01-01
seeds = 7
epochs = 1
train-bars = 340
validation_bars = 40
test-bars = 40
anchored = false

[D]
""" + "\n".join(f"{name} = {value}" for name, value in (TINY | {"NForecast": [2, 3]}).items())


@pytest.fixture
def data(tmp_path):
    write_export(BARS, tmp_path / "EURUSD_H1.csv")
    return tmp_path / "EURUSD_H1.csv"


def sweep(*arguments):
    return CliRunner().invoke(main, ["sweep", *map(str, arguments)], catch_exceptions=False)


def test_the_command_is_the_same_sweep_as_python(serial, kept, data):
    result = sweep("SEWResNet", "--data", data, "--out", kept, *DEFINES, *OPTIONS, "--json")
    assert result.exit_code == 0
    assert json.loads(result.stdout) == serial.summary() | {"jobs_run": 0, "jobs_kept": 4}
    assert list(pd.read_csv(kept / "candidates.csv")["candidate"]) == [row["candidate"] for row in serial.table]
    assert len(pd.read_csv(kept / "trades.csv")) == len(serial.winner.trades)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_toml_file_gives_the_options_that_are_not_given(kept, data, tmp_path, encoding):
    (tmp_path / "sweep.toml").write_text(CONFIG, encoding, newline="\r\n")
    result = sweep("--config", tmp_path / "sweep.toml", "--seeds", 1, "--workers", 0)
    assert "Jobs: 4 kept, 0 to run" in result.stderr
    for text in ("SEWResNet NForecast=3", "SEWResNet on EURUSD: 80 bars", "Candidates tried: 2"):
        assert text in result.stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("epoch = 2", "has the key 'epoch'"),
        ("streams = 2.5", "'2.5' is not a valid integer"),
        ("streams = [1, 2]", "streams has the wrong form"),
        ("streams 2", "is not TOML"),
    ],
)
def test_a_bad_toml_file_is_refused(data, tmp_path, line, message):
    (tmp_path / "sweep.toml").write_text(line + CONFIG, "utf-8")
    result = sweep("--config", tmp_path / "sweep.toml")
    assert result.exit_code and message in result.stderr


def test_without_dask_the_command_says_how_to_install_it(data, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    result = sweep("SEWResNet", "--data", data, "--out", tmp_path / "out", *DEFINES, *OPTIONS)
    assert result.exit_code == 1 and 'pip install ".[cluster]"' in result.stderr


def test_when_every_job_fails_there_is_no_winner(data, kept):
    result = sweep("SEWResNet", "--data", data, "--out", kept, "-DHistoryBars=400", "--workers", 0, "--json")
    assert result.exit_code == 1 and "too few bars" in result.stderr
    assert json.loads(result.stdout)["winner"] is None
    assert not (kept / "trades.csv").exists()


def test_users_text_stays_text(serial, tmp_path):
    jobs = [dataclasses.replace(job, candidate="=1+1<img src=x>") for job in serial.jobs[::2]]
    finished = {job.key: dataclasses.replace(serial.finished[job.key], job=job) for job in jobs}
    write_outcome(Outcome(serial.plan, tmp_path, jobs, finished, {}, {"<img src=x>": "<img src=x>"}, 0))
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "=1+1&lt;img src=x&gt;" in page and "<img src=x>" not in page
    for name in ("candidates.csv", "jobs.csv"):
        assert pd.read_csv(tmp_path / name)["candidate"][0] == "'=1+1<img src=x>"
