"""What the same trades would have made had they been entered at random."""

import numpy as np
from numpy.typing import NDArray

from ..market.bars import Bars
from ..market.symbols import Symbol

RUNS = 1000
VALUES_AT_ONCE = 1 << 18


def random_profits(trades: NDArray[np.void], bars: Bars, symbol: Symbol, seed: int) -> NDArray[np.float64]:
    """Net profits of RUNS runs whose trades have the sides, sizes, lengths and costs of these, at random times."""
    if not len(trades):
        return np.zeros(RUNS)
    trades = trades[np.argsort(trades["open_bar"], kind="stable")]
    # Opens and closes in turn, twice over: a trade that passes the last bar goes on at the first.
    path = np.column_stack([bars.open, bars.close]).ravel()
    path = np.concatenate([path, path + path[-1] - path[0]])
    entries, exits = 2 * trades["open_bar"], 2 * trades["close_bar"] + ~trades["at_open"]
    exposure = trades["side"] * trades["lots"] * symbol.lot_value(trades["close_price"])
    costs = (trades["spread"] + trades["commission"] - trades["swap"]).sum()

    # Trades that overlap are one bet. Scattering them would narrow the spread of the runs, and flatter the result.
    starts_bet = np.append(True, entries[1:] >= np.maximum.accumulate(exits)[:-1])
    bet = np.cumsum(starts_bet) - 1
    bet_entry = entries[starts_bet][bet]

    # The runs hold for whole bars. Bars cannot show how a level inside one would really have filled,
    # so whatever the result gained by leaving there is given to every run too.
    gained_inside_bars = max(0.0, trades["profit"].sum() + costs - (path[exits] - path[entries]) @ exposure)

    rng = np.random.default_rng([seed, abs(int(bars.time[0]))])
    entries, exits, gross = entries - bet_entry, exits - bet_entry, []
    for runs in np.array_split(np.arange(RUNS), min(RUNS, 1 + RUNS * len(trades) // VALUES_AT_ONCE)):
        shifts = 2 * rng.integers(len(bars), size=(len(runs), bet[-1] + 1)).take(bet, axis=1)
        gross.append(((path.take(shifts + exits) - path.take(shifts + entries)) * exposure).sum(axis=1))
    return np.concatenate(gross) - costs + gained_inside_bars
