"""The constants that size a model and steer its training, under the original's names and spelling."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from neuronet.errors import InputError


@dataclass(frozen=True)
class Constants:
    """The values that the four models share. `docs/models.md` says what each one does."""

    FileName: str
    HistoryBars: int = 240
    BarDescr: int = 9
    AccountDescr: int = 13
    NActions: int = 6
    NRewards: int = 1
    NForecast: int = 24

    BatchSize: int = 10000
    NSkills: int = 64
    NScenarios: int = 10
    EmbeddingSize: int = 32
    AttentionLayers: int = 7
    LatentCount: int = 256
    NExperts: int = 15
    TopK: int = 2
    NHeads: int = 8

    EtalonBalance: float = 1000.0
    MaxSL: int = 1000
    MaxTP: int = 1000
    DiscFactor: float = 0.5
    ActorUpdate: int = 10
    TragetUpdate: int = 60 * 24
    tau: float = 0.9
    Buffer_Size: int = 31000
    MaxReplayBuffer: int = 500

    # The original defines these and never reads them.
    LongPeriod: int = 7
    ShortPeriod: int = 24
    StartTargetIteration: int = 200000
    STE_Multiplier: float = 0.5

    def __post_init__(self) -> None:
        for item in fields(self):
            name, value = item.name, getattr(self, item.name)
            if item.type is str:
                require(name, value, isinstance(value, str) and value != "", "a name")
                continue
            require(name, value, isinstance(value, int | float) and abs(value) < math.inf, "a number")
            if item.type is int:
                require(name, value, 1 <= value < 2**31 and value % 1 == 0, f"a whole number from 1 to {2**31 - 1}")
                object.__setattr__(self, name, int(value))
        require("EtalonBalance", self.EtalonBalance, self.EtalonBalance > 0, "above 0")
        require("DiscFactor", self.DiscFactor, 0 <= self.DiscFactor <= 1, "from 0 to 1")
        require("tau", self.tau, 0 <= self.tau <= 1, "from 0 to 1")

    @classmethod
    def among(cls, values: Mapping[str, Any]) -> "Constants":
        """Those of `values` that have a meaning here; the rest are a file's own."""
        return cls(**{item.name: values[item.name] for item in fields(cls) if item.name in values})


NAMES = (*(item.name for item in fields(Constants)), "LatentLayer")
# Those that no layer's size depends on.
RUN_CONSTANTS = (
    "FileName",
    "LatentLayer",
    "EtalonBalance",
    "MaxSL",
    "MaxTP",
    "DiscFactor",
    "ActorUpdate",
    "TragetUpdate",
    "tau",
    "Buffer_Size",
    "MaxReplayBuffer",
)


def require(name: str, value: Any, holds: bool, needed: str) -> None:
    if not holds:
        raise InputError(f"{name}={value} cannot work: it must be {needed}")


def parse_defines(options: Iterable[str]) -> dict[str, str]:
    """`["A=1"]`, as `-D` gives them, becomes `{"A": "1"}`. Of two values for one name the last counts."""
    defines = {}
    for option in options:
        name, _, value = (part.strip() for part in option.partition("="))
        if not name.isidentifier() or not value:
            raise InputError(f"-D takes Name=Value, as in -D HistoryBars=120, not {option!r}")
        defines[name] = value
    return defines


# Sizes at which every model trains in seconds.
SMALL = {
    "HistoryBars": "16",
    "NForecast": "2",
    "NSkills": "16",
    "NScenarios": "2",
    "EmbeddingSize": "8",
    "LatentCount": "32",
    "AttentionLayers": "1",
}
