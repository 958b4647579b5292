"""What a broker's symbol specification says, and what follows from it for an account in US dollars."""

import dataclasses
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

from .bars import PRICES, Bars

Price = TypeVar("Price", float, NDArray[np.float64])

ACCOUNT_CURRENCY = "USD"
# Round figures for the dollars that one unit buys. Only crosses use them, and `rate` replaces them.
ROUND_RATES = {"EUR": 1.1, "GBP": 1.3, "AUD": 0.65, "NZD": 0.6, "USD": 1.0, "CAD": 0.73, "CHF": 1.15, "JPY": 0.0067}
# In points, on an account without commission.
TYPICAL_SPREADS = {"EURUSD": 10, "GBPUSD": 14, "AUDUSD": 13, "NZDUSD": 18, "USDCAD": 17, "USDCHF": 16, "USDJPY": 13}
TYPICAL_CROSS_SPREAD = 25
MAX_DIGITS = 12
NEEDED_IF_UNKNOWN = ("point", "contract_size", "profit_currency", "spread")


@dataclass(frozen=True)
class Symbol:
    """The defaults are those of EURUSD."""

    name: str = "EURUSD"
    point: float = 1e-5
    digits: int = 5
    contract_size: float = 100_000.0
    base_currency: str = "EUR"
    profit_currency: str = "USD"
    leverage: float = 100.0
    min_lot: float = 0.01
    max_lot: float = 100.0
    lot_step: float = 0.01
    stops_level: int = 0  # points
    spread: float = 10.0  # points; charged on bars that record none
    fixed_spread: bool = False  # charge `spread` on every bar, whatever it records
    rate: float | None = None  # dollars for one unit of the profit currency, where neither currency is the dollar

    def __post_init__(self) -> None:
        for name in ("point", "contract_size", "leverage", "min_lot", "max_lot", "lot_step", "rate"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"{self.name}: {name} is {value}; it must be above 0")
        for name in ("digits", "stops_level", "spread"):
            if not 0 <= (value := getattr(self, name)) < math.inf:
                raise InputError(f"{self.name}: {name} is {value}; it must be 0 or more")
        if self.min_lot > self.max_lot:
            raise InputError(f"{self.name}: min_lot {self.min_lot} is above max_lot {self.max_lot}")
        if self.is_cross and self.rate is None:
            raise InputError(f"{self.name}: give --rate, the US dollars that one {self.profit_currency} buys")

    @property
    def is_cross(self) -> bool:
        return ACCOUNT_CURRENCY not in (self.base_currency, self.profit_currency)

    def to_dollars(self, amount: Any, price: Price) -> Price:
        """An amount of the profit currency in dollars, while the symbol stands at `price`."""
        if self.profit_currency == ACCOUNT_CURRENCY:
            return amount
        return amount * self.rate if self.is_cross else amount / price

    def lot_value(self, price: Price) -> Price:
        """Dollars that one lot gains for a move of 1.0: MetaTrader's tick value over tick size."""
        return self.to_dollars(self.contract_size + 0 * price, price)

    def profit(self, lots: Any, open_price: Any, close_price: Price) -> Price:
        """Dollars made by `lots`, which are negative for a short. Arrays work too."""
        return self.to_dollars(lots * self.contract_size * (close_price - open_price), close_price)

    def margin(self, lots: Any, price: Price) -> Price:
        """Dollars that `lots` opened at `price` tie up."""
        return self.to_dollars(abs(lots) * self.contract_size * price / self.leverage, price)


def _known_symbols() -> dict[str, dict[str, Any]]:
    currencies = list(ROUND_RATES)  # in the market's order: the earlier one of a pair is its base
    known: dict[str, dict[str, Any]] = {
        base + profit: {
            "digits": 3 if profit == "JPY" else 5,
            "contract_size": 100_000.0,
            "spread": TYPICAL_SPREADS.get(base + profit, TYPICAL_CROSS_SPREAD),
        }
        for place, base in enumerate(currencies)
        for profit in currencies[place + 1 :]
    }
    known["XAUUSD"] = {"digits": 2, "contract_size": 100.0, "spread": 30}
    return {name: {"base_currency": name[:3], "profit_currency": name[3:], **rest} for name, rest in known.items()}


