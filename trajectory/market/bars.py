"""Price bars as columns, oldest first."""

import dataclasses
import datetime
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

DAY = 86400
MONTH = 30 * DAY  # MetaTrader's length of the monthly time frame
PRICES = ("open", "high", "low", "close")
COLUMNS = ("time", *PRICES, "tick_volume", "spread")

Moment = int | np.integer[Any] | str | datetime.date | np.datetime64


def to_seconds(moment: Moment) -> int:
    """A date as seconds since 1970 on the bars' own clock: the time as written, whatever its zone."""
    if isinstance(moment, int | np.integer):
        return int(moment)
    if isinstance(moment, str):
        try:
            moment = datetime.datetime.fromisoformat(moment.strip().replace(".", "-", 2))
        except ValueError:
            raise InputError(f"{moment!r} is not a date: write it as 2025-07-01 or 2025-07-01 14:00") from None
    if isinstance(moment, datetime.datetime):
        moment = moment.replace(tzinfo=None)
    return int(np.array(moment, "datetime64[s]").astype(np.int64))


def format_time(seconds: int | np.integer[Any]) -> str:
    """`2025-07-01 14:00:00`."""
    return str(np.datetime64(int(seconds), "s")).replace("T", " ")


@dataclass(frozen=True, eq=False, repr=False)
class Bars:
    """Bid prices of one symbol and time frame. `read_bars` checks them; slices are views and cost nothing."""

    time: NDArray[np.int64]  # each bar's opening, in seconds since 1970 on the server's clock
    open: NDArray[np.float64]
    high: NDArray[np.float64]
    low: NDArray[np.float64]
    close: NDArray[np.float64]
    tick_volume: NDArray[np.int64]
    spread: NDArray[np.int64] | None = None  # in points
    period: int = 0  # the time frame in seconds; left at 0, it is the commonest step of `time`

    def __post_init__(self) -> None:
        for name, column in self.columns().items():
            object.__setattr__(self, name, np.asarray(column, np.float64 if name in PRICES else np.int64))
            if len(column) != len(self.time):
                raise InputError(f"the bars have {len(self.time)} times but {len(column)} values of {name}")
        if not self.period and len(self) > 1:
            steps, counts = np.unique(np.diff(self.time), return_counts=True)
            step = int(steps[counts.argmax()])
            object.__setattr__(self, "period", MONTH if 28 * DAY <= step <= 31 * DAY else step)

    def __len__(self) -> int:
        return len(self.time)

    def __getitem__(self, rows: slice) -> "Bars":
        if not isinstance(rows, slice):
            raise TypeError("bars take a slice; one bar's value is, for example, bars.close[i]")
        sliced: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return dataclasses.replace(self, **sliced)

    def __repr__(self) -> str:
        span = f", {format_time(self.time[0])} to {format_time(self.time[-1])}" if len(self) else ""
        return f"<{len(self)} bars of {self.period} s{span}>"

    def columns(self) -> dict[str, NDArray[Any]]:
        """The columns by name, without `spread` if there is none. `pandas.DataFrame` takes it."""
        return {name: column for name in COLUMNS if (column := getattr(self, name)) is not None}

    def index_at(self, date: Moment) -> int:
        """The first bar that opens at `date` or later; `len(bars)` if there is none."""
        return int(np.searchsorted(self.time, to_seconds(date)))

    def content_hash(self) -> str:
        """SHA-256 of the values, so the same for the same bars in any file layout."""
        digest = hashlib.sha256()
        for name, column in self.columns().items():
            digest.update(name.encode("ascii"))
            digest.update(np.ascontiguousarray(column, column.dtype.newbyteorder("<")).data)
        return digest.hexdigest()
