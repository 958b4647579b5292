"""The encoder's input and the forecast's target, for Study, Test and live use alike."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuronet.errors import InputError

from .bars import Bars
from .indicators import Indicators, IndicatorSettings

FEATURE_NAMES = ("close_minus_open", "high_minus_open", "low_minus_open", "kilo_ticks", *Indicators.NAMES)
DEFAULT_SETTINGS = IndicatorSettings()

Floats = NDArray[np.float32]


def _feature_rows(bars: Bars, indicators: Indicators) -> Floats:
    opens = bars.open.astype(np.float32)  # the original rounds the open first, and trained weights saw that
    columns = (bars.close - opens, bars.high - opens, bars.low - opens, bars.tick_volume / 1000)
    return np.stack([*columns, *indicators.extend(bars).values()], axis=1, dtype=np.float32)


def bar_features(bars: Bars, settings: IndicatorSettings = DEFAULT_SETTINGS) -> Floats:
    """[len(bars), 9]. Row i depends on bars 0..i alone; rows before `settings.first_usable` hold NaN."""
    return _feature_rows(bars, Indicators(settings))


def first_newest(history: int, settings: IndicatorSettings = DEFAULT_SETTINGS) -> int:
    """The first bar that can be the newest of a state of `history` bars."""
    return settings.first_usable + history - 1


def require_bars(count: int, history: int, forecast: int = 0, settings: IndicatorSettings = DEFAULT_SETTINGS) -> None:
    """Refuses `count` bars if they are too few for one state and its forecast."""
    needed = first_newest(history, settings) + 1 + forecast
    if count < needed:
        raise InputError(
            f"too few bars: {count}, and at least {needed} are needed ({settings.first_usable} to start the "
            f"indicators, {history} of history" + (f", {forecast} to forecast)" if forecast else ")")
        )


class Windows:
    """States, times and forecast targets for any newest bars from `first` on.

    `newest` is an index, which gives one flat array, or an array of N indexes, which gives N rows.
    `features` replaces the original's nine columns by one's own, a row a bar.
    """

    def __init__(
        self,
        bars: Bars,
        history: int,
        forecast: int = 0,
        settings: IndicatorSettings = DEFAULT_SETTINGS,
        features: ArrayLike | None = None,
    ) -> None:
        require_bars(len(bars), history, 0, settings)
        self.history, self.forecast = history, forecast
        self.features = bar_features(bars, settings) if features is None else np.asarray(features, np.float32)
        if self.features.ndim != 2 or len(self.features) != len(bars):
            raise InputError(f"the features have shape {self.features.shape}; {len(bars)} rows are needed, one a bar")
        if len(unusable := np.flatnonzero(~np.isfinite(self.features[settings.first_usable :]).all(axis=1))):
            raise InputError(f"the features of bar {settings.first_usable + unusable[0]} are not finite")
        self.first = first_newest(history, settings)
        self.last_with_target = len(bars) - 1 - forecast
        self._times = bars.time.astype(np.float32)[:, None]

    def state(self, newest: ArrayLike) -> Floats:
        """[N, history * 9]: bars newest, newest - 1, ..."""
        return self._backwards(self.features, newest, 0, self.history)

    def times(self, newest: ArrayLike) -> Floats:
        """[N, history]: the opening times of the state's rows."""
        return self._backwards(self._times, newest, 0, self.history)

    def target(self, newest: ArrayLike) -> Floats:
        """[N, forecast * 9]: bars newest + forecast, ..., newest + 1, so row 0 is the furthest."""
        return self._backwards(self.features, newest, self.forecast, self.forecast)

    def _backwards(self, table: Floats, newest: ArrayLike, ahead: int, count: int) -> Floats:
        indexes = np.asarray(newest, np.intp)
        last = len(table) - 1 - ahead
        if not indexes.ndim and self.first <= (index := int(indexes)) <= last:
            return table[index + ahead - count + 1 : index + ahead + 1][::-1].flatten()  # Test's one bar, quickly
        if indexes.size and not self.first <= indexes.min() <= indexes.max() <= last:
            raise IndexError(f"newest bars {indexes.min()}..{indexes.max()} are outside {self.first}..{last}")
        rows = table.take(indexes[..., None] + np.arange(ahead, ahead - count, -1), axis=0)
        return rows.reshape(*indexes.shape, count * table.shape[1])


class LiveWindow:
    """The state of the newest closed bar, bit for bit as `Windows` gives it, at a constant cost a bar."""

    def __init__(self, history: int, settings: IndicatorSettings = DEFAULT_SETTINGS) -> None:
        self.history, self.settings = history, settings
        self._newest: tuple[float, ...] | None = None

    def update(self, bars: Bars) -> tuple[Floats, Floats]:
        """(state [history * 9], times [history]) for the closed bars so far.

        Only the bars after the newest one of the last call are read, so the latest few are enough as long as
        they include that one. If they do not, or it has changed, the history starts again from `bars`.
        """
        start = self._first_unseen(bars)
        if not start:
            require_bars(len(bars), self.history, 0, self.settings)
            self._indicators = Indicators(self.settings)
            self._rows: Floats = np.empty((0, len(FEATURE_NAMES)), np.float32)
            self._times: Floats = np.empty(0, np.float32)
        unseen = bars[start:]
        self._rows = np.concatenate([_feature_rows(unseen, self._indicators)[::-1], self._rows])[: self.history]
        self._times = np.concatenate([unseen.time[::-1].astype(np.float32), self._times])[: self.history]
        self._newest = _bar(bars, -1)
        return self._rows.flatten(), self._times.copy()

    def _first_unseen(self, bars: Bars) -> int:
        if self._newest is None:
            return 0
        index = bars.index_at(int(self._newest[0]))
        return index + 1 if index < len(bars) and _bar(bars, index) == self._newest else 0


def _bar(bars: Bars, index: int) -> tuple[float, ...]:
    return tuple(column[index] for name, column in bars.columns().items() if name != "spread")
