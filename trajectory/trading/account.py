"""A snapshot of a trading account, and the actor's input made from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

from .settings import Rules

LONG, SHORT = 1, -1
ACCOUNT_SIZE = 13
AGE_SCALE = 36000  # seconds
YEAR, MONTH, WEEK, DAY = (days * 86400 for days in (365, 30, 7, 1))
CENT = 0.01


@dataclass(frozen=True, slots=True)
class Position:
    """One open position. Times are seconds since 1970 on the bars' clock."""

    ticket: int
    side: int  # LONG or SHORT; not MetaTrader's POSITION_TYPE, where a buy is 0
    lots: float
    open_time: int
    profit: float = 0.0  # floating, without swap and commission
    stop: float = 0.0  # 0 is none, as in MetaTrader
    take: float = 0.0
    update_time: int = 0  # the last change of volume; 0 is none since it opened

    def __post_init__(self) -> None:
        if self.side not in (LONG, SHORT):
            raise InputError(f"position {self.ticket}: side is {self.side}; it must be 1 (long) or -1 (short)")
        if not (0 < self.lots < math.inf and math.isfinite(self.profit)):
            raise InputError(f"position {self.ticket}: lots {self.lots} must be above 0, profit {self.profit} finite")


@dataclass(frozen=True, slots=True)
class Account:
    """The account at the moment of a decision, with the open positions of one symbol, oldest first."""

    time: int
    balance: float
    equity: float
    positions: Sequence[Position] = ()

    def __post_init__(self) -> None:
        if not (math.isfinite(self.balance) and math.isfinite(self.equity)):
            raise InputError(f"the account's balance ({self.balance}) and equity ({self.equity}) must be finite")

    def totals(self, bar_time: int) -> "Totals":
        """`bar_time` is the opening time of the newest closed bar."""
        lots, profit, aged_profit = {LONG: 0.0, SHORT: 0.0}, {LONG: 0.0, SHORT: 0.0}, 0.0
        for position in self.positions:
            lots[position.side] += position.lots
            profit[position.side] += position.profit
            aged_profit += age_profit(self.time - position.open_time, position.profit)
        return Totals(
            self.balance, self.equity, lots[LONG], lots[SHORT], profit[LONG], profit[SHORT], aged_profit, bar_time
        )


class Totals(NamedTuple):
    """An account summed over its positions, in the order of a `.bd` file. Numbers, or arrays of one shape."""

    balance: Any
    equity: Any
    long_lots: Any
    short_lots: Any
    long_profit: Any
    short_profit: Any
    aged_profit: Any
    bar_time: Any

    def vector(self, previous_balance: Any, previous_equity: Any, rules: Rules) -> NDArray[np.float32]:
        """The actor's input, [..., 13]."""
        balance_before = np.maximum(previous_balance, CENT)  # a ruined account still gives finite numbers
        turn = 2 * math.pi * self.bar_time
        elements = (
            self.balance / rules.etalon_balance,
            (self.balance - previous_balance) / balance_before,
            self.equity / balance_before,
            (self.equity - previous_equity) / np.maximum(previous_equity, CENT),
            self.long_lots,
            self.short_lots,
            self.long_profit / balance_before,
            self.short_profit / balance_before,
            self.aged_profit / balance_before,
            np.sin(turn / YEAR),
            np.cos(turn / MONTH),
            np.sin(turn / WEEK),
            np.sin(turn / DAY),
        )
        return np.ascontiguousarray(np.moveaxis(np.array(elements, np.float32), 0, -1))


def age_profit(seconds: Any, profit: Any) -> Any:
    return seconds * abs(profit) / AGE_SCALE


def account_vector(account: Account, previous: Account | None, bar_time: int, rules: Rules) -> NDArray[np.float32]:
    """The actor's 13 inputs. `previous` is the snapshot of the last decision, None at the first."""
    previous = previous or account
    return account.totals(bar_time).vector(previous.balance, previous.equity, rules)
