"""The same orders through backtesting.py, where its rules are ours: no spread, swap or margin limit."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from backtesting import Backtest, Strategy

from trajectory.market.generated import planted_market
from trajectory.market.reading import read_bars
from trajectory.market.symbols import resolve_symbol
from trajectory.trading import Broker, Close, Exit, Modify, Open, Terms

DATA = Path(__file__).parents[3] / "shared" / "data"
BARS, DEPOSIT, COMMISSION = 3000, 1e7, 3.5


def our_run(bars, symbol):
    """The broker, and the seeded orders that it was sent after each bar."""
    rng, reach = np.random.default_rng(0), np.median(bars.high - bars.low)
    broker, sent = Broker(bars, symbol, Terms(DEPOSIT, COMMISSION)), {}

    def levels(side):
        # Half a point off the grid, since only our broker has a tolerance for a level that is just touched.
        # Both lie beyond the next open too, since only ours refuses a level that a gap has passed.
        prices = bars.close[broker.newest], bars.open[broker.newest + 1]
        below, above = rng.uniform(0.2, 4, 2) * reach
        pair = np.round([min(prices) - below, max(prices) + above], symbol.digits) + symbol.point / 2
        return pair[::side].tolist()

    while not broker.done:
        orders = sent[broker.newest] = []
        for position in broker.account.positions:
            draw, next_open = rng.random(), bars.open[broker.newest + 1]
            if (next_open - position.stop) * (next_open - position.take) > 0:
                # The gap closes it. Theirs would let a stop later in the bar undo a take-profit at the open.
                taken = position.side * (next_open - position.take) > 0
                if taken and bars.low[broker.newest + 1] < position.stop < bars.high[broker.newest + 1]:
                    orders.append(Close(position.ticket, position.lots))
                continue
            if draw < 0.05 or broker.newest == len(bars) - 2:
                orders.append(Close(position.ticket, position.lots))
            elif draw < 0.1 and position.lots > 0.015:
                orders.append(Close(position.ticket, 0.01))
            elif draw < 0.2:
                orders.append(Modify(position.ticket, *levels(position.side)))
        if 0 < broker.newest < len(bars) - 2 and rng.random() < 0.3:
            side = int(rng.choice([-1, 1]))
            orders.append(Open(side, rng.integers(1, 6) / 100, *levels(side)))
        broker.step(orders)
    return broker, sent


def their_run(bars, symbol, sent):
    class Replay(Strategy):
        def init(self):
            self.tickets = 0

        def next(self):
            trades = {trade.tag: trade for trade in self.trades}
            for order in sent.get(len(self.data) - 1, ()):
                if isinstance(order, Modify):
                    trades[order.ticket].sl, trades[order.ticket].tp = order.stop, order.take
                    continue
                units = round(order.lots * symbol.contract_size)
                if isinstance(order, Close):
                    trades[order.ticket].close(units / abs(trades[order.ticket].size))
                else:
                    self.tickets += 1
                    send = self.buy if order.side > 0 else self.sell
                    send(size=units, sl=order.stop, tp=order.take, tag=self.tickets)

    prices = {name.title(): getattr(bars, name) for name in ("open", "high", "low", "close")}
    frame = pd.DataFrame(prices, index=pd.to_datetime(bars.time, unit="s"))

    def commission(units, price):
        return abs(units) / symbol.contract_size * COMMISSION

    return Backtest(frame, Replay, cash=DEPOSIT, commission=commission, hedging=True).run()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("file", [None, "EURUSD_H1_mt5_tab.csv", "XAUUSD_H1_mt5_tab.csv", "EURUSD_D1_mt5_tab.csv"])
def test_trades_and_profit_agree(file):
    if file and not (DATA / file).exists():
        pytest.skip("no real bars")
    bars = read_bars(DATA / file)[:BARS] if file else planted_market(BARS)
    symbol = resolve_symbol(None, file or "EURUSD", spread=0)
    broker, sent = our_run(bars, symbol)
    stats = their_run(bars, symbol, sent)

    ours = np.sort(broker.trades, order=["ticket", "close_bar", "exit"])
    theirs = stats["_trades"].rename_axis("order").sort_values(["Tag", "ExitBar", "order"])
    assert len(ours) == len(theirs) > 500
    assert set(ours["exit"]) == {Exit.ORDER, Exit.STOP_LOSS, Exit.TAKE_PROFIT}
    units = ours["side"] * ours["lots"] * symbol.contract_size
    np.testing.assert_allclose(
        np.column_stack([ours["open_bar"] + 1, ours["close_bar"] + 1, units, ours["open_price"], ours["close_price"]]),
        theirs[["EntryBar", "ExitBar", "Size", "EntryPrice", "ExitPrice"]].to_numpy(float),
        atol=1e-8,
        rtol=0,
    )
    np.testing.assert_allclose(ours["profit"], theirs["PnL"], atol=1e-8)
    np.testing.assert_allclose(broker.equities, stats["_equity_curve"]["Equity"][1:], atol=1e-5, rtol=0)
