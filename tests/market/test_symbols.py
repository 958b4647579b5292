import dataclasses

import numpy as np
import pytest

from neuronet.errors import InputError
from trajectory.market.generated import planted_market
from trajectory.market.symbols import KNOWN_SYMBOLS, Symbol, resolve_symbol, spreads


@pytest.mark.parametrize(
    ("name", "settings", "prices", "profit", "margin"),
    [
        ("EURUSD", {}, (1.1, 1.101), 100, 1100),
        ("USDJPY", {}, (159, 160), 625, 1000),
        ("XAUUSD", {"leverage": 20}, (2000, 2001), 100, 10_000),
        ("EURGBP", {"rate": 1.25}, (0.8, 0.801), 125, 1000),
        ("USDMXN", {"digits": 5, "contract_size": 1e5, "profit_currency": "mxn", "spread": 300}, (19.9, 20), 500, 1000),
    ],
)
def test_one_lot_in_dollars(name, settings, prices, profit, margin):
    symbol = resolve_symbol(name, **settings)
    assert symbol.profit(1, *prices) == pytest.approx(profit)
    assert symbol.profit(np.array([-0.5]), *prices) == pytest.approx([-profit / 2])
    assert symbol.lot_value(prices[1]) * (prices[1] - prices[0]) == pytest.approx(profit)
    assert symbol.margin(1, prices[0]) == pytest.approx(margin)


@pytest.mark.parametrize(
    ("file", "name", "point"),
    [
        ("GBPUSD/usdjpy.m_H1_202101040000.csv", "USDJPY", 0.001),
        ("EURUSD60.csv", "EURUSD", 0.00001),
        ("my EUR_CHF.csv", "EURCHF", 0.00001),
        ("GOLD_H1.csv", "XAUUSD", 0.01),
    ],
)
def test_the_symbol_comes_from_the_files_name(file, name, point):
    symbol = resolve_symbol(None, file, leverage=None)
    assert (symbol.name, symbol.point, symbol.leverage) == (name, point, 100)
    assert resolve_symbol("AUDCAD", file).profit_currency == "CAD"


def test_defaults_and_settings():
    assert len({resolve_symbol(name) for name in KNOWN_SYMBOLS}) == 29
    assert resolve_symbol("EURUSD") == Symbol()
    assert resolve_symbol("XAUUSD", point=0.001).digits == 3
    assert resolve_symbol("XAUUSD", digits=3).point == 0.001


@pytest.mark.parametrize(
    ("name", "path", "settings", "message"),
    [
        ("US500", None, {"point": 0.1}, "give its --contract-size, --profit-currency, --spread"),
        ("EURUSDmicro", None, {}, "give its --contract-size$"),
        (None, "golden.csv", {}, "give --symbol"),
        (None, "EURUSD_vs_GBPUSD.csv", {}, "give --symbol"),
        ("DE40", None, {"point": 0.1, "contract_size": 1, "profit_currency": "EUR", "spread": 9}, "give --rate"),
        ("EURUSD", None, {"leverage": 0}, "leverage is 0"),
        ("EURUSD", None, {"spread": float("nan")}, "spread is nan"),
        ("EURUSD", None, {"min_lot": 200}, "above max_lot"),
        ("EURUSD", None, {"pip": 1}, "no setting pip"),
    ],
)
def test_what_is_not_known_is_asked_for(name, path, settings, message):
    with pytest.raises(InputError, match=message):
        resolve_symbol(name, path, **settings)


def test_trading_is_free_only_on_request():
    bars = dataclasses.replace(planted_market(4), spread=[0, 3, 0, 40])
    assert spreads(bars, Symbol()).tolist() == [10, 3, 10, 40]
    assert spreads(dataclasses.replace(bars, spread=None), Symbol()).tolist() == [10] * 4
    assert spreads(bars, resolve_symbol("EURUSD", spread=0)).tolist() == [0] * 4


def test_a_quote_with_one_more_digit_counts_smaller_points_from_then_on():
    prices = dict.fromkeys(("open", "high", "low", "close"), [2043.96, 2043.965, 2044.0])
    bars = dataclasses.replace(planted_market(3), **prices, spread=[16, 160, 200])
    assert spreads(bars, resolve_symbol("XAUUSD")).tolist() == [16, 16, 20]
    assert spreads(bars, resolve_symbol("XAUUSD", digits=3)).tolist() == [16, 160, 200]
