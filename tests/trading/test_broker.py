import dataclasses

import numpy as np
import pytest
from pytest import approx

from neuronet.errors import InputError
from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol, resolve_symbol
from trajectory.trading import LONG, SHORT, Broker, Close, Exit, Modify, Open, Outcome, Terms

from .helpers import EURUSD, FLAT, MONDAY, RULES, bars_of, price, run

RICH = Terms(deposit=10_000)


def traded(bars, *orders, terms=RICH, symbol=EURUSD):
    """The broker after sending one list of orders a bar."""
    broker, waiting = Broker(bars, symbol, terms), iter(orders)
    while not broker.done:
        broker.step(next(waiting, ()))
    return broker


@pytest.mark.parametrize(
    ("side", "bar", "why", "profit"),
    [
        (LONG, (0, 99, -99, 30), Exit.END_OF_TEST, 20),
        (LONG, (0, 100, -99, 30), Exit.TAKE_PROFIT, 90),
        (LONG, (0, 100, -100, 30), Exit.STOP_LOSS, -110),
        (LONG, (-150, 200, -160, 30), Exit.STOP_LOSS, -160),
        (LONG, (150, 200, -160, 30), Exit.TAKE_PROFIT, 140),
        (SHORT, (0, 89, -109, 30), Exit.END_OF_TEST, -40),
        (SHORT, (0, 89, -110, 30), Exit.TAKE_PROFIT, 100),
        (SHORT, (0, 90, -110, 30), Exit.STOP_LOSS, -100),
        (SHORT, (150, 160, -200, 30), Exit.STOP_LOSS, -160),
    ],
)
def test_levels_gaps_and_spread(side, bar, why, profit):
    broker = traded(bars_of(FLAT, FLAT, bar), [Open(side, 1, price(-100 * side), price(100 * side))])
    (trade,) = broker.trades
    assert (trade["exit"], trade["profit"], trade["spread"]) == (why, approx(profit), approx(10))
    assert broker.account.equity == approx(10_000 + profit)


def test_orders_fill_at_the_next_open_and_close_in_part():
    bars = bars_of(FLAT, (20, 50, 20, 50), (60, 80, 60, 80), (100, 100, 0, 0))
    broker = traded(bars, [Open(LONG, 0.3)], [Close(1, 0.1)], [Close(1, 0.2)], terms=Terms(1000, commission=3))
    assert broker.trades["profit"] == approx([3 - 0.6, 14 - 1.2])
    assert broker.equities == approx([1000 + 6 - 0.9, 1000 + 3 + 10 - 1.2, 1000 + 17 - 1.8])


def test_a_modified_stop_counts_unless_the_price_is_already_past_it():
    bars, opening = bars_of(FLAT, FLAT, (0, 0, -50, 0)), [Open(LONG, 1, price(-100))]
    assert traded(bars, opening, [Modify(1, price(-40), 0)]).trades["profit"] == approx([-50])
    assert traded(bars, opening, [Modify(1, price(5), 0)]).trades["exit"] == [Exit.END_OF_TEST]


def test_an_order_for_a_position_that_the_gap_closed_is_dropped():
    broker = traded(bars_of(FLAT, FLAT, (-200,) * 4), [Open(LONG, 1, price(-100))], [Close(1, 1)])
    assert broker.trades["exit"].tolist() == [Exit.STOP_LOSS]


def test_refused_orders_say_why():
    orders = (
        [Open(LONG, 0.001)],
        [Open(LONG, 0.01, price(1))],
        [Open(LONG, 0.1)],
        [Open(LONG, 0.09)],
        [Open(LONG, 0.01)],
    )
    assert traded(bars_of(*[FLAT] * 6), *orders, terms=Terms(100)).outcomes == [
        Outcome.SMALL_VOLUME,
        Outcome.CLOSE_STOPS,
        Outcome.NO_MARGIN,
        Outcome.OPENED,
        Outcome.NO_MARGIN,
    ]
    with pytest.raises(InputError, match="by 0.01"):
        traded(bars_of(FLAT, FLAT), [Open(LONG, 0.015)])


