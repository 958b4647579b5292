import numpy as np

from trajectory.market.bars import Bars, to_seconds
from trajectory.market.symbols import Symbol
from trajectory.trading import Broker, Result, Rules, Terms

EURUSD = Symbol()
RULES = Rules()
HOUR = 3600
MONDAY = to_seconds("2024-01-01")
FLAT = (0, 0, 0, 0)


def price(points):
    return round(1.1 + points * 1e-5, 5)


def bars_of(*rows, spread=10, times=None):
    """Bars from (open, high, low, close) in points above 1.1. A point is worth a dollar a lot."""
    times = MONDAY + HOUR * np.arange(len(rows)) if times is None else times
    return Bars(
        times, *np.round(1.1 + np.array(rows).T * 1e-5, 5), np.ones(len(rows)), np.full(len(rows), spread), HOUR
    )


def momentum(bars, lots=0.011, take=0.3, stop=0.2):
    """Row n follows the move of bar n, when that is large."""
    move = bars.close - bars.open
    actions = np.tile([0, take, stop, 0, take, stop], (len(bars), 1))
    actions[:, 0], actions[:, 3] = lots * (move > 3e-4), lots * (move < -3e-4)
    return actions


def run(bars, actions, symbol=EURUSD, terms=None, **details):
    """The result of acting on `actions[n]` once bar n has closed."""
    broker = Broker(bars, symbol, terms or Terms(deposit=10_000))
    for action in actions[:-1]:
        broker.act(action, RULES)
    return Result.of(broker, actions[:-1], **details)
