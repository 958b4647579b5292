import dataclasses

import numpy as np
import pandas as pd
import pytest

from neuronet.errors import NeuroNetError
from trajectory.sweep import run_sweep
from trajectory.sweep.job import run_job
from trajectory.training import Trader, run_test, study

from .helpers import BARS, FOLDS, SETTINGS, SYMBOL, figures, plan, trading


def test_a_job_is_a_study_a_gap_and_two_tests(serial, tmp_path):
    job = serial.jobs[-1]
    assert (job.model.constants["NForecast"], job.fold.train) == (3, range(40, 380))
    study(job.model, BARS, SYMBOL, tmp_path, dataclasses.replace(SETTINGS, start=BARS.time[40], end=BARS.time[377]))
    finished = serial.finished[job.key]
    for kept, start, end in ((finished.validation, 380, BARS.time[420]), (finished.test, 420, None)):
        direct = run_test(Trader(tmp_path), BARS, BARS.time[start], end)
        assert trading(kept) == trading(direct)
        assert (kept.trained, kept.overlap) == ((BARS.time[40], BARS.time[376]), 0)
        np.testing.assert_equal(kept.rasters, direct.rasters)


def test_the_chosen_runs_give_their_test_windows_again(serial):
    pick = serial.picks[-1]
    again = run_test(Trader(serial.run_folder(pick)), BARS, BARS.time[pick.job.fold.test.start])
    assert again.summary() == pick.test.summary()
    assert sorted((serial.folder / "models").iterdir()) == [serial.run_folder(pick) for pick in serial.picks]


def test_a_second_start_runs_no_job_and_needs_no_cluster(serial, kept, monkeypatch):
    monkeypatch.delattr("trajectory.sweep.cluster.local_cluster")
    mine = kept / serial.summary()["picks"][0]["run"] / "run.json"
    mine.write_bytes(b"trained on since")
    again = run_sweep(plan(), BARS, SYMBOL, kept)
    assert [(each.summary()["jobs_run"], each.jobs_kept) for each in (serial, again)] == [(4, 0), (0, 4)]
    assert figures(again) == figures(serial)
    assert mine.read_bytes() == b"trained on since"


def test_a_stopped_sweep_keeps_what_ended_and_a_damaged_file_is_made_again(serial, kept, monkeypatch):
    cut, gone = (kept / "jobs" / f"{job.key}.zip" for job in serial.jobs[:2])
    cut.write_bytes(cut.read_bytes()[:-100])
    gone.unlink()

    def stop_at_the_second(job, bars):
        if job.key == gone.stem:
            raise KeyboardInterrupt
        return run_job(job, bars)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("trajectory.sweep.cluster.run_job", stop_at_the_second)
        run_sweep(plan(), BARS, SYMBOL, kept, workers=0)
    again = run_sweep(plan(), BARS, SYMBOL, kept, workers=0)
    assert again.jobs_kept == 3
    assert figures(again) == figures(serial)


def test_a_test_window_changes_neither_the_model_nor_its_validation(serial, tmp_path):
    later = np.arange(len(BARS)) >= serial.folds[0].test.start
    bars = dataclasses.replace(BARS, tick_volume=BARS.tick_volume * np.where(later, 3, 1))
    first = plan({"NForecast": 2}, folds=dataclasses.replace(FOLDS, count=1))
    (changed,), before = run_sweep(first, bars, SYMBOL, tmp_path, workers=0).picks, serial.finished[serial.jobs[0].key]
    assert trading(changed.validation) == trading(before.validation)
    assert changed.test.summary()["forecast_skill"] != before.test.summary()["forecast_skill"]


def test_a_failed_job_is_reported_with_its_cause_and_tried_again(serial, kept):
    for _ in range(2):
        summary = run_sweep(plan({"HistoryBars": [400, 8]}), BARS, SYMBOL, kept, workers=0).summary()
        assert (summary["jobs_run"], summary["jobs_failed"], summary["jobs_kept"]) == (4, 4, 4)
    cause = summary["failures"]["SEWResNet HistoryBars=400 NForecast=2, seed 0, fold 1"]
    assert "too few bars" in cause
    assert summary["winner"]["hashes"] == serial.summary()["winner"]["hashes"]
    assert pd.read_csv(kept / "jobs.csv")["failure"][0] == cause
    assert "too few bars" in (kept / "report.html").read_text("utf-8")


def test_a_worker_of_another_release_refuses_the_job(serial):
    with pytest.raises(NeuroNetError, match="but the sweep was started with 0.0"):
        run_job(dataclasses.replace(serial.jobs[0], release="0.0"), BARS)
