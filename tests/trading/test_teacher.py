import dataclasses

import numpy as np
import pytest
from pytest import approx

from trajectory.market.generated import planted_market
from trajectory.trading import Account, Accounts, Broker, Outcome, Position, Rules, Teacher, Terms, account_vector

from .helpers import EURUSD, FLAT, RULES, bars_of

MARKET = planted_market(3000, 0)


def generator():
    return np.random.default_rng(0)


def oracle(bars, newest, side=0):
    accounts = Accounts(None, np.full(len(newest), 100.0), np.full(len(newest), side))
    return Teacher(bars, EURUSD, RULES).oracle(newest, accounts, generator())


def mirrored(bars):
    return dataclasses.replace(bars, open=3 - bars.open, high=3 - bars.low, low=3 - bars.high, close=3 - bars.close)


def test_some_made_up_accounts_have_just_changed_their_balance():
    made = Teacher(MARKET, EURUSD, RULES).accounts(np.arange(300, 500), generator())
    assert 0.2 < (made.vector[:, 1] != 0).mean() < 0.6


def test_a_made_up_account_is_on_the_scale_of_a_real_one(monkeypatch):
    monkeypatch.setattr("trajectory.trading.teacher.JUST_CLOSED_SHARE", 0)
    newest, compared = np.arange(300, 500), 0
    made = Teacher(MARKET, EURUSD, RULES).accounts(newest, generator())
    assert set(made.side) == {-1, 0, 1}
    for bar, vector, equity, side in zip(newest, *made, strict=True):
        if side and abs(vector[6] + vector[7]) > 1e-4:  # the age is read back through the profit
            balance, lots = float(vector[0]) * 1000, float(vector[4] + vector[5])
            age = round(vector[8] * balance * 10 / abs(equity - balance))
            profit = EURUSD.profit(side * lots, MARKET.open[bar + 1 - age] + side * 8e-5, MARKET.close[bar])
            gain = EURUSD.profit(side * lots, MARKET.open[bar], MARKET.close[bar])
            position = Position(1, side, lots, MARKET.time[bar + 1 - age], profit)
            now = Account(MARKET.time[bar + 1], balance, balance + profit, [position])
            real = account_vector(now, Account(0, balance, now.equity - gain), MARKET.time[bar], RULES)
            assert vector == approx(real, rel=1e-4, abs=1e-5)
            assert EURUSD.margin(lots, MARKET.close[bar]) <= balance / 2
            compared += 1
    assert compared > 50


def test_made_up_equity_stays_positive_on_violent_bars():
    bars = bars_of(*[(0, 5000, 0, 5000), (5000, 5000, 0, 0)] * 50)
    made = Teacher(bars, EURUSD, RULES).accounts(np.arange(100), generator())
    assert made.equity.min() >= 50 / 4 and np.isfinite(made.vector).all()


def test_accounts_read_no_later_bar():
    whole, cut = (Teacher(b, EURUSD, RULES).accounts([0, 5, 99] * 20, generator()) for b in (MARKET, MARKET[:100]))
    np.testing.assert_array_equal(whole.vector, cut.vector)


def test_the_oracle_reads_the_nearest_bar_first():
    rise = [(0, 100, -30, 100), (100, 210, 100, 200), (200, 300, 200, 300)]
    bars = bars_of(FLAT, *rise, *[(300, 300, 150, 150)] * 21)
    assert oracle(bars, [0])[0] == approx([0.011, 0.2, 0.041, 0, 0.041, 0.2])


@pytest.mark.parametrize("side", [-1, 0, 1])
def test_the_oracle_treats_both_sides_alike(side):
    newest = np.arange(2900)
    plain, mirror = oracle(MARKET, newest, side), oracle(mirrored(MARKET), newest, -side)
    assert np.isclose(plain, np.roll(mirror, 3, axis=1), atol=1e-5).all(axis=1).mean() > 0.99
    assert plain.any(axis=1).mean() > 0.5


def first_trade(bars, newest, action, terms):
    broker = Broker(bars[: newest + 257], EURUSD, terms, newest + 1)
    if broker.act(action, RULES) != Outcome.OPENED:
        return None
    while broker.account.positions:
        broker.step()
    return broker.trades["profit"].sum()


def test_the_oracles_new_trades_win():
    newest = np.arange(0, 2900, 10)
    profits = [first_trade(MARKET, n, a, Terms()) for n, a in zip(newest, oracle(MARKET, newest), strict=True)]
    profits = [profit for profit in profits if profit is not None]
    assert len(profits) > 150
    assert min(profits) > 0


def test_the_undiscounted_reward_is_the_brokers_profit():
    rng, terms = generator(), Terms(10_000, commission=3)
    gaps = rng.normal(0, 5e-4, len(MARKET)).round(5)
    moved = {name: getattr(MARKET, name) + gaps for name in ("open", "high", "low", "close")}
    bars = dataclasses.replace(MARKET, **moved, spread=rng.integers(1, 30, len(MARKET)))
    newest, actions = np.arange(2599, 2999), rng.random((400, 6)) * [0.1, 0.6, 0.3, 0.1, 0.6, 0.3]
    rewards = Teacher(bars, EURUSD, Rules(discount=1), terms).reward(newest, actions, 10_000)
    profits = np.array([first_trade(bars, n, action, terms) for n, action in zip(newest, actions, strict=True)], float)
    opened = ~np.isnan(profits)
    assert 100 < opened.sum() < 350
    assert rewards[opened] == approx(profits[opened])
    assert (rewards[~opened] < 0).all()


@pytest.mark.parametrize(
    ("action", "reward"),
    [
        ([0.05, 0.9, 0.8, 0, 0, 0], 0.05 * (90 + 100 / 2 - 40 / 4)),
        ([0, 0, 0, 0.05, 0.9, 0.8], 0.05 * (-110 - 100 / 2 + 40 / 4)),
        ([0.005, 0.9, 0.8, 0, 0, 0], -100 * 100 / (2 * 1100.1)),
        ([0.5, 0.9, 0.8, 0, 0, 0], -100 * 0.5),
        ([0.05, 0.9, 0.005, 0, 0, 0], -100 * 0.05),
        ([0.05, 0.5, 0.8, 0, 0, 0], -100 * 0.05),
    ],
)
def test_the_reward_starts_at_the_next_bar_and_discounts_later_ones(action, reward):
    bars = bars_of(FLAT, (0, 100, 0, 100), (100, 200, 100, 200), (200, 200, 160, 160))
    teacher = Teacher(bars, EURUSD, RULES)
    assert teacher.reward([0, 3], [action] * 2, [100, 100]) == approx([reward, 0])
    assert teacher.reward(0, action, 100) == approx(reward)
    assert teacher.reward([0], [[action]] * 3, [100]) == approx(np.full((3, 1), reward))


def test_the_oracle_has_nothing_to_say_after_the_last_bar():
    assert not any(oracle(MARKET, [2999], side).any() for side in (-1, 0, 1))
