"""The trading rules: from the actor's six outputs to orders."""

import enum
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from neuronet.errors import InputError

from ..market.symbols import Symbol
from .account import LONG, SHORT, Account, Position
from .settings import Rules

ACTION_NAMES = ("long lots", "long take-profit", "long stop-loss", "short lots", "short take-profit", "short stop-loss")
TRAIL_AFTER_BARS = 5
STOP_TO_TAKE = 0.98  # a new position's stop-loss value must be below this share of its take-profit value
LOT_TOLERANCE = 1e-7  # float32 has 0.01 just below 0.01, and float64 has 0.03 - 0.02 there
POINT_TOLERANCE = 1e-3  # in points: prices on the symbol's grid compare as equal despite rounding


class Outcome(enum.IntEnum):
    """A bar opened a position, or why it did not."""

    OPENED = 0
    HOLDING = 1
    SMALL_VOLUME = 2
    CLOSE_STOPS = 3
    STOP_BEYOND_TAKE = 4
    NO_MARGIN = 5


REASONS = {
    Outcome.HOLDING: "already holding the volume",
    Outcome.SMALL_VOLUME: "volume under the minimum lot",
    Outcome.CLOSE_STOPS: "stops too close",
    Outcome.STOP_BEYOND_TAKE: "stop-loss not under 0.98 of take-profit",
    Outcome.NO_MARGIN: "not enough margin",
}


class Quote(NamedTuple):
    bid: Any
    ask: Any

    def entry(self, side: Any) -> Any:
        """The price that opens a position of `side`; `entry(-side)` closes it."""
        return self.bid + (side == LONG) * (self.ask - self.bid)


@dataclass(frozen=True, slots=True)
class Open:
    """A market order for a new position. A stop or take of 0 is none."""

    side: int
    lots: float
    stop: float = 0.0
    take: float = 0.0


@dataclass(frozen=True, slots=True)
class Close:
    ticket: int
    lots: float  # the whole position or a part


@dataclass(frozen=True, slots=True)
class Modify:
    ticket: int
    stop: float
    take: float


Order = Open | Close | Modify


class Decision(NamedTuple):
    orders: list[Order]  # to be sent in this order
    outcome: Outcome


class Intent(NamedTuple):
    """The position that an action asks for. Each field has the shape of the actions without their last axis."""

    side: Any
    lots: Any
    stop: Any
    take: Any
    outcome: Any  # on a flat account with margin to spare


def intent(action: ArrayLike, quote: Quote, symbol: Symbol, rules: Rules) -> Intent:
    """What actions [..., 6] ask for. The quote's prices broadcast against the leading axes."""
    values = np.moveaxis(np.asarray(action, np.float64), -1, 0)
    is_long = values[0] >= values[3]
    side = is_long * 2 - 1
    volume = abs(values[0] - values[3])
    take_value, stop_value = np.where(is_long, values[1:3], values[4:6])
    take_points, stop_points = take_value * rules.max_take, stop_value * rules.max_stop
    gap = max(symbol.stops_level, 1) + (quote.ask - quote.bid) / symbol.point + POINT_TOLERANCE

    enough = volume >= symbol.min_lot - LOT_TOLERANCE
    room = (take_points > 2 * gap) & (stop_points > gap)
    outcome = np.where(STOP_TO_TAKE * take_value > stop_value, Outcome.OPENED.value, Outcome.STOP_BEYOND_TAKE.value)
    outcome = np.where(enough, np.where(room, outcome, Outcome.CLOSE_STOPS.value), Outcome.SMALL_VOLUME.value)

    entry, scale = quote.entry(side), 10.0**symbol.digits
    stop = np.rint((entry - side * stop_points * symbol.point) * scale) / scale
    take = np.rint((entry + side * take_points * symbol.point) * scale) / scale
    return Intent(side, whole_lots(volume + symbol.lot_step / 2, symbol), stop, take, outcome)


def whole_lots(volume: Any, symbol: Symbol) -> Any:
    """The largest volume on the symbol's lot steps that is not above `volume`; 0 if under the minimum."""
    steps = np.floor((np.minimum(volume, symbol.max_lot) - symbol.min_lot + LOT_TOLERANCE) / symbol.lot_step)
    return (steps >= 0) * (symbol.min_lot + abs(steps) * symbol.lot_step)


def stops_allowed(side: Any, stop: Any, take: Any, quote: Quote, symbol: Symbol) -> Any:
    """Whether a server accepts these levels: each on its own side of the closing price, the stops level away."""
    price, least = quote.entry(-side), (max(symbol.stops_level, 1) - POINT_TOLERANCE) * symbol.point
    return ((stop == 0) | (side * (price - stop) >= least)) & ((take == 0) | (side * (take - price) >= least))


def decide(action: ArrayLike, account: Account, quote: Quote, symbol: Symbol, period: int, rules: Rules) -> Decision:
    """The orders that bring the account to what one action asks for. `period` is a bar's length in seconds."""
    values = np.asarray(action, np.float64).ravel()
    if len(values) != len(ACTION_NAMES) or not math.isfinite(values.sum()):
        raise InputError(f"an action is {len(ACTION_NAMES)} finite numbers, not {values.tolist()}")
    if not 0 < quote.bid <= quote.ask < math.inf:
        raise InputError(f"the quote has bid {quote.bid} and ask {quote.ask}; it needs 0 < bid <= ask")
    wanted = intent(values, quote, symbol, rules)
    side, outcome = LONG if wanted.side > 0 else SHORT, Outcome(int(wanted.outcome))
    stop, take = float(wanted.stop), float(wanted.take)
    flatten = outcome in (Outcome.SMALL_VOLUME, Outcome.CLOSE_STOPS)

    # Closing comes first, so that a reversal has the margin that it frees.
    orders: list[Order] = [Close(p.ticket, p.lots) for p in reversed(account.positions) if flatten or p.side != side]
    if flatten:
        return Decision(orders, outcome)
    held = [position for position in account.positions if position.side == side]
    for position in held:
        if account.time - max(position.open_time, position.update_time) >= TRAIL_AFTER_BARS * period:
            orders += _trail(position, stop, take, symbol)
    missing = round(float(wanted.lots) - sum(position.lots for position in held), 8)
    if missing >= symbol.min_lot - LOT_TOLERANCE:
        if outcome == Outcome.OPENED:
            orders.append(Open(side, missing, stop, take))
        return Decision(orders, outcome)
    if -missing >= symbol.min_lot - LOT_TOLERANCE:
        orders += _reduce(held, -missing)
    return Decision(orders, Outcome.HOLDING)


def _trail(position: Position, stop: float, take: float, symbol: Symbol) -> list[Modify]:
    point = symbol.point * (1 - POINT_TOLERANCE)
    tighter = not position.stop or position.side * (stop - position.stop) >= point
    if tighter or abs(take - position.take) >= point:
        return [Modify(position.ticket, stop if tighter else position.stop, take)]
    return []


def _reduce(positions: list[Position], lots: float) -> list[Close]:
    orders = []
    for position in positions:
        if lots > LOT_TOLERANCE:
            orders.append(Close(position.ticket, min(lots, position.lots)))
            lots = round(lots - position.lots, 8)
    return orders
