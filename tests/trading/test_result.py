import dataclasses
import json
import pickle

import numpy as np
import pytest
from pytest import approx

from neuronet.errors import InputError
from trajectory.market.generated import planted_market
from trajectory.trading import Terms, figures, stitch

from .helpers import EURUSD, FLAT, bars_of, momentum, run

PLANTED = planted_market(1201)


def test_trade_figures():
    assert figures.trade_figures(np.array([4.0, -1, -2, -3, 8])) == {
        "trades": 5, "net_profit": 6, "gross_profit": 12, "gross_loss": -6, "profit_factor": 2, "expected_payoff": 1.2,
        "win_rate": 0.4, "average_win": 6, "average_loss": -2, "largest_win": 8, "largest_loss": -3,
        "consecutive_wins": 1, "consecutive_losses": 3,
    }  # fmt: skip


def test_curve_figures():
    equity, balance = np.array([80.0, 300, 270, 280]), np.array([100.0, 95, 95, 280])
    assert figures.curve_figures(equity, balance, 100, bars_of(*[FLAT] * 4)) == approx({
        "max_drawdown": 30, "max_drawdown_percent": 20, "absolute_drawdown": 20, "balance_drawdown": 5,
        "recovery_factor": 6, "sharpe_ratio": 45 / np.std([-20, 220, -30, 10]) * (365.25 * 24) ** 0.5,
    })  # fmt: skip


def test_buy_and_hold_pays_its_costs():
    bars = bars_of(FLAT, (0, 50, 0, 50))
    assert figures.buy_and_hold(bars, EURUSD, Terms(commission=3), 2) == approx([-32, 68])


def test_forecast_skill_by_horizon():
    moves = np.append(PLANTED.close - PLANTED.open, [9, 9])
    forecasts = np.column_stack([moves[1:-2], moves[2:-1] / 2, 0 * moves[3:]])
    summary = run(PLANTED, momentum(PLANTED), forecasts=forecasts).summary()
    assert summary["forecast_skill_by_horizon"] == approx([1, 0.75, 0])
    assert summary["forecast_skill"] == 1


def test_a_real_signal_has_an_edge_but_not_on_too_few_trades():
    summary = run(PLANTED, momentum(PLANTED)).summary()
    assert summary["edge"] and not summary["warnings"]
    assert sum(summary["bars_without_trade"].values()) + summary["trades"] == summary["bars"] == 1200
    short = run(PLANTED[:70], momentum(PLANTED[:70])).summary()
    assert short["random_rank"] > 0.99 and not short["edge"]
    assert "Too few trades" in short["warnings"][0]


def scaling_in(bars):
    """Many trades that overlap: a side is built up and taken down over 30 bars."""
    actions, bar = momentum(bars, take=1, stop=0.9), np.arange(len(bars))
    lots, is_long = 0.01 * (16 - abs(bar % 30 - 15)), (bars.close > bars.open)[bar // 30 * 30]
    actions[:, 0], actions[:, 3] = lots * is_long, lots * ~is_long
    return actions


def tight_stops(bars):
    """Most of these trades end inside a bar, which random entries never do."""
    return momentum(bars, stop=0.04)


# Gains made inside bars are given to the random runs too, and losses are not, so tight stops rank below the middle.
@pytest.mark.parametrize(("strategy", "least_mean"), [(momentum, 0.35), (scaling_in, 0.35), (tight_stops, 0.2)])
def test_a_random_walk_shows_no_edge(strategy, least_mean):
    walks = [planted_market(300, 0, seed) for seed in range(60)]
    ranks = np.array([run(bars, strategy(bars)).summary()["random_rank"] for bars in walks])
    assert (ranks > 0.99).sum() <= 3
    assert (ranks > 0.9).sum() <= 12
    assert least_mean < ranks.mean() < 0.65


def test_riding_a_trend_is_no_edge():
    drift = 5e-4 * np.arange(601)
    walk = planted_market(600, 0)
    opens, closes = walk.open + drift[:-1], walk.close + drift[1:]
    bars = dataclasses.replace(walk, open=opens, close=closes, high=walk.high + drift[1:], low=walk.low + drift[:-1])
    summary = run(bars, np.array([[0.011, 1, 0.9, 0, 0, 0], [0] * 6] * 300)).summary()
    assert summary["net_profit"] > 50 and not summary["edge"]


def test_a_result_is_seeded_and_survives_pickle_and_json():
    first, again, other = (run(PLANTED, momentum(PLANTED), seed=seed) for seed in (1, 1, 2))
    assert (first.random_profits == again.random_profits).all()
    assert (first.random_profits != other.random_profits).any()
    assert json.loads(json.dumps(pickle.loads(pickle.dumps(first)).summary(), allow_nan=False)) == first.summary()


def test_a_test_without_trades_says_why():
    result = run(PLANTED[:50], np.tile([0.5, 1, 0.5, 0.5, 0.5, 0.5], (50, 1)))
    json.dumps(result.summary(), allow_nan=False)
    for words in ("minimum lot 49", "Too few trades", "constant", "bar: long take-profit.", "commission and swap left"):
        assert words in result.text()


def test_overlap_heads_the_summary():
    result = run(PLANTED, momentum(PLANTED), trained=(0, int(PLANTED.time[100])))
    assert result.text().startswith("Warning: 100 of the 1,200 bars overlap")
    assert not run(PLANTED, momentum(PLANTED), trained=(0, int(PLANTED.time[0]))).overlap


def test_stitched_windows_add_up():
    windows = [PLANTED[start : start + 401] for start in (0, 400, 800)]
    parts = [run(bars, momentum(bars), forecasts=0.6 * (bars.close - bars.open)[:-1, None]) for bars in windows]
    whole = stitch(parts[::-1])
    summary = whole.summary()
    for key in ("bars", "trades", "net_profit", "buy_and_hold"):
        assert summary[key] == approx(sum(part.summary()[key] for part in parts))
    moves = PLANTED.close - PLANTED.open
    assert summary["forecast_skill"] == approx(1 - np.sum((moves[1:] - 0.6 * moves[:-1]) ** 2) / np.sum(moves[1:] ** 2))
    assert whole.equity[-1] == approx(10_000 + summary["net_profit"]) and summary["edge"]
    assert whole.trades["open_price"] == approx(whole.bars.open[whole.trades["open_bar"]], abs=9e-5)
    assert len(set(whole.trades["ticket"])) == summary["trades"]
    with pytest.raises(InputError, match="overlap"):
        stitch([parts[0], parts[0]])
