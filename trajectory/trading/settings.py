"""The model's constants that give an action its meaning, and the broker's terms."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from neuronet.errors import InputError

CONSTANT_NAMES = {
    "max_take": "MaxTP",
    "max_stop": "MaxSL",
    "etalon_balance": "EtalonBalance",
    "discount": "DiscFactor",
    "history": "HistoryBars",
    "horizon": "NForecast",
}


@dataclass(frozen=True)
class Rules:
    """Constants of `Trajectory.mqh`."""

    max_take: float = 1000.0  # points that an action value of 1 means
    max_stop: float = 1000.0
    etalon_balance: float = 1000.0  # the money scale of the account vector
    discount: float = 0.5
    history: int = 240
    horizon: int = 24

    def __post_init__(self) -> None:
        for field, constant in CONSTANT_NAMES.items():
            value = getattr(self, field)
            if field == "discount":
                if not 0 <= value <= 1:
                    raise InputError(f"{constant} is {value}; it must be between 0 and 1")
            elif not 0 < value < math.inf:
                raise InputError(f"{constant} is {value}; it must be above 0")

    @classmethod
    def from_constants(cls, constants: Mapping[str, Any]) -> "Rules":
        """A constant that the model lacks keeps the original's value."""
        return cls(**{field: constants[name] for field, name in CONSTANT_NAMES.items() if name in constants})


@dataclass(frozen=True)
class Terms:
    """The account at the broker, in US dollars. Leverage, spread and lot limits belong to the Symbol."""

    deposit: float = 100.0  # the middle of the balances that Study draws
    commission: float = 0.0  # dollars a lot, paid on opening and again on closing
    swap_long: float = 0.0  # points a night; negative is a cost, as in MetaTrader
    swap_short: float = 0.0
    stop_out: float = 50.0  # equity as a percentage of margin

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not math.isfinite(value):
                raise InputError(f"{name} is {value}; it must be a finite number")
        if self.deposit <= 0:
            raise InputError(f"deposit is {self.deposit}; it must be above 0")
        if self.commission < 0:
            raise InputError(f"commission is {self.commission}; give the cost as 0 or more dollars a lot")
        if not 0 <= self.stop_out <= 100:
            raise InputError(f"stop_out is {self.stop_out}; it must be between 0 and 100 percent")