KNOWN_SYMBOLS = _known_symbols()
# Brokers add prefixes and suffixes (EURUSD.m, EURUSDpro), and other sources a separator (EUR_USD).
_KNOWN_NAME = re.compile(
    "|".join([*(f"{name[:3]}[-_/ ]?{name[3:]}" for name in KNOWN_SYMBOLS), "(?<![A-Z])GOLD(?![A-Z])"])
)


def _known_names(text: str) -> set[str]:
    return {re.sub("[^A-Z]", "", found).replace("GOLD", "XAUUSD") for found in _KNOWN_NAME.findall(text.upper())}


def resolve_symbol(name: str | None = None, path: str | os.PathLike[str] | None = None, **overrides: Any) -> Symbol:
    """The symbol `name`, or else the one in the name of the bar file `path`.

    `overrides` are fields of Symbol; those that are None are ignored. A `spread` is charged on every bar.
    """
    given = {field: value for field, value in overrides.items() if value is not None}
    if strange := given.keys() - {field.name for field in dataclasses.fields(Symbol)}:
        raise InputError(f"a symbol has no setting {', '.join(sorted(strange))}")
    label = name or (Path(path).stem if path else "")
    found = _known_names(label)
    known = found.pop() if len(found) == 1 else None
    defaults = dict(KNOWN_SYMBOLS.get(known or "", {}))
    if "micro" in label.lower():
        defaults.pop("contract_size", None)  # it is smaller, by the broker's choice
    is_pair = label[3:6].upper() == str(given.get("profit_currency")).upper()
    values = {"base_currency": label[:3] if is_pair else "", **defaults, "fixed_spread": "spread" in given, **given}
    if not 0 <= values.get("digits", 0) <= MAX_DIGITS:
        raise InputError(f"digits is {values['digits']}; it must be from 0 to {MAX_DIGITS}")
    if "digits" in values and "point" not in given:
        values["point"] = float(f"1e{-int(values['digits'])}")
    elif "point" in given and "digits" not in given:
        values["digits"] = len(np.format_float_positional(given["point"]).partition(".")[2])
    if missing := [field for field in NEEDED_IF_UNKNOWN if field not in values]:
        options = ", ".join("--" + field.replace("_", "-") for field in missing)
        if name or known:
            raise InputError(f"the symbol {label!r} is not a standard Forex pair or gold: give its {options}")
        source = f"the file name {Path(path).name!r}" if path else "the bars"
        raise InputError(f"cannot tell the symbol from {source}: give --symbol (such as EURUSD), or {options}")
    for field in ("base_currency", "profit_currency"):
        values[field] = values[field].upper()
    if known and ACCOUNT_CURRENCY not in known:
        values.setdefault("rate", ROUND_RATES.get(values["profit_currency"]))
    return Symbol(name=name or known or label, **values)


def spreads(bars: Bars, symbol: Symbol) -> NDArray[np.float64]:
    """The spread in points charged on each bar: its own, or the symbol's where it records none or 0."""
    if symbol.fixed_spread or bars.spread is None:
        return np.full(len(bars), float(symbol.spread))
    # Some brokers quote one more digit (gold as 2043.965), and their spread counts points a tenth the size.
    finer = np.logical_or.accumulate(_has_digits(bars, symbol.digits + 1) & ~_has_digits(bars, symbol.digits))
    return np.where(bars.spread > 0, np.where(finer, bars.spread / 10, bars.spread), float(symbol.spread))


def _has_digits(bars: Bars, digits: int) -> NDArray[np.bool_]:
    """Whether each bar's prices can be written with so many decimals."""
    scaled = (getattr(bars, name) * 10.0**digits for name in PRICES)
    return np.logical_and.reduce([np.abs(prices - np.rint(prices)) < 1e-6 for prices in scaled])
