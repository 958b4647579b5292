import errno
import json
import signal
from pathlib import Path

import numpy as np
import pytest

import neuronet as nn
from benchmarks.kills import kill_and_resume
from trajectory.market.symbols import Symbol
from trajectory.store import TrajectoryStore
from trajectory.training import StudyOnlineSettings, Trader, run_test, study_online
from trajectory.training.folder import RunFolder
from trajectory.training.online import OnlineStep
from trajectory.training.record import read_record
from trajectory.training.step import StudyStep

from .samples import BARS, MODEL, before_call, train, weights

STEPS_AN_EPOCH = 28


def ctrl_c(_):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize("step", [10, STEPS_AN_EPOCH + 10])
def test_ctrl_c_saves_and_the_same_call_resumes(trained, tmp_path, monkeypatch, step):
    before_call(monkeypatch, StudyStep, "__call__", step, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert read_record(RunFolder(tmp_path)).job.step == step
    assert "unfinished" in run_test(Trader(tmp_path), BARS).notes[0]
    resumed, straight = train(tmp_path), read_record(RunFolder(trained))
    assert resumed.job.counters == straight.job.counters
    assert resumed.epochs[-1].forecast_loss == pytest.approx(straight.epochs[-1].forecast_loss, rel=0.05)


def test_resuming_between_epochs_gives_the_same_weights(trained, tmp_path, monkeypatch):
    before_call(monkeypatch, StudyStep, "__call__", STEPS_AN_EPOCH, ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path)
    assert train(tmp_path).epochs == read_record(RunFolder(trained)).epochs


def test_a_finished_study_does_nothing_and_more_epochs_go_on(trained, run):
    train(run)
    assert weights(run) == weights(trained)
    assert [epoch.number for epoch in train(run, epochs=3).epochs] == [1, 2, 3]


def test_another_range_goes_on_from_the_nets_and_widens_what_was_seen(run):
    record = train(run, start=int(BARS.time[200]), end=int(BARS.time[350]), epochs=1)
    assert record.trained == (BARS.time[0], BARS.time[349])
    assert len(run_test(Trader(run), BARS).bars) == 50


def poison(step):
    filters = step.nets.encoder["3.projection"].filters
    filters.put([array * np.nan for array in filters.arrays()])


def fail_to_launch(_):
    raise nn.DeviceError("the kernel product failed: OUT_OF_RESOURCES")


@pytest.mark.parametrize(("fault", "message"), [(poison, "layer .*not finite"), (fail_to_launch, "OUT_OF_RES")])
def test_a_failure_names_its_step_and_keeps_the_last_good_model(trained, run, monkeypatch, fault, message):
    before_call(monkeypatch, StudyStep, "__call__", 5, fault)
    with pytest.raises(nn.NeuroNetError, match=f"(?s)stopped at step.*{message}.*intact"):
        train(run, epochs=3)
    assert weights(run) == weights(trained)


def test_a_full_disk_keeps_the_last_good_model(trained, run, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before_call(monkeypatch, nn.CNet, "save", 3, full)
    with pytest.raises(nn.NeuroNetError, match="No space left.*intact"):
        train(run, seed=1)
    assert weights(run) == weights(trained)
    assert sorted(path.name for path in run.iterdir()) == sorted(path.name for path in trained.iterdir())


def test_a_file_held_open_loses_no_training(trained, tmp_path, monkeypatch):
    replace = Path.replace

    def refuse(self, target):
        if target == tmp_path / MODEL.files["encoder"]:
            raise PermissionError(errno.EACCES, "in use")
        return replace(self, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", refuse)
        train(tmp_path, save_every=0.2)
    assert weights(tmp_path) == weights(trained)
    assert run_test(Trader(tmp_path), BARS).bars
    train(tmp_path)
    assert not list(tmp_path.glob("save*")) and weights(tmp_path) == weights(trained)


def test_a_save_cut_at_any_move_is_whole(tmp_path, monkeypatch):
    def save(folder, text, names):
        with folder.saving() as draft:
            for name in names:
                (draft / name).write_text(text, encoding="ascii")

    def die(_):
        raise SystemExit

    for move in range(1, 4):
        folder = RunFolder(tmp_path / str(move))
        with folder.locked():
            save(folder, "old", "abc")
            with monkeypatch.context() as patch, pytest.raises(SystemExit):
                before_call(patch, Path, "replace", move, die)
                save(folder, "new", "abc")
            assert [folder.locate(name).read_text("ascii") for name in "abc"] == ["new"] * 3
            save(folder, "end", "ac")
        assert [(folder.path / name).read_text("ascii") for name in "abc"] == ["end", "new", "end"]


def test_reading_starts_again_if_a_save_comes_between(tmp_path):
    folder, versions = RunFolder(tmp_path), ["1"]

    def load():
        if versions:
            (tmp_path / "run.json").write_text(versions.pop(), encoding="ascii")
            return "mixed"
        return "whole"

    assert folder.read(load) == "whole"


def test_a_killed_study_loads_and_resumes(tmp_path):
    outcomes = kill_and_resume(tmp_path, kills=3)
    assert len(outcomes) == 3 and set(outcomes) <= {"loads", "empty"} and "loads" in outcomes


def test_online_trains_resumes_and_records(trained, run, monkeypatch):
    before_call(monkeypatch, OnlineStep, "__call__", 30, ctrl_c)
    settings = StudyOnlineSettings(end=int(BARS.time[380]))
    with pytest.raises(KeyboardInterrupt):
        study_online(run, BARS, Symbol(), settings)
    errors = json.loads((run / "run.json").read_bytes())["job"]["state"]["errors"]
    assert errors[0] != errors[1]
    record = study_online(run, BARS, Symbol(), settings)
    assert (record.job.step, record.trained[1]) == (80, BARS.time[379])
    assert [name for name, data in weights(run).items() if data == weights(trained)[name]] == ["stfs"]
    with TrajectoryStore(run / "online.h5") as store:
        first, second = store
    assert (len(first), len(second)) == (30, 50)
    assert second.account[0, 1] == pytest.approx(first.account[-1, 1] + 1000 * first.reward[-1, 0])
    assert len(run_test(Trader(run), BARS).bars) == 20
