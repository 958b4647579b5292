"""The inputs of Study and StudyOnline. Plain values: they can be pickled, and the run's record holds them."""

import math
from dataclasses import dataclass, field

from neuronet.errors import InputError

from ..market.bars import Bars, Moment, format_time, to_seconds
from ..market.indicators import IndicatorSettings
from ..trading import Terms

MAX_STREAMS = 1024


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What Study and StudyOnline have in common. `start` is inclusive and `end` exclusive."""

    start: Moment | None = None
    end: Moment | None = None
    seed: int = 0
    rate_scale: float = 1.0  # multiplies every learning rate
    terms: Terms = field(default_factory=Terms)
    indicators: IndicatorSettings | None = None  # None: the run's own, or the original's for a new run
    save_every: float = 300.0  # seconds
    device: str | int | None = None

    def __post_init__(self) -> None:
        for name in ("start", "end"):
            if (moment := getattr(self, name)) is not None:
                object.__setattr__(self, name, to_seconds(moment))
        self._require("seed", 0 <= self.seed < 2**31, f"from 0 to {2**31 - 1}")
        self._require("rate_scale", 0 < self.rate_scale < math.inf, "above 0")
        self._require("save_every", self.save_every >= 0, "0 or more seconds")

    def _require(self, name: str, holds: bool, needed: str) -> None:
        if not holds:
            raise InputError(f"{name} is {getattr(self, name)}; it must be {needed}")


@dataclass(frozen=True, kw_only=True)
class StudyOnlineSettings(Settings):
    """Without a `start`, it begins after the bars that the run has seen."""


@dataclass(frozen=True, kw_only=True)
class StudySettings(Settings):
    epochs: int = 5
    streams: int = 8  # stretches of history that are learned side by side
    validation: float = 0.15  # the share of the range, at its end, that picks the best epoch
    min_balance: float = 50.0
    max_balance: float = 150.0
    freeze_body: bool = False  # leave the spiking blocks as they start, to see what they add

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("epochs", self.epochs >= 1, "1 or more")
        self._require("streams", 1 <= self.streams <= MAX_STREAMS, f"from 1 to {MAX_STREAMS}")
        self._require("validation", 0 < self.validation < 1, "above 0 and below 1")


def bar_range(bars: Bars, start: Moment | None, end: Moment | None) -> range:
    """The indexes of the bars that open from `start` on and before `end`; refused if there are none."""
    rows = range(0 if start is None else bars.index_at(start), len(bars) if end is None else bars.index_at(end))
    if not rows:
        limits = [f"{word} {format_time(to_seconds(at))}" for word, at in (("from", start), ("before", end)) if at]
        raise InputError(f"there are no bars {' and '.join(limits) or 'at all'}: the data is {bars}")
    return rows
