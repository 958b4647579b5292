"""Picking and the table, on jobs whose forecast skills are made up."""

import dataclasses
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from trajectory.sweep import Folds, Outcome
from trajectory.sweep.job import Finished
from trajectory.sweep.plan import make_jobs

from ..trading.helpers import momentum, run
from .helpers import BARS, SYMBOL, plan

PLAN = plan({"NForecast": [2, 3, 4]}, seeds=2, folds=Folds(count=3), pick="forecast_skill")
SHAPE = (3, 3, 2)  # folds, candidates, seeds: the order of the jobs
JOBS = make_jobs(PLAN, BARS, SYMBOL)[0]


@cache
def traded(rows):
    bars = BARS[rows.start - 1 : rows.stop]
    return run(bars, momentum(bars))


def outcome(validation, test=0.0):
    """A job whose validation skill is NaN has failed."""

    def result(job, rows, skill):
        errors = np.tile([[1 - skill], [1]], job.model.constants["NForecast"])
        return dataclasses.replace(traded(rows), forecast_errors=errors, trained=(0, 1))

    skills = zip(JOBS, np.ravel(validation), np.broadcast_to(test, SHAPE).ravel(), strict=True)
    finished = {
        job.key: Finished(job, Path(), result(job, job.fold.validation, first), result(job, job.fold.test, second))
        for job, first, second in skills
        if not np.isnan(first)
    }
    return Outcome(PLAN, Path(), JOBS, finished, {}, {}, 0)


def picked(outcome):
    return [(pick.job.model.constants["NForecast"] - 2, pick.job.settings.seed) for pick in outcome.picks]


def test_the_best_mean_so_far_picks_the_candidate_and_the_fold_picks_its_seed():
    validation = [
        [[0.3, 0.4], [0.9, -0.9], [0.0, 0.0]],  # one lucky seed does not win
        [[0.2, 0.1], [0.0, 0.0], [0.3, 0.3]],  # nor does one good fold
        [[0.0, 0.0], [0.0, 0.0], [0.3, 0.4]],
    ]
    assert picked(outcome(validation)) == [(0, 1), (0, 0), (2, 1)]


def test_no_test_window_and_no_later_fold_has_a_say_in_a_pick():
    rng = np.random.default_rng(0)
    for _ in range(20):
        validation, fold = rng.uniform(-1, 1, SHAPE), rng.integers(3)
        before = picked(outcome(validation, rng.uniform(-1, 1, SHAPE)))
        validation[fold + 1 :] = rng.uniform(-1, 1, SHAPE)[fold + 1 :]
        assert picked(outcome(validation, rng.uniform(-1, 1, SHAPE)))[: fold + 1] == before[: fold + 1]


def test_the_winner_is_the_picks_test_windows_whatever_their_forecast_lengths():
    validation, test = np.zeros(SHAPE), np.full(SHAPE, 0.9)
    validation[0, 0, 0], validation[1, 2, 1], validation[2, 2, 0] = 0.1, 0.5, 0.1
    test[0, 0, 0], test[1, 2, 1], test[2, 2, 0] = 0.1, 0.2, 0.6
    swept = outcome(validation, test)
    winner = swept.summary()["winner"]
    assert winner["forecast_skill_by_horizon"] == pytest.approx([0.3, 0.3])
    assert winner["bars"] == sum(len(fold.test) for fold in swept.folds)
    assert winner["net_profit"] == pytest.approx(sum(traded(fold.test).trades["profit"].sum() for fold in swept.folds))
    assert winner["candidate"] == "SEWResNet NForecast=4"
    assert "Candidates tried: 3; seeds of each: 2" in winner["notes"][0]


def test_the_table_has_mean_and_deviation_over_seeds_best_on_validation_first():
    validation, test = np.zeros(SHAPE), np.full(SHAPE, 0.9)
    validation[:, 1], test[:, 1] = [[0.1, 0.3], [0.2, 0.4], [0.3, 0.5]], [-0.1, -0.5]
    first = outcome(validation, test).table[0]
    assert (first["candidate"], first["seeds"], first["folds_picked"]) == ("SEWResNet NForecast=3", 2, 3)
    assert (first["validation_mean"], first["validation_sd"]) == pytest.approx((0.3, 0.02**0.5))
    assert (first["test_forecast_skill_mean"], first["test_forecast_skill_sd"]) == pytest.approx((-0.3, 0.08**0.5))


def test_failed_jobs_do_not_flatter_a_candidate():
    validation = np.zeros(SHAPE)
    validation[:, 0], validation[:, 1] = [0.9, np.nan], 0.1
    swept = outcome(validation)
    assert picked(swept) == [(1, 0)] * 3
    assert (swept.table[-1]["seeds"], swept.table[-1]["jobs_failed"]) == (1, 3)
