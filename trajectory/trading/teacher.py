"""What Study learns from: a made-up account, the oracle's action and the reward, for many bars at once."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuronet.errors import InputError

from ..market.bars import Bars
from ..market.symbols import Symbol, spreads
from .account import LONG, SHORT, Totals, age_profit
from .orders import POINT_TOLERANCE, Outcome, Quote, intent, stops_allowed, whole_lots
from .settings import Rules, Terms

NEGLIGIBLE_WEIGHT = 1e-6
LONGEST_WALK = 256  # bars, for a discount near 1
RUIN_PENALTY = 1000.0
JUST_CLOSED_SHARE = 0.5  # of made-up accounts, in which a position closed during the newest bar
LEAST_EQUITY = 0.25  # of a made-up balance: about where a stop-out would have come
LEAST_LEVEL = 0.01  # of the oracle's take-profit and stop-loss values
ORACLE_MIN_LOTS = 1.1  # in minimum lots
ORACLE_EQUITY_A_LOT = 10_000.0

Floats = NDArray[np.float64]


class Accounts(NamedTuple):
    vector: NDArray[np.float32]  # [N, 13], the actor's input
    equity: Floats
    side: NDArray[np.int64]  # of the open position; 0 is flat


class Teacher:
    """Each method takes `newest`, [N] indices of the newest bar seen. None reads past the end of `bars`."""

    def __init__(
        self,
        bars: Bars,
        symbol: Symbol,
        rules: Rules,
        terms: Terms | None = None,
        min_balance: float = 50.0,
        max_balance: float = 150.0,
    ) -> None:
        if not 0 < min_balance <= max_balance < math.inf:
            raise InputError(f"the balances are {min_balance} to {max_balance}; they need 0 < minimum <= maximum")
        self.bars, self.symbol, self.rules, self.terms = bars, symbol, rules, terms or Terms()
        self.min_balance, self.max_balance = min_balance, max_balance
        self._spreads = spreads(bars, symbol) * symbol.point
        weights = rules.discount ** np.arange(LONGEST_WALK, dtype=np.float64)
        self._weights = weights[weights >= NEGLIGIBLE_WEIGHT]

    def quote(self, newest: Any) -> Quote:
        """The prices at the close of these bars, from which an order's levels are measured."""
        return Quote(self.bars.close[newest], self.bars.close[newest] + self._spreads[newest])

    def accounts(self, newest: ArrayLike, rng: np.random.Generator) -> Accounts:
        """Random accounts whose positions were opened on the bars seen, and owe nothing to later ones."""
        newest = np.atleast_1d(newest)
        balance = rng.uniform(self.min_balance, self.max_balance, len(newest))
        lots, profit, last_gain, age = self._positions(newest, balance, rng)
        just_closed = rng.random(len(newest)) < JUST_CLOSED_SHARE
        _, realised, closed_gain, _ = self._positions(newest, balance * just_closed, rng)
        equity, is_long, is_short = balance + profit, lots > 0, lots < 0
        totals = Totals(
            balance,
            equity,
            lots * is_long,
            -lots * is_short,
            profit * is_long,
            profit * is_short,
            age_profit(age, profit),
            self.bars.time[newest],
        )
        # A large gain just taken must not leave the balance before it near 0, which the vector divides by.
        before = np.maximum([balance - realised, equity - last_gain - closed_gain], balance * LEAST_EQUITY)
        return Accounts(totals.vector(before[0], before[1], self.rules), equity, np.sign(lots).astype(np.int64))

    def _positions(self, newest: Any, balance: Floats, rng: np.random.Generator) -> tuple[Floats, Floats, Floats, Any]:
        """Signed lots using up to half the margin, their profit, the newest bar's part of it, and their age."""
        bars, symbol = self.bars, self.symbol
        price, share = bars.close[newest], rng.uniform(-1, 1, len(newest))
        lots = np.sign(share) * whole_lots(np.minimum(abs(share) * balance / (2 * symbol.margin(1, price)), 1), symbol)
        oldest = (rng.random(len(newest)) * (self.rules.history - 1)).astype(np.int64)
        rows = np.maximum(newest[:, None] - np.arange(self.rules.history), 0)
        profits = (lots * symbol.lot_value(price))[:, None] * (price[:, None] - bars.open[rows])
        back = np.minimum(oldest, _first(profits < -balance[:, None] / 2))
        age = bars.time[newest] + bars.period - bars.time[_pick(rows, back)]
        profit = _pick(profits, back) - abs(lots) * symbol.lot_value(price) * self._spreads[newest]
        return lots, np.maximum(profit, (LEAST_EQUITY - 1) * balance), profits[:, 0], age

    def _ahead(self, newest: Any, count: int) -> tuple[Any, Any]:
        """Rows [..., count] of the next bars, and which exist; the others repeat the last."""
        rows = newest[..., None] + np.arange(1, count + 1)
        return np.minimum(rows, len(self.bars) - 1), rows < len(self.bars)

    def oracle(self, newest: ArrayLike, accounts: Accounts, rng: np.random.Generator) -> NDArray[np.float32]:
        """Actions [N, 6] chosen with the next NForecast bars in view; six zeros where it would not trade."""
        newest = np.atleast_1d(newest)
        bars, symbol, rules = self.bars, self.symbol, self.rules
        rows, exists = self._ahead(newest, rules.horizon)
        closes, highs, lows = (
            (prices[rows] - bars.close[newest, None]) / symbol.point for prices in (bars.close, bars.high, bars.low)
        )
        top, bottom = _extremes(closes, rules.max_stop)
        flat = accounts.side == 0
        side = np.where(flat, np.where((bottom == 0) | ((top > 0) & (top < bottom)), LONG, SHORT), accounts.side)
        is_long = side == LONG
        gains, losses = np.where(is_long[:, None], highs, -lows), np.where(is_long[:, None], -lows, highs)

        # A new position runs up to its extreme; a held one until a loss of random size.
        length = np.minimum(np.where(flat, np.where(is_long, top, bottom), rules.horizon), exists.sum(axis=1))
        bearable = rules.max_stop * np.where(flat, 1, np.maximum(rng.random(len(newest)), LEAST_LEVEL))
        stopped = _first(losses >= bearable[:, None])
        last, steps = np.minimum(stopped, length - 1), np.arange(rules.horizon)
        best = np.max(gains, axis=1, where=steps <= last[:, None], initial=0)
        worst = np.max(losses, axis=1, where=steps < np.minimum(stopped, length)[:, None], initial=0)

        # Levels are measured from the entry price, so the spread moves both; the stop lies just beyond the worst.
        spread = self._spreads[newest] / symbol.point
        take = np.clip((best - spread) / rules.max_take, LEAST_LEVEL, 1)
        stop = np.clip((np.maximum(worst, max(symbol.stops_level, 1)) + spread + 1) / rules.max_stop, LEAST_LEVEL, 1)
        lots = np.clip(flat * accounts.equity / ORACLE_EQUITY_A_LOT, ORACLE_MIN_LOTS * symbol.min_lot, 1)
        long = np.stack([lots, take, stop, 0 * lots, stop, take], axis=1)
        action = np.where(is_long[:, None], long, np.roll(long, 3, axis=1))
        return (action * ((last > 0) & (best > 0))[:, None]).astype(np.float32)

    def reward(self, newest: ArrayLike, action: ArrayLike, equity: ArrayLike) -> Floats:
        """Discounted dollars from the position that actions [..., N, 6] open, or a penalty where they open none."""
        newest = np.asarray(newest)
        bars, symbol = self.bars, self.symbol
        wanted = intent(action, self.quote(newest), symbol, self.rules)
        rows, exists = self._ahead(newest, len(self._weights))
        entry_bar = rows[..., 0]
        first = bars.open[entry_bar]
        fill = Quote(first, first + self._spreads[entry_bar])

        profits = self._walk(wanted, fill.entry(wanted.side), rows)
        reward = np.diff(profits, prepend=0) * exists @ self._weights - 2 * self.terms.commission * wanted.lots
        reward = reward - RUIN_PENALTY * (profits.min(axis=-1) <= -np.asarray(equity))

        missed_a_lot = np.maximum(bars.high[entry_bar] - first, first - bars.low[entry_bar]) * symbol.lot_value(first)
        margin_a_lot = symbol.margin(1, fill.ask)
        opens = (wanted.outcome == Outcome.OPENED) & (margin_a_lot * wanted.lots < equity)
        opens &= stops_allowed(wanted.side, wanted.stop, wanted.take, fill, symbol)
        missed_lots = np.where(wanted.outcome == Outcome.SMALL_VOLUME, equity / (2 * margin_a_lot), wanted.lots)
        return np.where(opens, reward, -missed_a_lot * missed_lots) * exists[..., 0]

    def _walk(self, wanted: Any, entry: Any, rows: Any) -> Floats:
        """The position's profit at the close of each row, by the Broker's rules for stops and gaps."""
        bars = self.bars
        side, lots, stop, take, entry = (np.asarray(value)[..., None] for value in (*wanted[:4], entry))
        # With a short's prices negated, both sides gain as the price rises.
        markup, is_long = self._spreads[rows] * (side == SHORT), side == LONG
        first, last = side * (bars.open[rows] + markup), side * (bars.close[rows] + markup)
        best = side * (np.where(is_long, bars.high[rows], bars.low[rows]) + markup)
        worst = side * (np.where(is_long, bars.low[rows], bars.high[rows]) + markup)
        stop, take, tolerance = side * stop, side * take, POINT_TOLERANCE * self.symbol.point
        stopped, taken = (worst <= stop + tolerance) & (first < take - tolerance), best >= take - tolerance
        marks = np.where(stopped, np.minimum(first, stop), np.where(taken, np.maximum(first, take), last))
        until_exit = np.minimum(np.arange(rows.shape[-1]), _first(stopped | taken)[..., None])
        return self.symbol.profit(side * lots, entry, side * np.take_along_axis(marks, until_exit, axis=-1))


def _first(mask: Any) -> Any:
    """The index of the first True on the last axis, or its length."""
    return np.where(mask.any(axis=-1), mask.argmax(axis=-1), mask.shape[-1])


def _pick(table: Any, columns: Any) -> Any:
    return table[np.arange(len(table)), columns]


def _extremes(path: Floats, limit: float) -> tuple[Any, Any]:
    """Where each path is highest and lowest, cutting it short until the first extreme is worth twice the second."""
    visible = np.ones(path.shape, bool)
    while True:
        top, bottom = np.where(visible, path, -np.inf).argmax(axis=1), np.where(visible, path, np.inf).argmin(axis=1)
        high, depth, earlier = _pick(path, top), abs(_pick(path, bottom)), np.minimum(top, bottom)
        clear = np.where(top < bottom, (high / 2 > depth) & (depth < limit), (high < depth / 2) & (high < limit))
        unsettled = (earlier > 0) & ~clear
        if not unsettled.any():
            return top, bottom
        visible[unsettled] = np.arange(path.shape[1]) < earlier[unsettled, None]
