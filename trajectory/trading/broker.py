"""A hedging account that fills orders on historical bars."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

from ..market.bars import DAY, Bars
from ..market.symbols import Symbol, spreads
from .account import LONG, SHORT, Account, Position
from .orders import (
    LOT_TOLERANCE,
    POINT_TOLERANCE,
    Close,
    Decision,
    Modify,
    Open,
    Order,
    Outcome,
    Quote,
    decide,
    stops_allowed,
    whole_lots,
)
from .settings import Rules, Terms

# Swaps charged by the start of each day of the week, from Thursday, the day of 1970-01-01.
# Saturday and Sunday nights are free, and Wednesday's counts three times.
SWAPS_BEFORE_WEEKDAY = np.array([0, 1, 2, 2, 2, 3, 4])


class Exit(enum.IntEnum):
    ORDER = 0
    STOP_LOSS = 1
    TAKE_PROFIT = 2
    STOP_OUT = 3
    END_OF_TEST = 4


# One row for each closing, in whole or in part, as MetaTrader counts trades. Bars count from the first one traded.
TRADE = np.dtype(
    [
        *((name, np.int64) for name in ("ticket", "side", "open_bar", "close_bar", "exit")),
        ("at_open", np.bool_),  # closed at the open of close_bar, not later in it
        *((name, np.float64) for name in ("lots", "open_price", "close_price", "stop", "take")),
        *((name, np.float64) for name in ("spread", "commission", "swap", "profit")),  # dollars; profit is after all
    ]
)


@dataclass(slots=True)
class _Held:
    ticket: int
    side: int
    lots: float
    bar: int
    price: float
    stop: float
    take: float
    update_time: int = 0
    swap_a_lot: float = 0.0


class Broker:
    """Trades `bars[start:]`, one bar a step. What it shows between steps comes from closed bars only.

    while not broker.done:
        broker.act(actor(bars[: broker.newest + 1], broker.account), rules)
    """

    def __init__(self, bars: Bars, symbol: Symbol, terms: Terms | None = None, start: int = 1) -> None:
        if not 1 <= start < len(bars):
            raise InputError(f"no bar to trade: trading starts at bar {start} of {len(bars)}, and needs one before it")
        self.bars, self.symbol, self.terms, self.start = bars, symbol, terms or Terms(), start
        self.newest = start - 1  # the last closed bar
        self.balance = self.terms.deposit
        self.balances: list[float] = []  # these three have an entry for each bar traded, taken at its close
        self.equities: list[float] = []
        self.outcomes: list[Outcome] = []
        self._spreads = spreads(bars, symbol) * symbol.point
        days = bars.time // DAY
        self._swaps = days // 7 * 7 + SWAPS_BEFORE_WEEKDAY[days % 7]
        self._tolerance = POINT_TOLERANCE * symbol.point
        self._held: dict[int, _Held] = {}
        self._trades: list[tuple[Any, ...]] = []
        self._tickets = 0
        self._spread = self._spreads.item(self.newest)
        self._at_open = False
        self._take_snapshot()

    @property
    def done(self) -> bool:
        return self.newest == len(self.bars) - 1

    @property
    def trades(self) -> NDArray[np.void]:
        return np.array(self._trades, TRADE)

    def act(self, action: Any, rules: Rules) -> Outcome:
        """`step` with the orders that the trading rules make of an action."""
        return self.step(decide(action, self.account, self.quote, self.symbol, self.bars.period, rules))

    def step(self, decision: Decision | Iterable[Order] = ()) -> Outcome:
        """Fills the orders at the next open, then lives through that bar. The last bar closes what is left."""
        if self.done:
            raise InputError("the broker has no more bars")
        orders, outcome = decision if isinstance(decision, Decision) else (decision, Outcome.HOLDING)
        bars, bar = self.bars, self.newest + 1
        self.newest, self._spread = bar, self._spreads.item(bar)
        first = bars.open.item(bar)

        self._at_open = True
        if self._held:
            self._charge_swap(first)
            self._cross_gap(first)
        for order in orders:
            if isinstance(order, Open):
                outcome = self._open(order, first)
            elif held := self._held.get(order.ticket):  # the gap may have closed it
                self._change(held, order, first)
        self._at_open = False
        if self._held:
            self._cross_bar(first, bars.high.item(bar), bars.low.item(bar))
        if self.done:
            for held in list(self._held.values()):
                self._close(held, bars.close.item(bar), Exit.END_OF_TEST)

        self._take_snapshot()
        self.balances.append(self.balance)
        self.equities.append(self.account.equity)
        self.outcomes.append(outcome)
        return outcome

    def _take_snapshot(self) -> None:
        time, bid = self.bars.time, self.bars.close.item(self.newest)
        positions = tuple(
            Position(h.ticket, h.side, h.lots, time.item(h.bar), self._floating(h, bid), h.stop, h.take, h.update_time)
            for h in self._held.values()
        )
        self.quote = self._quote(bid)
        self.account = Account(time.item(self.newest) + self.bars.period, self.balance, self._equity(bid), positions)

    def _quote(self, bid: float) -> Quote:
        return Quote(bid, bid + self._spread)

    def _markup(self, held: _Held) -> float:
        """What lies between the bid and the price that closes this position."""
        return self._spread if held.side == SHORT else 0.0

    def _floating(self, held: _Held, bid: float) -> float:
        return self.symbol.profit(held.side * held.lots, held.price, bid + self._markup(held))

    def _equity(self, bid: float) -> float:
        return self.balance + sum(self._floating(h, bid) + h.swap_a_lot * h.lots for h in self._held.values())

    def _margin(self) -> float:
        return sum(self.symbol.margin(held.lots, held.price) for held in self._held.values())

    def _stop_touched(self, held: _Held, bid: float) -> bool:
        return held.stop != 0 and held.side * (bid + self._markup(held) - held.stop) <= self._tolerance

    def _take_touched(self, held: _Held, bid: float) -> bool:
        return held.take != 0 and held.side * (held.take - bid - self._markup(held)) <= self._tolerance

    def _open(self, order: Open, bid: float) -> Outcome:
        symbol, quote = self.symbol, self._quote(bid)
        if order.lots < symbol.min_lot - LOT_TOLERANCE:
            return Outcome.SMALL_VOLUME
        if order.side not in (LONG, SHORT) or not abs(whole_lots(order.lots, symbol) - order.lots) <= LOT_TOLERANCE:
            raise InputError(
                f"{order}: side is 1 or -1, and lots go from {symbol.min_lot} to {symbol.max_lot} by {symbol.lot_step}"
            )
        if not stops_allowed(order.side, order.stop, order.take, quote, symbol):
            return Outcome.CLOSE_STOPS
        price = quote.entry(order.side)
        held = _Held(self._tickets + 1, order.side, order.lots, self.newest, price, order.stop, order.take)
        commission = self.terms.commission * order.lots
        if self._equity(bid) + self._floating(held, bid) - commission < self._margin() + symbol.margin(
            held.lots, price
        ):
            return Outcome.NO_MARGIN
        self._tickets += 1
        self._held[held.ticket] = held
        self.balance -= commission
        return Outcome.OPENED

    def _change(self, held: _Held, order: Close | Modify, bid: float) -> None:
        if isinstance(order, Close):
            if not order.lots > 0:
                raise InputError(f"{order}: lots must be above 0")
            self._close(held, bid, Exit.ORDER, order.lots)
        elif stops_allowed(held.side, order.stop, order.take, self._quote(bid), self.symbol):
            held.stop, held.take = order.stop, order.take

    def _close(self, held: _Held, bid: float, why: Exit, lots: float = np.inf) -> None:
        lots = held.lots if lots >= held.lots - LOT_TOLERANCE else lots
        price = bid + self._markup(held)
        gain = self.symbol.profit(held.side * lots, held.price, price)
        spread_bar = held.bar if held.side == LONG else self.newest  # whoever buys pays the ask
        spread = lots * self.symbol.lot_value(price) * self._spreads.item(spread_bar)
        commission, swap = self.terms.commission * lots, held.swap_a_lot * lots
        self.balance += gain + swap - commission
        self._trades.append(
            (held.ticket, held.side, held.bar - self.start, self.newest - self.start, why, self._at_open)
            + (lots, held.price, price, held.stop, held.take)
            + (spread, 2 * commission, swap, gain + swap - 2 * commission)
        )
        held.lots, held.update_time = round(held.lots - lots, 8), self.bars.time.item(self.newest)
        if not held.lots:
            del self._held[held.ticket]

    def _charge_swap(self, bid: float) -> None:
        if nights := self._swaps.item(self.newest) - self._swaps.item(self.newest - 1):
            point_value = self.symbol.point * self.symbol.lot_value(bid)
            for held in self._held.values():
                points = self.terms.swap_long if held.side == LONG else self.terms.swap_short
                held.swap_a_lot += nights * points * point_value

    def _cross_gap(self, bid: float) -> None:
        """Levels that the open has jumped over fill at the open."""
        for held in list(self._held.values()):
            if self._stop_touched(held, bid):
                self._close(held, bid, Exit.STOP_LOSS)
            elif self._take_touched(held, bid):
                self._close(held, bid, Exit.TAKE_PROFIT)
        self._stop_out_between(bid, bid)

    def _cross_bar(self, first: float, high: float, low: float) -> None:
        """A bar does not say which extreme came first, so each position meets its worse one first."""
        for side, worst in ((LONG, low), (SHORT, high)):
            stopped = [held for held in self._held.values() if held.side == side and self._stop_touched(held, worst)]
            bid = first
            for held in sorted(stopped, key=lambda held: -held.side * held.stop):
                level = held.stop - self._markup(held)
                self._stop_out_between(bid, level)
                if held.lots:
                    self._close(held, level, Exit.STOP_LOSS)
                bid = level
            self._stop_out_between(bid, worst)
        for held in list(self._held.values()):
            if self._take_touched(held, high if held.side == LONG else low):
                self._close(held, held.take - self._markup(held), Exit.TAKE_PROFIT)

    def _stop_out_between(self, bid: float, end: float) -> None:
        """While the bid moves to `end`, closes the worst position each time equity falls to the stop-out level."""
        while self._held and self._equity(end) < (least := self._margin() * self.terms.stop_out / 100):
            if self._equity(bid) > least:
                safe, bid = bid, end
                while abs(safe - bid) > self._tolerance:
                    middle = (safe + bid) / 2
                    safe, bid = (middle, bid) if self._equity(middle) > least else (safe, middle)
            self._close(min(self._held.values(), key=lambda held: self._floating(held, bid)), bid, Exit.STOP_OUT)
