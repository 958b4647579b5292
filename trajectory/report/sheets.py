"""CSV files for spreadsheets."""

import csv
import os

import numpy as np
import pandas as pd

from neuronet.files import replacing

from ..trading import LONG, Exit, Result


def write_csv(path: str | os.PathLike[str], table: pd.DataFrame) -> None:
    """Text that does not start with a letter gets an apostrophe, or a spreadsheet would take it for a formula."""
    table = table.apply(lambda column: column.map(_as_text) if column.dtype.kind == "O" else column)
    with replacing(path) as file:
        table.rename(columns=_as_text).to_csv(
            file, index=False, encoding="utf-8-sig", errors="replace", quoting=csv.QUOTE_NONNUMERIC
        )


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell and not cell[0].isalpha() else cell


def trade_table(result: Result) -> pd.DataFrame:
    """A row for each trade, in the order of closing. Times are those of the bars' openings."""
    trades, times = result.trades, result.bars.time.astype("datetime64[s]")
    prices = ("open_price", "close_price", "stop", "take")
    return pd.DataFrame(
        {
            "ticket": trades["ticket"],
            "symbol": result.symbol.name,
            "side": np.where(trades["side"] == LONG, "long", "short"),
            "lots": trades["lots"],
            "open_time": times[trades["open_bar"]],
            "close_time": times[trades["close_bar"]],
            **{name: trades[name].round(result.symbol.digits + 1) for name in prices},
            "exit": np.array([why.name.lower() for why in Exit])[trades["exit"]],
            **{name: trades[name].round(6) for name in ("spread", "commission", "swap", "profit")},
        }
    )
