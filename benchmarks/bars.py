"""Times reading a million bars with their indicators, a live bar, and recording a bar.

Run as `python -m benchmarks.bars`.
"""

import dataclasses
import tempfile
import timeit
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np

from trajectory.market.features import LiveWindow, Windows, bar_features
from trajectory.market.generated import planted_market
from trajectory.market.reading import read_bars
from trajectory.market.writing import write_export, write_plain
from trajectory.store import TrajectoryWriter

HISTORY, STEPS = 240, 2000


def seconds(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=3))


@click.command()
@click.option("--count", default=1_000_000, type=click.IntRange(min=10_000), help="Bars in the file.")
def main(count: int) -> None:
    bars = planted_market(count, rho=0, seed=1)
    bars = dataclasses.replace(bars, time=bars.time[0] + 60 * np.arange(count), period=60)
    windows = Windows(bars, HISTORY)
    with tempfile.TemporaryDirectory() as name:
        export, plain, store = (Path(name) / file for file in ("export.csv", "plain.csv", "store.h5"))
        write_export(bars, export)
        with plain.open("wb") as file:
            write_plain(bars, file)
        for label, path in (("terminal's export", export), ("CSV with ISO times", plain)):
            taken = seconds(lambda path=path: bar_features(read_bars(path)))
            click.echo(f"{count} bars with indicators, {label}: {taken:.2f} s")

        live = LiveWindow(HISTORY)
        live.update(bars[: count - STEPS])
        ends = iter(range(count - STEPS + 1, count + 1))
        taken = timeit.timeit(lambda: live.update(bars[: next(ends)]), number=STEPS)
        click.echo(f"a live bar after {count} others: {taken / STEPS * 1e6:.0f} us")

        def record() -> None:
            with TrajectoryWriter(store, replace=True) as writer:
                for newest in range(windows.first, windows.first + STEPS):
                    writer.append(windows.state(newest), np.zeros(9), np.zeros(6), 0.0)

        taken = seconds(record)
        click.echo(f"recording a bar: {taken / STEPS * 1e6:.0f} us, {store.stat().st_size / STEPS:.0f} bytes")


if __name__ == "__main__":
    main()
