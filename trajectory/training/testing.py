"""Test: trading a run's nets bar by bar, and writing down what happened."""

import dataclasses
import os
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from neuronet.errors import InputError

from ..market.bars import Bars, Moment, format_time
from ..market.features import Windows, first_newest, require_bars
from ..market.indicators import IndicatorSettings
from ..report import write_report
from ..store import TrajectoryWriter
from ..trading import Broker, Result, Terms
from .live import Trader, account_row
from .record import Record, check_time_frame
from .settings import bar_range

TRAJECTORY = "trajectory.h5"
WATCHED_BARS = 48  # the last of a Test, over which spikes are recorded
MOST_BLOCKS = 16
RASTER_NEURONS = 64


def run_test(
    trader: Trader,
    bars: Bars,
    start: Moment | None = None,
    end: Moment | None = None,
    terms: Terms | None = None,
    out: str | os.PathLike[str] | None = None,
    verbose: bool = False,
) -> Result:
    """Trades from `start`, or from the end of training, with a newly loaded `trader`.

    The report, the trades and the trajectory go to the folder `out`; without it nothing is written.
    """
    record, rules = trader.record, trader.rules
    if trader.has_decided:
        raise InputError("a Test needs a new Trader: this one's neurons remember the bars it has seen")
    check_time_frame(bars, record)
    rows = traded_range(bars, start, end, record, rules.history, trader.indicators)
    bars = bars[: rows.stop]
    broker = Broker(bars, trader.symbol, terms, rows.start)
    windows = Windows(bars, rules.history, 0, trader.indicators)
    actions, forecasts = np.empty((len(rows), 6), np.float32), np.empty((len(rows), rules.horizon), np.float32)
    with ExitStack() as stack:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
            writer = stack.enter_context(TrajectoryWriter(Path(out, TRAJECTORY), rules.discount, replace=True))
        blocks = _blocks(trader.nets.encoder.spiking_paths())
        quiet = not (verbose and sys.stderr.isatty())
        for step in stack.enter_context(tqdm(range(len(rows)), unit=" bars", leave=False, disable=quiet)):
            if step == max(len(rows) - WATCHED_BARS, 0):
                spikes = stack.enter_context(trader.nets.encoder.record(*blocks))
            account, newest = broker.account, broker.newest
            state, times, time = windows.state(newest), windows.times(newest), int(bars.time[newest])
            broker.step(trader.respond(state, times, time, bars.period, account, broker.quote))
            actions[step] = trader.action
            if trader.forecast is not None:
                forecasts[step] = trader.forecast[:, 0]
            if out is not None:
                gain = (broker.account.equity - account.equity) / rules.etalon_balance
                writer.append(state, account_row(account, time), trader.action, gain)
    result = Result.of(
        broker,
        actions,
        None if trader.forecast is None else forecasts,
        model=trader.model.name,
        hashes=trader.hashes | {"bars": bars.content_hash()},
        firing_rates={path: float(spikes[path].firing_rate) for path in blocks},
        rasters={path: _sample(spikes[path].spikes[:, 0]) for path in blocks},
        **_history(trader),
    )
    if out is not None:
        write_report(result, out)
    return result


def traded_range(
    bars: Bars,
    start: Moment | None,
    end: Moment | None,
    record: Record | None,
    history: int,
    indicators: IndicatorSettings,
) -> range:
    """The bars to trade. Without a `start`, those after all that the run was trained on."""
    rows = bar_range(bars, start, end)
    require_bars(rows.stop, history, 1, indicators)
    first = max(rows.start, first_newest(history, indicators) + 1)
    if start is None and record and record.trained:
        first = max(first, bars.index_at(record.trained[1] + 1))
        if first >= rows.stop:
            raise InputError(
                f"the model was trained up to {format_time(record.trained[1])}, and there is no later bar. "
                "Give newer bars, train with an earlier --to, or give --from to use bars that it has seen"
            )
    return range(first, rows.stop)


def _blocks(paths: list[str]) -> list[str]:
    """One spiking layer for each of the outermost blocks that can be told apart."""
    for depth in range(1, 1 + max((path.count(".") + 1 for path in paths), default=0)):
        groups: dict[tuple[str, ...], str] = {}
        for path in sorted(paths, key=lambda path: path.count(".")):
            groups.setdefault(tuple(path.split(".")[:depth]), path)
        if len(groups) > 2 or len(groups) == len(paths):
            chosen = [path for path in paths if path in groups.values()]
            return chosen[:: -(-len(chosen) // MOST_BLOCKS)]
    return []


def _sample(spikes: Any) -> Any:
    return spikes[:, np.unique(np.linspace(0, spikes.shape[1] - 1, RASTER_NEURONS).astype(int))]


def _history(trader: Trader) -> dict[str, Any]:
    """The fields of a Result that say where its model came from."""
    record, notes = trader.record, list(trader.notes)
    settings = {"Constants": trader.model.constants, "Indicators": dataclasses.asdict(trader.indicators)}
    if record is None or record.from_metatrader or trader.from_metatrader:
        notes.append("The bars that these nets were first trained on are not recorded: check that this Test is later.")
    if record is None:
        return {"notes": notes, "settings": settings}
    job = record.job
    if job.step < job.steps:
        notes.append(f"Its {job.program} is unfinished: step {job.step:,} of {job.steps:,}.")
    chosen = {name: value for name, value in job.settings.items() if not isinstance(value, dict)}
    chosen |= {name: format_time(chosen[name]) for name in ("start", "end") if chosen.get(name) is not None}
    charts = {
        "Training loss": ("forecast_loss", "actor_loss", "critic_loss"),
        "Validation skill": ("forecast_skill", "actor_skill"),
    }
    curves = {
        chart: {name.partition("_")[0]: [getattr(epoch, name) for epoch in record.epochs] for name in names}
        for chart, names in charts.items()
    }
    return {
        "notes": notes,
        "seed": job.settings["seed"],
        "trained": record.trained,
        "settings": settings | {job.program: chosen | {"epochs": len(record.epochs), "best epoch": record.best_epoch}},
        "curves": curves if record.epochs else {},
    }
