import csv
import dataclasses
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import neuronet as nn
from trajectory.market.generated import write_export
from trajectory.models import resolve_model
from trajectory.store import TrajectoryStore
from trajectory.trading import Broker
from trajectory.training import Trader, run_test
from trajectory.training.folder import RunFolder

from .samples import BARS, MODEL, SETTINGS, TINY, TINY_OPTIONS, as_metatrader_left_it, neuronet, train, weights

TO = "2020-01-13 12:00"  # bar 300


def refused(*arguments):
    result = neuronet(*arguments)
    assert result.exit_code and not result.stdout
    return result.stderr


def test_the_command_trains_as_python_does_and_test_repeats(trained, data, tmp_path):
    said = neuronet("study", "s3cenet", *TINY_OPTIONS, "--data", data, "--to", TO, "--epochs", 2, "--out", tmp_path)
    assert "Epoch 2/2" in said.stderr and "E1" in said.stderr
    assert weights(tmp_path) == weights(trained)
    first, second = (neuronet("test", tmp_path, "--data", data, "--json").stdout for _ in range(2))
    assert first == second and json.loads(first)["bars"] == 100
    with TrajectoryStore(tmp_path / "test" / "trajectory.h5") as store:
        (trajectory,) = store
    assert 1000 * trajectory.reward.sum() == pytest.approx(json.loads(first)["net_profit"], abs=1e-3)
    assert "overlap" in neuronet("test", tmp_path, "--data", data, "--from", "2020-01-10").stdout.splitlines()[0]


def test_python_is_quiet_and_settings_can_be_pickled(tmp_path, capfd):
    assert pickle.loads(pickle.dumps(SETTINGS)) == SETTINGS
    train(tmp_path, epochs=1)
    assert pickle.loads(pickle.dumps(run_test(Trader(tmp_path), BARS))).firing_rates
    assert capfd.readouterr() == ("", "")


def test_test_uses_the_runs_symbol_and_indicators(data, tmp_path):
    common = ("--data", data, "--to", TO, "--epochs", 1, "--out", tmp_path)
    neuronet("study", "S3CENet", *TINY_OPTIONS, *common, "--rsi-period", 5, "--spread", 3, "--leverage", 500)
    trader = Trader(tmp_path)
    assert (trader.indicators.rsi_period, trader.symbol.spread, trader.symbol.leverage) == (5, 3, 500)
    figures = json.loads(neuronet("test", tmp_path, "--data", data, "--json").stdout)
    assert figures == json.loads(json.dumps(run_test(trader, BARS).summary()))
    assert "other indicators" in refused("test", tmp_path, "--data", data, "--rsi-period", 6)


def test_live_decisions_from_a_sliding_table_are_those_of_test(trained):
    expected, trader = run_test(Trader(trained), BARS[:320]), Trader(trained)
    broker, table = Broker(BARS[:320], trader.symbol, start=300), pd.DataFrame(BARS.columns())
    for action in expected.actions:
        closed = table[broker.newest - 300 + 1 : broker.newest + 1]
        decision = trader.decide(closed, broker.account)
        assert trader.decide(closed, broker.account) == decision
        assert np.array_equal(trader.action, action)
        broker.step(decision)
    assert broker.equities == list(expected.equity)
    with pytest.raises(nn.InputError, match="end before"):
        trader.decide(table[:300], broker.account)
    with pytest.raises(nn.InputError, match="new Trader"):
        run_test(trader, BARS)


def test_the_check_file_is_what_the_bare_nets_compute(trained):
    encoder, actor = (nn.CNet.load(trained / MODEL.files[name]) for name in ("encoder", "actor"))
    encoder.train_mode(False), actor.train_mode(False)
    header, *rows = csv.reader((trained / "check.csv").read_text("ascii").splitlines())
    assert header == ["neuronet-check", "1"] and len(rows) == 15
    for start in range(0, 15, 5):
        state, times, latent, account, action = (np.float32(row[3:]) for row in rows[start : start + 5])
        assert np.array_equal(encoder.feed_forward(state, times), latent)
        assert np.array_equal(actor.feed_forward(account, latent), action)


