"""Finds the table of bars in a file, and which of its columns is which."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import python_calamine
import webencodings

from neuronet.errors import InputError

from .bars import PRICES
from .cells import CLOCK

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
WHITESPACE = r"\s+"
SEPARATORS = ("\t", ";", ",", "|", WHITESPACE)
HEAD_LINES, HEAD_WIDTH = 100, 10_000  # the table must start within so many lines, and characters of a line

# Headings in lower case, letters and digits only. Where a table has several of a role's, the earlier one counts.
HEADINGS = {
    "date": ("date", "dtyyyymmdd", "day"),
    "time": ("time", "datetime", "timestamp", "opentime", "gmttime", "localtime", "timeutc"),
    "open": ("open", "o", "openprice", "bidopen"),
    "high": ("high", "h", "highprice", "bidhigh"),
    "low": ("low", "l", "lowprice", "bidlow"),
    "close": ("close", "c", "closeprice", "bidclose", "closelast", "last"),
    "tick_volume": ("tickvolume", "tickvol", "ticks", "volume", "vol", "v"),
    "spread": ("spread", "spreadpoints"),
}
_DATE = re.compile(r"\d{1,4}[-./]\w{1,9}[-./]\d{1,4}|\d{5,}")
_NUMBER = re.compile(r"[$€£¥]?\s?-?\d[\d.,'’\s]{0,40}(?:[eE][-+]?\d+)?\s?[$€£¥]?")


def _names(headings: Iterable[Any]) -> list[str]:
    return [re.sub(r"[\W_]", "", str(heading).lower()) for heading in headings]


def names_prices(headings: Iterable[Any]) -> bool:
    """Whether these are a table's headings. One price may be missing, so that the message can name it."""
    names = set(_names(headings))
    return sum(not names.isdisjoint(HEADINGS[role]) for role in PRICES) >= len(PRICES) - 1


def roles(headings: Iterable[Any]) -> dict[str, int]:
    """The position of each column that has a known heading."""
    names = _names(headings)
    found = {}
    for role, known in HEADINGS.items():
        if name := next((name for name in known if name in names), None):
            if names.count(name) > 1:
                raise InputError(f"{names.count(name)} columns are named {name}: keep one symbol's bars in a table")
            found[role] = names.index(name)
    return found


def read_table(path: Path) -> tuple[dict[str, pd.Series], str]:
    """The file's columns by role, indexed by line number, and its separator."""
    text = _text(path)
    head = [
        line[:HEAD_WIDTH].rstrip("\n")
        for line in islice(io.StringIO(text[: HEAD_LINES * HEAD_WIDTH], None), HEAD_LINES)
    ]
    separator, start, headings = _find_table(head)
    rows = [_split(line, separator) for line in head[start:]]
    places = roles(headings) if headings else _unheaded_roles(rows[0])
    if not places.keys() & {"date", "time"} and 0 not in places.values():
        places["time"] = 0  # a saved DataFrame's index has no heading
    # pandas reads numbers quickly, but with decimal commas it would take 1.200 ticks for 1.2.
    has_commas = any("," in cell for row in rows for cell in row)
    kept_as_text = [place for role, place in places.items() if has_commas or role in ("date", "time")]
    try:
        table = pd.read_csv(
            io.BytesIO(text.encode("utf-8").split(b"\n", start)[start]),
            sep=separator,
            names=range(max(len(headings), *map(len, rows))),
            dtype=dict.fromkeys(kept_as_text, object),
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
    except pd.errors.ParserError as error:
        cause = re.sub(r"(?:line|row) (\d+)", lambda found: f"row {int(found[1]) + start}", str(error))
        raise InputError(cause.rpartition("C error: ")[2].strip()) from None
    table.index += start + 1
    width = len(headings or rows[0])
    if len(wide := table.iloc[:, width:].dropna(how="all")):  # a stray separator has shifted the row's cells
        raise InputError(f"row {wide.index[0]} has more cells than the table's {width} columns")
    return {role: table[place] for role, place in places.items()}, separator


def _text(path: Path) -> str:
    if path.suffix.lower() in WORKBOOKS:
        try:
            sheet = pd.read_excel(path, header=None, dtype=object, keep_default_na=False, engine="calamine")
        except python_calamine.CalamineError as error:
            raise InputError(f"not a workbook ({error})") from None
        return sheet.to_csv(sep="\t", header=False, index=False, lineterminator="\n")
    text: str = webencodings.decode(path.read_bytes(), "utf-8")[0]
    if "\0" in text.rstrip("\0"):
        raise InputError("not a text file, or UTF-16 without its byte-order mark: export the bars as CSV")
    return re.sub("\r+\n?", "\n", text) if "\r" in text else text


def _split(line: str, separator: str) -> list[str]:
    cells = (
        line.split()
        if separator == WHITESPACE
        else next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    )
    return [cell.strip() for cell in cells]


def _find_table(head: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the first line of bars, and the headings above it if there are any."""
    for number, line in enumerate(head):
        for separator in SEPARATORS:
            cells = _split(line, separator)
            if _is_bar(cells, separator):
                return separator, number, []
            if names_prices(cells):
                for start in range(number + 1, len(head)):  # yfinance writes two more rows of headings
                    if any(_NUMBER.fullmatch(cell) or _DATE.match(cell) for cell in _split(head[start], separator)):
                        return separator, start, cells
                raise InputError("there are 0 bars under the headings")
    raise InputError(
        f"no bars in the first {HEAD_LINES} lines: a row needs a date, open, high, low, close and tick volume, "
        "in that order or under those headings"
    )


def _is_bar(cells: list[str], separator: str) -> bool:
    """True of a damaged bar too, which must be reported and not skipped as a title."""
    has_prices = sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) >= len(PRICES)
    has_date = len(cells) > len(PRICES) and bool(_DATE.fullmatch(cells[0].partition(" ")[0]))
    return has_date and has_prices if separator == WHITESPACE else has_date and any(cells[2:]) or has_prices


def _unheaded_roles(row: list[str]) -> dict[str, int]:
    """MetaTrader's order."""
    has_clock = ":" in row[1] and CLOCK.fullmatch(row[1])
    order = ["date", *(["time"] if has_clock else []), *PRICES, "tick_volume"]
    if sum(map(bool, row)) == len(order) + 2:
        # The terminal's export ends in real volume and spread, and copy_rates in spread and real volume.
        if not has_clock and not re.fullmatch(r"\d{4}\.\d\d\.\d\d", row[0]):
            raise InputError("cannot tell which of the last two columns is the spread: add a row of headings")
        order += ["real_volume", "spread"]
    return {role: place for place, role in enumerate(order[: len(row)]) if role in HEADINGS}
