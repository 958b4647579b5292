"""Bars as text."""

import os
from typing import BinaryIO

import numpy as np
import pandas as pd

from neuronet.files import replacing

from .bars import COLUMNS, PRICES, Bars


def write_plain(bars: Bars, file: BinaryIO) -> None:
    """Writes CSV with ISO times. The spread's cells are empty if the bars have none."""
    table = pd.DataFrame(bars.columns()).reindex(columns=COLUMNS)
    table["time"] = np.datetime_as_string(bars.time.astype("datetime64[s]"))
    table.to_csv(file, index=False, lineterminator="\n", encoding="ascii")


def write_export(bars: Bars, path: str | os.PathLike[str], digits: int = 5) -> None:
    """Writes `bars` as the Export Bars button of MetaTrader 5 does."""
    stamps = pd.Series(np.datetime_as_string(bars.time.astype("datetime64[s]")))
    columns = {
        "<DATE>": stamps.str[:10].str.replace("-", "."),
        "<TIME>": stamps.str[11:],
        **{f"<{name.upper()}>": getattr(bars, name) for name in PRICES},
        "<TICKVOL>": bars.tick_volume,
        "<VOL>": 0,
        "<SPREAD>": 0 if bars.spread is None else bars.spread,
    }
    with replacing(path) as file:
        pd.DataFrame(columns).to_csv(
            file, sep="\t", index=False, float_format=f"%.{digits}f", lineterminator="\r\n", encoding="ascii"
        )