def test_a_folder_in_use_or_of_another_model_is_refused(trained, run, data):
    common = ("--data", data, "--out", run)
    with RunFolder(run).locked():
        assert "in use" in refused("study", "S3CENet", *TINY_OPTIONS, *common)
    assert "another model: S3CENet" in refused("study", "SEWResNet", *TINY_OPTIONS, *common)
    assert "NSkills=8" in refused("study", "S3CENet", *TINY_OPTIONS, "-DNSkills=12", *common)
    assert "MaxTP=1000" in refused("study", "S3CENet", *TINY_OPTIONS, "-DMaxTP=500", *common)
    assert "not USDJPY" in refused("study", "S3CENet", *TINY_OPTIONS, "--symbol", "USDJPY", *common)
    assert weights(run) == weights(trained)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--epochs", 0], "epochs is 0"),
        (["--from", "2021-01-01"], "no bars from 2021-01-01"),
        (["--to", "soon"], "not a date"),
        (["--to", "2020-01-02"], "too few bars to study: 24"),
        (["--min-balance", 500], "balances"),
    ],
)
def test_bad_study_options_name_their_cause(data, tmp_path, options, message):
    assert message in refused("study", "S3CENet", *TINY_OPTIONS, "--data", data, "--out", tmp_path, *options)


def test_test_refuses_what_does_not_fit(run, data, tmp_path):
    message = refused("test", tmp_path / "none", "--data", data)
    assert str(tmp_path / "none" / "run.json") in message and "neuronet study" in message
    assert "no later bar" in refused("test", run, "--data", data, "--to", TO)
    assert "USDJPY" in refused("test", run, "--data", shutil.copy(data, tmp_path / "USDJPY.csv"))
    write_export(dataclasses.replace(BARS, time=BARS.time[0] + 900 * np.arange(400)), tmp_path / "m15.csv")
    assert "1 h, and these are of 15 min" in refused("test", run, "--data", tmp_path / "m15.csv")
    record = json.loads((run / "run.json").read_bytes())
    for text, cause in (("{", "Expecting"), (json.dumps(record | {"version": 2}), "version 2")):
        (run / "run.json").write_text(text, encoding="utf-8")
        assert cause in refused("test", run, "--data", data)


@pytest.fixture
def bare(trained, tmp_path):
    """Two models' files, as the terminal leaves them."""
    folder = tmp_path / "Files"
    folder.mkdir()
    for file in MODEL.files.values():
        as_metatrader_left_it(shutil.copy(trained / file, folder / file))
    (folder / "OtherEnc.nnw").write_bytes(b"another model")
    return folder


def test_bare_files_are_tested_with_their_model(bare, data):
    assert "Other, S3CENet" in refused("test", bare, "--data", data)
    described = ("test", bare, "--data", data, "--model", "S3CENet", *TINY_OPTIONS)
    assert "another model than the one described" in refused(*described, "-DNSkills=12")
    (bare / MODEL.files["stfs"]).unlink()
    figures = json.loads(neuronet(*described, "--json").stdout)
    assert figures["forecast_skill"] is None and figures["bars"] == 400 - 30
    assert all(any(word in note for note in figures["notes"]) for word in ("E1", "no forecast", "not recorded"))


def test_study_keeps_a_copy_of_metatraders_files(bare):
    originals = {path.name: path.read_bytes() for path in bare.iterdir()}
    assert train(bare, epochs=1).from_metatrader
    kept = [*bare.glob("from-metatrader/*/*"), bare / "OtherEnc.nnw"]
    assert {path.name: path.read_bytes() for path in kept} == originals
    assert not nn.read_model(bare / MODEL.files["encoder"]).from_metatrader


def test_study_never_overwrites_a_file_it_cannot_load(bare):
    actor = bare / MODEL.files["actor"]
    actor.write_bytes(actor.read_bytes()[:500])
    before = weights(bare)
    with pytest.raises(nn.ModelFileError, match="S3CENetAct.nnw"):
        train(bare)
    assert weights(bare) == before


def test_online_starts_from_nothing_and_stops_at_ruin(data, tmp_path):
    options = ("--model", "SEWResNet", *TINY_OPTIONS, "-DTragetUpdate=2", "--commission", 300, "--deposit", 21)
    said = neuronet("study-online", tmp_path, "--data", data, *options, "--leverage", 500, "--min-lot", 0.01).stderr
    assert "Ruin" in said
    assert Trader(tmp_path).model.nets == resolve_model("SEWResNet", TINY).nets


def test_nets_whose_ends_do_not_fit_are_refused(tmp_path):
    model = dataclasses.replace(MODEL, constants=MODEL.constants | {"NForecast": 3})
    with pytest.raises(nn.InputError, match=r"stfs has 18 outputs, but NForecast \* BarDescr is 27"):
        train(tmp_path, model=model)
