"""RSI, CCI, ATR and MACD by MetaTrader 5's formulas. A value that is not yet defined is NaN.

Every sum runs in one fixed order, so bars given in pieces get the same bits as bars given at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

from .bars import Bars

Series = NDArray[np.float64]

APPLIED_PRICES: dict[str, Callable[[Bars], Series]] = {
    "close": lambda bars: bars.close,
    "open": lambda bars: bars.open,
    "high": lambda bars: bars.high,
    "low": lambda bars: bars.low,
    "median": lambda bars: (bars.high + bars.low) / 2,
    "typical": lambda bars: (bars.high + bars.low + bars.close) / 3,
    "weighted": lambda bars: (bars.high + bars.low + bars.close + bars.close) / 4,
}
MAX_PERIOD = 10_000
CCI_SCALE = 0.015


@dataclass(frozen=True)
class IndicatorSettings:
    """The indicator inputs of the original's programs, with their defaults. Prices are keys of APPLIED_PRICES."""

    rsi_period: int = 14
    rsi_price: str = "close"
    cci_period: int = 14
    cci_price: str = "typical"
    atr_period: int = 14
    macd_fast: int = 12
    macd_slow: int = 26
    macd_signal: int = 9
    macd_price: str = "close"

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is str:
                price = str(value).lower().removeprefix("price_")  # MetaTrader's PRICE_TYPICAL
                if price not in APPLIED_PRICES:
                    raise InputError(f"{field.name} is {value!r}; it must be one of {', '.join(APPLIED_PRICES)}")
                object.__setattr__(self, field.name, price)
            elif not isinstance(value, int | np.integer) or not 1 <= value <= MAX_PERIOD:
                raise InputError(f"{field.name} is {value!r}; it must be a whole number from 1 to {MAX_PERIOD}")

    @property
    def first_usable(self) -> int:
        """The first bar on which every indicator has a value."""
        return max(self.rsi_period, self.cci_period - 1, self.atr_period, self.macd_signal - 1)


class _Window:
    """The last `period` values at each position of a series that arrives in pieces."""

    def __init__(self, period: int) -> None:
        self.tail: Series = np.full(period - 1, np.nan)

    def lags(self, values: Series) -> list[Series]:
        """`period` views, oldest first; the last is `values`."""
        joined = np.concatenate([self.tail, values])
        self.tail = joined[len(values) :].copy()
        return [joined[start : start + len(values)] for start in range(len(self.tail) + 1)]


def _mean(lags: list[Series]) -> Series:
    total = lags[0].copy()
    for lag in lags[1:]:
        total += lag
    return total / len(lags)


class _Smoothed:
    """A running average. It starts as the plain mean of the first `seed_count` values that are not NaN."""

    def __init__(self, seed_count: int, step: Callable[[float, float], float]) -> None:
        self.seed_count, self.step = seed_count, step
        self.seeds: list[float] = []
        self.last = np.nan

    def __call__(self, values: Series) -> Series:
        result = np.full(len(values), np.nan)
        start = 0
        while len(self.seeds) < self.seed_count and start < len(values):
            if not np.isnan(values[start]):
                self.seeds.append(float(values[start]))
            if len(self.seeds) == self.seed_count:
                self.last = result[start] = sum(self.seeds) / self.seed_count
            start += 1
        averages = np.fromiter(accumulate(values[start:].tolist(), self.step, initial=self.last), np.float64)
        result[start:] = averages[1:]
        self.last = float(averages[-1])
        return result


def _wilder(period: int) -> _Smoothed:
    return _Smoothed(period, lambda average, value: (average * (period - 1) + value) / period)


def _exponential(period: int) -> _Smoothed:
    weight = 2 / (period + 1)
    return _Smoothed(1, lambda average, value: average + weight * (value - average))


class Indicators:
    """The five indicator columns of one history, which `extend` takes whole or in consecutive pieces."""

    NAMES = ("rsi", "cci", "atr", "macd_main", "macd_signal")

    def __init__(self, settings: IndicatorSettings) -> None:
        self.settings = settings
        self._rsi_prices, self._closes = _Window(2), _Window(2)
        self._gain, self._loss = _wilder(settings.rsi_period), _wilder(settings.rsi_period)
        self._cci_prices, self._ranges = _Window(settings.cci_period), _Window(settings.atr_period)
        self._fast, self._slow = _exponential(settings.macd_fast), _exponential(settings.macd_slow)
        self._mains = _Window(settings.macd_signal)

    def extend(self, bars: Bars) -> dict[str, Series]:
        """The values on `bars`, which follow the bars given before."""
        with np.errstate(divide="ignore", invalid="ignore"):  # np.where picks the defined branch
            return dict(
                zip(self.NAMES, (self._rsi(bars), self._cci(bars), self._atr(bars), *self._macd(bars)), strict=True)
            )

    def _rsi(self, bars: Bars) -> Series:
        before, price = self._rsi_prices.lags(APPLIED_PRICES[self.settings.rsi_price](bars))
        gain, loss = self._gain(np.maximum(price - before, 0)), self._loss(np.maximum(before - price, 0))
        return np.where(loss == 0, np.where(gain == 0, 50.0, 100.0), 100 - 100 / (1 + gain / loss))

    def _cci(self, bars: Bars) -> Series:
        prices = self._cci_prices.lags(APPLIED_PRICES[self.settings.cci_price](bars))
        # Measured from the newest price, a flat window has a deviation of exactly 0 and not of rounding noise.
        newest = prices[-1]
        offset = sum(price - newest for price in prices) / len(prices)
        deviation = sum(np.abs(price - newest - offset) for price in prices) / len(prices)
        return np.where(deviation == 0, 0.0, -offset / (CCI_SCALE * deviation))

    def _atr(self, bars: Bars) -> Series:
        close_before, _ = self._closes.lags(bars.close)
        return _mean(self._ranges.lags(np.maximum(bars.high, close_before) - np.minimum(bars.low, close_before)))

    def _macd(self, bars: Bars) -> tuple[Series, Series]:
        price = APPLIED_PRICES[self.settings.macd_price](bars)
        main = self._fast(price) - self._slow(price)
        return main, _mean(self._mains.lags(main))
