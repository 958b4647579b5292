"""A table's cells as numbers and times. A column's index holds the row numbers that messages give."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from neuronet.errors import InputError

from .bars import DAY, format_time

_STAMP = re.compile(r"(.*?)(?:[\sT,_]{1,4}(\d{1,2}:\d\d.*|\d{6}))?", re.DOTALL)
_ZONE = r"\s*(?:Z|UTC|GMT)?(?:[+-]\d\d?:?(?:\d\d)?)?"  # dropped: times stay as written
CLOCK = re.compile(rf"(\d{{1,2}}(?=:)|\d\d):?([0-5]\d)(?::?([0-5]\d(?:[.,]\d+)?))?\s*(?:([AP])\.?M\.?)?{_ZONE}", re.I)
_HAS_DATE = re.compile(r"\d{9}|\d+[-./]\w+[-./]\d")
_PLAIN_DATES = ("%Y-%m-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%B-%Y", "%B-%d-%Y", "%d-%b-%y", "%Y-%b-%d")
_DATE_ORDERS = (("%d-%m-%Y", "%d-%m-%y"), ("%m-%d-%Y", "%m-%d-%y"), ("%y-%m-%d",))
_SPREADSHEET_1970 = 25569  # spreadsheets count days from 1899-12-30
_FIRST_TIME, _LAST_TIME = -70 * 365 * DAY, 230 * 365 * DAY


def refuse_first(wrong: NDArray[np.bool_], cells: pd.Series, complaint: str) -> None:
    if wrong.any():
        place = int(wrong.argmax())
        cell = cells.iloc[place]
        fault = "is empty" if pd.isna(cell) or not str(cell).strip() else f"{str(cell)[:60]!r} {complaint}"
        raise InputError(f"row {cells.index[place]}: {cells.name} {fault}")


def decimal_mark(prices: list[pd.Series], comma_expected: bool) -> str:
    """The mark that the prices use. `comma_expected` settles prices that all look like 103,095."""
    texts = [column.dropna().astype(str).str.strip() for column in prices if not _is_numeric(column)]
    if not texts:
        return "."
    cells = pd.concat(texts)
    with_comma = cells[cells.str.contains(r",\d*$")]
    with_point = cells.str.contains(r"\.\d*$").sum() + sum(c.dtype.kind == "f" and (c % 1 > 0).sum() for c in prices)
    if len(with_comma) <= with_point:
        return "."
    if not comma_expected and with_comma.str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
        raise InputError(
            f"row {with_comma.index[0]}: the comma in {with_comma.iloc[0]!r} may mark decimals or thousands; "
            "save the prices with a decimal point"
        )
    return ","


def _is_numeric(cells: pd.Series) -> bool:
    return cells.dtype.kind in "iuf"


def to_numbers(cells: pd.Series, decimal: str = ".") -> NDArray[np.float64]:
    """NaN where a cell is not a number."""
    if not _is_numeric(cells):
        text = cells.astype(str).str.strip().str.strip("'$€£¥ \u00a0")
        group = "[.'’\\s\u00a0\u202f]" if decimal == "," else "[,'’\\s\u00a0\u202f]"
        grouped = text.str.fullmatch(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?", na=False)
        text = text.mask(grouped, text[grouped].str.replace(group, "", regex=True))
        cells = pd.to_numeric(text.str.replace(decimal, "."), errors="coerce")
    return cells.to_numpy(np.float64, na_value=np.nan)


def to_times(columns: list[pd.Series], decimal: str) -> NDArray[np.int64]:
    """Seconds since 1970, from one column of dates or dates and times, or from a date and a time column."""
    stamps, clocks = columns[0], columns[-1] if len(columns) > 1 else None
    if clocks is not None and _HAS_DATE.match(str(clocks.iloc[0]).strip()):
        stamps, clocks = clocks, None
    refuse_first(stamps.isna().to_numpy(), stamps, "")
    if stamps.dtype.kind == "M":
        seconds = stamps.dt.tz_localize(None).dt.round("s").to_numpy("datetime64[s]").astype(np.int64)
    elif np.isfinite(to_numbers(stamps.iloc[:1], decimal)[0]):
        seconds = _counted_times(stamps, decimal)
    else:
        seconds = _written_times(stamps)
    if clocks is not None:
        of_day = _times_of_day(clocks, clocks)
        refuse_first(
            (seconds % DAY != 0) & (seconds % DAY != of_day), stamps, f"disagrees with the {clocks.name} column"
        )
        seconds = seconds - seconds % DAY + of_day
    return seconds


def _counted_times(stamps: pd.Series, decimal: str) -> NDArray[np.int64]:
    """A spreadsheet's day numbers, dates like 20240131, or (milli-, micro-, nano-)seconds since 1970."""
    numbers = to_numbers(stamps, decimal)
    if 1e4 <= numbers[0] < 1e5:
        seconds = (numbers - _SPREADSHEET_1970) * DAY
    elif 1.9e7 <= numbers[0] < 2.2e7:
        return _written_times(stamps)
    else:
        unit = next((unit for unit in (1, 1e3, 1e6, 1e9) if 3e7 <= numbers[0] / unit < _LAST_TIME), np.nan)
        seconds = numbers / unit
    refuse_first(~((seconds > _FIRST_TIME) & (seconds < _LAST_TIME)), stamps, "is not a date")
    return np.rint(seconds).astype(np.int64)


