import math

import numpy as np
import pytest

from neuronet.errors import InputError
from trajectory.market.symbols import Symbol
from trajectory.trading import (
    LONG,
    SHORT,
    Account,
    Close,
    Modify,
    Open,
    Outcome,
    Position,
    Quote,
    Rules,
    Terms,
    account_vector,
    decide,
    intent,
)

from .helpers import EURUSD, HOUR, MONDAY, RULES

QUOTE = Quote(1.1, 1.1001)


def decided(action, *positions, symbol=EURUSD):
    return decide(np.float32(action), Account(MONDAY, 100, 100, positions), QUOTE, symbol, HOUR, RULES)


def held(ticket, lots, side=LONG, bars_ago=1, **fields):
    return Position(ticket, side, lots, MONDAY - bars_ago * HOUR, **fields)


def test_volumes_are_netted_and_levels_measured_from_the_entry_price():
    assert decided([0.05, 0.3, 0.2, 0.024, 0.9, 0.9]) == ([Open(LONG, 0.03, 1.0981, 1.1031)], Outcome.OPENED)
    assert decided([0.026, 0.9, 0.9, 0.05, 0.3, 0.2]) == ([Open(SHORT, 0.02, 1.102, 1.097)], Outcome.OPENED)


def test_the_minimum_lot_in_float32_trades():
    assert decided([0.01, 0.3, 0.2, 0, 0, 0]).orders[0].lots == 0.01


def test_volume_keeps_to_the_lot_limits():
    symbol = Symbol(min_lot=0.1, lot_step=0.05, max_lot=0.5)
    assert [decided([v, 0.3, 0.2, 0, 0, 0], symbol=symbol).orders[0].lots for v in (0.12, 0.13, 1)] == [0.1, 0.15, 0.5]


@pytest.mark.parametrize(
    ("action", "outcome"),
    [
        ([0.5, 0.3, 0.2, 0.495, 0.3, 0.2], Outcome.SMALL_VOLUME),
        ([0.02, 0.022, 0.015, 0, 0, 0], Outcome.CLOSE_STOPS),
        ([0.02, 0.3, 0.011, 0, 0, 0], Outcome.CLOSE_STOPS),
    ],
)
def test_an_action_that_cannot_trade_closes_everything_last_first(action, outcome):
    assert decided(action, held(1, 0.01), held(2, 0.02)) == ([Close(2, 0.02), Close(1, 0.01)], outcome)


def test_a_reversal_closes_before_it_opens():
    orders = decided([0.01, 0.3, 0.2, 0, 0, 0], held(1, 0.02, SHORT)).orders
    assert orders == [Close(1, 0.02), Open(LONG, 0.01, 1.0981, 1.1031)]


@pytest.mark.parametrize("steps", range(2, 40))
def test_one_lot_step_is_never_skipped(steps):
    lots = steps / 100
    assert decided([lots + 0.01, 0.3, 0.2, 0, 0, 0], held(1, lots)).orders[0].lots == 0.01
    assert decided([lots - 0.01, 0.3, 0.2, 0, 0, 0], held(1, lots)).orders == [Close(1, 0.01)]


def test_a_stop_beyond_the_take_blocks_opening_only():
    positions = held(1, 0.01), held(2, 0.03), held(3, 0.01)
    assert decided([0.09, 0.3, 0.299, 0, 0, 0], *positions) == ([], Outcome.STOP_BEYOND_TAKE)
    assert decided([0.02, 0.3, 0.299, 0, 0, 0], *positions) == ([Close(1, 0.01), Close(2, 0.02)], Outcome.HOLDING)


@pytest.mark.parametrize(
    ("position", "orders"),
    [
        ({"bars_ago": 4, "stop": 1.09, "take": 1.2}, []),
        ({"bars_ago": 9, "stop": 1.09, "take": 1.2, "update_time": MONDAY - HOUR}, []),
        ({"bars_ago": 5, "stop": 1.0981, "take": 1.1031}, []),
        ({"bars_ago": 5, "stop": 1.09809, "take": 1.1031}, [Modify(1, 1.0981, 1.1031)]),
        ({"bars_ago": 5, "stop": 1.099, "take": 1.2}, [Modify(1, 1.099, 1.1031)]),
    ],
)
def test_stops_trail_after_five_bars_and_never_loosen(position, orders):
    assert decided([0.01, 0.3, 0.2, 0, 0, 0], held(1, 0.01, **position)).orders == orders


def test_a_short_without_a_stop_gets_one():
    assert decided([0, 0, 0, 0.01, 0.3, 0.2], held(1, 0.01, SHORT, 5, take=1.097)).orders == [Modify(1, 1.102, 1.097)]


def test_the_array_form_agrees_with_single_decisions():
    actions = np.float32(np.random.default_rng(0).random((2, 100, 6)) ** 3)
    wanted = intent(actions, QUOTE, EURUSD, RULES)
    assert len(np.unique(wanted.outcome)) == 4
    for at in np.ndindex(2, 100):
        side, lots, stop, take, outcome = (field[at] for field in wanted)
        orders = [Open(side, round(lots, 8), stop, take)] if outcome == Outcome.OPENED else []
        assert decided(actions[at]) == (orders, outcome)


def test_the_account_vector():
    positions = held(1, 0.02, bars_ago=10, profit=4), held(2, 0.01, profit=1), held(3, 0.05, SHORT, 20, profit=-3)
    time = MONDAY - HOUR
    vector = account_vector(Account(MONDAY, 110, 112, positions), Account(time, 100, 80), time, RULES)
    clock = [
        f(2 * math.pi * time / (days * 86400))
        for f, days in ((math.sin, 365), (math.cos, 30), (math.sin, 7), (math.sin, 1))
    ]
    assert vector.dtype == np.float32
    np.testing.assert_allclose(vector, [0.11, 0.1, 1.12, 0.4, 0.03, 0.05, 0.05, -0.03, 0.101, *clock], atol=1e-6)


def test_a_ruined_account_gives_a_finite_vector():
    assert np.isfinite(account_vector(Account(MONDAY, 0, 0), None, MONDAY, RULES)).all()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda: decided([np.nan] * 6), "6 finite numbers"),
        (lambda: decided([0.1] * 5), "6 finite numbers"),
        (lambda: decide([0] * 6, Account(0, 1, 1), Quote(1.2, 1.1), EURUSD, HOUR, RULES), "bid <= ask"),
        (lambda: held(1, 0.01, side=0), "side is 0"),
        (lambda: Account(0, math.nan, 1), "finite"),
        (lambda: Terms(deposit=0), "deposit"),
        (lambda: Terms(commission=-3), "commission"),
        (lambda: Rules.from_constants({"DiscFactor": 2}), "DiscFactor"),
    ],
)
def test_mistakes_name_their_cause(mistake, cause):
    with pytest.raises(InputError, match=cause):
        mistake()
