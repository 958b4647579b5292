import dataclasses
import random
from itertools import pairwise

import pytest

from neuronet.errors import InputError
from trajectory.market.generated import planted_market
from trajectory.market.indicators import IndicatorSettings
from trajectory.sweep import Folds
from trajectory.sweep.plan import make_jobs
from trajectory.trading import Terms

from .helpers import BARS, FOLDS, SETTINGS, SYMBOL, plan


def keys(chosen=None, bars=BARS, symbol=SYMBOL):
    return [job.key for job in make_jobs(chosen or plan(), bars, symbol)[0]]


def with_settings(**changes):
    return plan(settings=dataclasses.replace(SETTINGS, **changes))


def test_default_folds_fill_the_range():
    folds = Folds().cut(range(100, 8103))
    assert [(fold.train, fold.validation, fold.test) for fold in folds] == [
        (range(100, 4103), range(4103, 5103), range(5103, 6103)),
        (range(1100, 5103), range(5103, 6103), range(6103, 7103)),
        (range(2100, 6103), range(6103, 7103), range(7103, 8103)),
    ]


def test_any_folds_are_in_order_and_their_test_windows_adjoin():
    rng, cut = random.Random(0), 0
    for _ in range(500):
        sizes = {
            name: rng.choice([None, rng.randint(2, 400)]) for name in ("train_bars", "validation_bars", "test_bars")
        }
        wanted = Folds(count=rng.choice([None, rng.randint(1, 6)]), anchored=rng.random() < 0.5, **sizes)
        rows = range(rng.randint(0, 50), rng.randint(51, 2000))
        try:
            folds = wanted.cut(rows)
        except InputError as error:
            assert f"too few bars: {len(rows):,}" in str(error)
            continue
        cut += 1
        assert len(folds) == (wanted.count or len(folds))
        assert folds[0].train.start == rows.start and folds[-1].test.stop <= rows.stop
        assert wanted.train_bars or folds[-1].test.stop == rows.stop
        for name, size in sizes.items():
            assert len(getattr(folds[0], name.removesuffix("_bars"))) == size or size is None
        for fold in folds:
            assert fold.train and fold.train.stop == fold.validation.start < fold.validation.stop == fold.test.start
        for before, after in pairwise(folds):
            assert after.test.start == before.test.stop
            assert after.train.start - before.train.start == (0 if wanted.anchored else len(after.test))
    assert cut > 250


@pytest.mark.parametrize(
    "changed",
    [
        lambda: keys(plan({"MaxTP": 900})),
        lambda: keys(plan(models=["SpikingBrain"])),
        lambda: keys(plan(folds=dataclasses.replace(FOLDS, train_bars=339))),
        lambda: keys(with_settings(seed=1)),
        lambda: keys(with_settings(epochs=2)),
        lambda: keys(with_settings(streams=4)),
        lambda: keys(with_settings(rate_scale=0.5)),
        lambda: keys(with_settings(terms=Terms(swap_long=-1))),
        lambda: keys(with_settings(indicators=IndicatorSettings(rsi_period=13))),
        lambda: keys(symbol=dataclasses.replace(SYMBOL, leverage=30)),
        lambda: keys(bars=dataclasses.replace(BARS, spread=BARS.spread + (BARS.time == BARS.time[0]))),
    ],
)
def test_whatever_can_change_a_result_changes_every_key(changed):
    assert not set(changed()) & set(keys())


def test_another_release_changes_every_key(monkeypatch):
    before = keys()
    monkeypatch.setattr("trajectory.sweep.plan.release", lambda: "99.0")
    assert not set(keys()) & set(before)


def test_keys_outlast_what_cannot_change_a_result():
    same = with_settings(device="cpu", save_every=1, terms=Terms(deposit=100), indicators=IndicatorSettings())
    assert keys(same) == keys(plan(pick="sharpe_ratio")) == keys()
    assert keys(plan({"NForecast": [2, "1+1", 3]}, models=["sewresnet", "SEWResNet"])) == keys()
    assert set(keys()) < set(keys(plan({"NForecast": [4, 3, 2]}, seeds=2)))
    assert set(keys()) < set(keys(bars=planted_market(len(BARS) + 40)))


def test_a_combination_that_cannot_be_built_is_left_out_with_its_cause():
    jobs, unbuilt = make_jobs(plan({"NForecast": [2, 0]}), BARS, SYMBOL)
    assert {job.candidate for job in jobs} == {"SEWResNet NForecast=2"}
    assert "NForecast=0 cannot work" in unbuilt["SEWResNet NForecast=0"]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: plan(models=["SEWResNet", "SEWRes"]), "SEWRes is neither a model's name"),
        (lambda: plan({"HistoryBar": [8, 16]}), "HistoryBar"),
        (lambda: plan({"HistoryBars": ["8", ""]}), "HistoryBars lacks a value"),
        (lambda: plan(models=[]), "at least one model"),
        (lambda: plan(seeds=0), "seeds is 0"),
        (lambda: plan(seeds=10**9), "the limit is 10,000"),
        (lambda: plan(pick="luck"), "net_profit, sharpe_ratio, forecast_skill"),
        (lambda: plan(folds=Folds(count=0)), "folds is 0"),
        (lambda: plan(folds=Folds(count=10**9)), "too few bars: 460"),
        (lambda: plan(folds=Folds(test_bars=-5)), "test_bars is -5"),
        (lambda: with_settings(start="2030-01-01"), "there are no bars from 2030"),
    ],
)
def test_a_bad_plan_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        keys(make())