def _written_times(stamps: pd.Series) -> NDArray[np.int64]:
    # Each distinct date and time of day is parsed once: a million bars have only a few thousand.
    codes, texts = pd.factorize(stamps.astype(str))
    parts = [match.groups("0:00") for match in map(_STAMP.fullmatch, map(str.strip, texts.tolist())) if match]
    date_codes, dates = pd.factorize(np.array([part[0] for part in parts], object))
    clocks = pd.Series(np.array([part[1] for part in parts], object)[codes], dtype=object)
    return _days(pd.Series(dates, dtype=str), date_codes[codes], stamps) * DAY + _times_of_day(clocks, stamps)


def _days(dates: pd.Series, codes: NDArray[np.intp], cells: pd.Series) -> NDArray[np.int64]:
    """Days since 1970, by the one order of day, month and year that fits the whole column."""
    dates = dates.str.replace(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", regex=True)
    dates = dates.str.replace(r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*", "", regex=True)
    dates = dates.str.replace(r"[\s./,'-]+", "-", regex=True).str.strip("-")
    readings = []
    for order in _DATE_ORDERS:
        days = np.full(len(dates), "NaT", "datetime64[D]")
        for form in (*_PLAIN_DATES, *order):
            unread = np.isnat(days)
            days[unread] = pd.to_datetime(dates[unread], format=form, errors="coerce").to_numpy("datetime64[D]")
        days[~dates.str.contains(r"\d").to_numpy()] = "NaT"  # pandas reads "now" and "today"
        readings.append(days[codes])
    refuse_first(min((np.isnat(days) for days in readings), key=np.sum), cells, "is not a date like 2024-01-31")
    whole = [days.astype(np.int64) for days in readings if not np.isnat(days).any()]
    first, *others = [days for days in whole if (np.diff(days) >= 0).all() or (np.diff(days) <= 0).all()] or whole
    for other in others:
        place = int(np.argmax(first != other))
        one, two = (format_time(days[place] * DAY)[:10] for days in (first, other))
        refuse_first(first != other, cells, f"is ambiguous, {one} or {two}: save the dates as year-month-day")
    return first


def _times_of_day(clocks: pd.Series, cells: pd.Series) -> NDArray[np.int64]:
    codes, texts = pd.factorize(clocks, use_na_sentinel=False)
    seconds = np.array([_time_of_day(str(text).strip()) for text in texts], np.int64)[codes]
    refuse_first(seconds < 0, cells, "is not a time like 14:30")
    return seconds


def _time_of_day(text: str) -> int:
    """-1 if it is none."""
    if not (match := CLOCK.fullmatch(text)):
        return -1
    hour, half = int(match[1]), match[4]
    if hour > (12 if half else 23):
        return -1
    if half:
        hour = hour % 12 + 12 * (half in "pP")
    return hour * 3600 + int(match[2]) * 60 + round(float((match[3] or "0").replace(",", ".")))
