"""Bars from a file, a DataFrame or the array that `MetaTrader5.copy_rates_range` returns."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuronet.errors import InputError

from .bars import PRICES, Bars, format_time
from .cells import decimal_mark, refuse_first, to_numbers, to_times
from .tables import names_prices, read_table, roles

MAX_PRICE, MAX_COUNT = 1e12, 1e15  # far beyond any market, and their features still fit float32
MAX_RANGE = 500  # of high over low; 1,104 taken for 1104 is 1000

BarSource = str | os.PathLike[str] | pd.DataFrame | NDArray[Any] | Bars


def read_bars(source: BarSource) -> Bars:
    """Checked bars, oldest first. Messages count a file's lines from 1, and other sources' rows from 0."""
    if isinstance(source, Bars):
        return source
    if isinstance(source, str | os.PathLike):
        try:
            columns, separator = read_table(Path(source))
            return _to_bars(columns, comma_expected=separator == ";")
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = pd.DataFrame(source)
    if not isinstance(source, pd.DataFrame):
        hint = "; copy_rates_range returns None when it fails" if source is None else ""
        raise InputError(f"bars come from a path, a DataFrame or a copy_rates array, not {type(source).__name__}{hint}")
    return _to_bars(_frame_columns(source), comma_expected=False)


def _frame_columns(frame: pd.DataFrame) -> dict[str, pd.Series]:
    # yfinance has two levels of headings, field and ticker, in either order.
    levels = (frame.columns.get_level_values(level) for level in range(frame.columns.nlevels))
    headings = next(filter(names_prices, levels), frame.columns)
    columns = {role: frame.iloc[:, place] for role, place in roles(headings).items()}
    if not columns.keys() & {"date", "time"} and not isinstance(frame.index, pd.RangeIndex):
        columns["time"] = frame.index.to_series()
    return {role: column.reset_index(drop=True) for role, column in columns.items()}


def _to_bars(columns: dict[str, pd.Series], comma_expected: bool) -> Bars:
    if "date" not in columns and "time" not in columns:
        raise InputError("no column for the date or time")
    if missing := [role for role in (*PRICES, "tick_volume") if role not in columns]:
        fix = " (fill it with 0 if your source has no volumes)" if "tick_volume" in missing else ""
        raise InputError(f"no column for {', '.join(missing)}{fix}")
    table = pd.DataFrame(columns).dropna(how="all")
    if table.empty:
        raise InputError("there are 0 bars")
    if "spread" in table and table["spread"].isna().all():
        del table["spread"]
    decimal = decimal_mark([table[role] for role in PRICES], comma_expected)
    time = to_times([table.pop(role) for role in ("date", "time") if role in table], decimal)
    values = {role: _checked_numbers(table[role], decimal) for role in table.columns}
    _check_ranges(values, table)
    order = _oldest_first(time, table.index)
    ordered: dict[str, Any] = {role: column[order].copy() for role, column in {"time": time, **values}.items()}
    return Bars(**ordered)


def _checked_numbers(cells: pd.Series, decimal: str) -> NDArray[np.float64]:
    numbers = to_numbers(cells, decimal)
    refuse_first(np.isnan(numbers), cells, "is not a number")
    if cells.name in PRICES:
        refuse_first(
            (numbers <= 0) | (numbers > MAX_PRICE), cells, "is not a price: it must be above 0, and at most 1e12"
        )
        return numbers
    refuse_first((numbers < 0) | (numbers > MAX_COUNT), cells, "must be from 0 to 1e15")
    refuse_first(numbers % 1 != 0, cells, f"is not a whole number of {'points' if cells.name == 'spread' else 'ticks'}")
    return numbers


def _check_ranges(values: dict[str, NDArray[np.float64]], table: pd.DataFrame) -> None:
    refuse_first(values["high"] < values["low"], table["high"], "is below the low")
    refuse_first(
        values["high"] > MAX_RANGE * values["low"], table["high"], "is far above the low: check their decimal marks"
    )
    for role in ("open", "close"):
        refuse_first(values[role] > values["high"], table[role], "is above the high")
        refuse_first(values[role] < values["low"], table[role], "is below the low")


def _oldest_first(time: NDArray[np.int64], rows: pd.Index) -> slice:
    steps = np.sign(np.diff(time))
    direction = -1 if steps.sum() < 0 else 1
    if len(wrong := np.flatnonzero(steps != direction)):
        place = wrong[0] + 1
        when = f"row {rows[place]}: the time {format_time(time[place])}"
        if len(twins := np.flatnonzero(time[:place] == time[place])):
            raise InputError(f"{when} is a duplicate of row {rows[twins[0]]}")
        raise InputError(f"{when} is out of order after {format_time(time[place - 1])}: correct it, or sort the rows")
    return slice(None, None, direction)
