"""The host's share of a step, a report's cost, and how often a random walk seems to have an edge."""

import tempfile
import time
import timeit

import click
import numpy as np

from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol
from trajectory.report import write_report
from trajectory.trading import Broker, Result, Rules, Teacher, Terms, account_vector

SYMBOL, RULES = Symbol(), Rules()
STRATEGIES = {  # take-profit value, stop-loss value, bars between changes of side, whether it builds up a position
    "last bar's direction": (0.3, 0.2, 1, False),
    "tight stops": (0.3, 0.04, 1, False),
    "long holds": (1.0, 0.9, 20, False),
    "scaling in": (1.0, 0.9, 30, True),
}


def follow_the_last_move(bars, take, stop, hold, scale):
    broker, actions, previous = Broker(bars, SYMBOL, Terms(deposit=1e6)), [], None
    for bar in range(len(bars) - 1):
        account_vector(broker.account, previous, int(bars.time[bar]), RULES)
        previous, signal = broker.account, bar - bar % hold
        lots, is_long = 0.01 * (1 + scale * (bar % hold)), bars.close[signal] > bars.open[signal]
        actions.append([lots * is_long, take, stop, lots * ~is_long, take, stop])
        broker.act(actions[-1], RULES)
    return broker, actions


def time_test(count):
    bars, start = planted_market(count, 0), time.perf_counter()
    broker, actions = follow_the_last_move(bars, *STRATEGIES["last bar's direction"])
    traded = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        page, _ = write_report(Result.of(broker, actions), folder)
        print(
            f"{count:,} bars, {len(broker.trades):,} trades: account, rules and broker "
            f"{(traded - start) / count * 1e6:.0f} us a bar; figures and report {time.perf_counter() - traded:.1f} s, "
            f"{page.stat().st_size / 1e6:.1f} MB"
        )


def time_teacher(streams):
    teacher, rng = Teacher(planted_market(5000), SYMBOL, RULES), np.random.default_rng(0)
    newest = rng.integers(300, 4900, streams)

    def step():
        accounts = teacher.accounts(newest, rng)
        teacher.reward(newest, teacher.oracle(newest, accounts, rng), accounts.equity)

    print(f"account, oracle and reward, {streams} streams: {timeit.timeit(step, number=200) / 200 * 1e6:.0f} us a step")


def count_false_edges(walks):
    for name, strategy in STRATEGIES.items():
        runs = (follow_the_last_move(planted_market(1000, 0, seed), *strategy) for seed in range(walks))
        summaries = [Result.of(*run).summary() for run in runs]
        profits, edges = sum(s["net_profit"] > 0 for s in summaries), sum(s["edge"] for s in summaries)
        print(f"{name}: of {walks} random walks, {profits} made a profit and {edges} had an edge")


@click.command(help=__doc__)
@click.option("--walks", default=0, help="Random walks of 1,000 bars to try each of four strategies on.")
def main(walks):
    for count in (2000, 100_000):
        time_test(count)
    for streams in (1, 16, 256):
        time_teacher(streams)
    if walks:
        count_false_edges(walks)


if __name__ == "__main__":
    main()
