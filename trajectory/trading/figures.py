"""The figures of a strategy tester. One that is undefined, such as a ratio over 0, is None."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..market.bars import DAY, Bars
from ..market.symbols import Symbol, spreads
from .settings import Terms

Floats = NDArray[np.float64]


def ratio(top: Any, bottom: Any) -> float | None:
    return float(top / bottom) if bottom else None


def trade_figures(profits: Floats) -> dict[str, Any]:
    """From the trades' net profits, in the order of closing."""
    won = profits > 0
    wins, losses = profits[won], profits[~won]
    return {
        "trades": len(profits),
        "net_profit": float(profits.sum()),
        "gross_profit": float(wins.sum()),
        "gross_loss": float(losses.sum()),
        "profit_factor": ratio(wins.sum(), abs(losses.sum())),
        "expected_payoff": ratio(profits.sum(), len(profits)),
        "win_rate": ratio(len(wins), len(profits)),
        "average_win": ratio(wins.sum(), len(wins)),
        "average_loss": ratio(losses.sum(), len(losses)),
        "largest_win": float(wins.max()) if len(wins) else None,
        "largest_loss": float(losses.min()) if len(losses) else None,
        "consecutive_wins": _longest_run(won),
        "consecutive_losses": _longest_run(~won),
    }


def _longest_run(flags: NDArray[np.bool_]) -> int:
    return int(np.diff(np.flatnonzero(~np.concatenate([[False], flags, [False]]))).max() - 1)


def drawdown(curve: Floats, deposit: float) -> Floats:
    """Dollars below the highest value so far."""
    return np.maximum(np.maximum.accumulate(curve), deposit) - curve


def curve_figures(equity: Floats, balance: Floats, deposit: float, bars: Bars) -> dict[str, Any]:
    fall, changes = drawdown(equity, deposit), np.diff(equity, prepend=deposit)
    years = (bars.time[-1] - bars.time[0] + bars.period) / (365.25 * DAY)
    return {
        "max_drawdown": float(fall.max()),
        "max_drawdown_percent": float(100 * (fall / (equity + fall)).max()),
        "absolute_drawdown": float(max(0, deposit - equity.min())),
        "balance_drawdown": float(drawdown(balance, deposit).max()),
        "recovery_factor": ratio(equity[-1] - deposit, fall.max()),
        "sharpe_ratio": ratio(changes.mean() * math.sqrt(len(bars) / years), changes.std()),
    }


def buy_and_hold(bars: Bars, symbol: Symbol, terms: Terms, lots: float) -> Floats:
    """The profit at each close of a long bought at the first open, after spread and commission."""
    ask = bars.open[0] + spreads(bars[:1], symbol)[0] * symbol.point
    return symbol.profit(lots, ask, bars.close) - 2 * terms.commission * lots


def forecast_errors(forecasts: Any, bars: Bars) -> Floats:
    """Sums of squares [2, F] by horizon: of the forecasts' errors, and of the moves, which is forecasting 0.

    `forecasts[i, h]` is the close minus open of bar i + h, foretold before bar i opened.
    """
    forecasts, moves = np.asarray(forecasts, np.float64), bars.close - bars.open
    sums = np.zeros((2, forecasts.shape[1]))
    for ahead in range(min(forecasts.shape[1], len(bars))):
        actual = moves[ahead:]
        sums[:, ahead] = np.square(forecasts[: len(actual), ahead] - actual).sum(), np.square(actual).sum()
    return sums


def forecast_skill(errors: Floats) -> list[float | None]:
    """By horizon, the next bar first: 1 is perfect, and 0 is no better than forecasting 0."""
    return [ratio(baseline - error, baseline) for error, baseline in errors.T]