@pytest.mark.parametrize("stop", [0, price(-900)])
def test_stop_out_comes_at_half_the_margin_even_before_a_stop(stop):
    broker = traded(bars_of(FLAT, (0, 0, -1000, 0)), [Open(LONG, 0.09, stop)], terms=Terms(100))
    assert broker.trades["exit"] == [Exit.STOP_OUT]
    assert broker.balance == approx(0.09 * 1100.1 / 2, abs=0.001)


def test_a_stop_before_the_stop_out_level_saves_the_account():
    broker = traded(bars_of(FLAT, (0, 0, -1000, 0)), [Open(LONG, 0.09, price(-90))], terms=Terms(100))
    assert (broker.trades["exit"], broker.balance) == ([Exit.STOP_LOSS], approx(91))


@pytest.mark.parametrize(("first", "last", "nights"), [(0, 1, 1), (2, 3, 3), (3, 4, 1), (4, 7, 1), (0, 14, 14)])
def test_swap_is_triple_on_wednesday_and_free_at_the_weekend(first, last, nights):
    bars = bars_of(FLAT, FLAT, FLAT, times=MONDAY + 86400 * np.array([first, first + 0.5, last]))
    terms = Terms(10_000, swap_long=-7, swap_short=2)
    assert traded(bars, [Open(LONG, 1), Open(SHORT, 1)], terms=terms).trades["swap"] == approx(
        [-7 * nights, 2 * nights]
    )


def test_yen_profit_is_converted_at_the_closing_price():
    prices = np.array([150.0, 150.0, 151.0])
    bars = dataclasses.replace(bars_of(FLAT, FLAT, FLAT), open=prices, high=prices, low=prices, close=prices)
    broker = traded(bars, [Open(LONG, 1)], symbol=resolve_symbol("USDJPY"))
    assert broker.trades["profit"] == approx([100_000 * 0.99 / 151])


def random_actions(count, seed):
    return np.random.default_rng(seed).random((count, 6)) * [0.08, 1, 0.6, 0.04, 1, 0.6]


@pytest.mark.parametrize("seed", range(4))
def test_the_books_balance(seed):
    bars, terms = planted_market(600, 0, seed), Terms(100, 3.5, -6, 1, stop_out=100)
    result = run(bars, random_actions(600, seed), Symbol(leverage=60), terms)
    trades = result.trades
    moved = trades["side"] * trades["lots"] * 1e5 * (trades["close_price"] - trades["open_price"])
    assert trades["profit"] == approx(moved - trades["commission"] + trades["swap"])
    assert result.equity[-1] == result.balance[-1] == approx(100 + trades["profit"].sum())
    assert len(np.unique(trades["ticket"])) == (result.outcomes == Outcome.OPENED).sum() > 30
    bids = trades["close_price"] - 8e-5 * (trades["side"] == SHORT)
    assert (result.bars.low[trades["close_bar"]] - 1e-9 <= bids).all()
    assert (bids <= result.bars.high[trades["close_bar"]] + 1e-9).all()


@pytest.mark.parametrize("cut", [20, 77, 150])
def test_what_a_decision_sees_owes_nothing_to_later_bars(cut):
    bars, other = planted_market(200), planted_market(200, seed=1)
    other = dataclasses.replace(other, spread=other.spread * 3, time=other.time + 7200)
    columns = {name: np.append(column[:cut], getattr(other, name)[cut:]) for name, column in bars.columns().items()}
    first, second = (Broker(b, EURUSD, RICH) for b in (bars, dataclasses.replace(bars, **columns)))
    for action in random_actions(cut, 0):
        assert (first.account, first.quote) == (second.account, second.quote)
        first.act(action, RULES), second.act(action, RULES)
    assert first.quote != second.quote
