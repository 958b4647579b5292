"""`CLayerDescription` and the enums it uses, under the original's names."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import IntEnum
from numbers import Real
from typing import Any

from .errors import InputError
from .type_ids import TYPE_IDS, TYPE_NAMES, defNeuron

# The functional form, because `None` cannot be written as a member. It is `ENUM_ACTIVATION["None"]` or `NONE`.
ENUM_ACTIVATION = IntEnum(
    "ENUM_ACTIVATION",
    {"None": -1, "TANH": 0, "SIGMOID": 1, "LReLU": 2, "SoftPlus": 3, "GELU": 4, "MinusSoftPlus": 5, "ELU": 6},
)
NONE, TANH, SIGMOID, LReLU, SoftPlus, GELU, MinusSoftPlus, ELU = ENUM_ACTIVATION


class ENUM_OPTIMIZATION(IntEnum):
    SGD = 0
    ADAM = 1
    LS = 2
    ADAM_MINI = 3


SGD, ADAM, LS, ADAM_MINI = ENUM_OPTIMIZATION

_NAMED: dict[str, dict[str, Any]] = {
    "type": TYPE_IDS,
    "activation": dict(ENUM_ACTIVATION.__members__),
    "optimization": dict(ENUM_OPTIMIZATION.__members__),
}


def _constant(name: str, value: Any) -> int:
    known = _NAMED[name]
    for label, constant in known.items():
        if value in (label, constant) or (value is None and label == "None"):
            return constant
    choices = "a constant such as defNeuronBaseOCL" if name == "type" else "one of " + ", ".join(known)
    raise InputError(f"{name} must be {choices}, not {value!r}")


def _whole(name: str, value: Any) -> int:
    if not isinstance(value, Real) or not 0 <= float(value) < 2**31 or float(value) % 1:
        raise InputError(f"{name} must be a whole number from 0 to {2**31 - 1}, not {value!r}")
    return int(float(value))


@dataclass(slots=True, kw_only=True)
class CLayerDescription:
    """One layer of a net. `docs/layers.md` says which fields each type reads.

    `type`, `activation` and `optimization` take a constant or its name. Values are checked on assignment.
    """

    type: Any = defNeuron
    count: int = 0
    window: int = 1
    window_out: int = 0
    step: int = 1
    layers: int = 1
    variables: int = 1
    batch: int = 10000
    activation: Any = TANH
    optimization: Any = ADAM
    probability: float = 0.1
    windows: Sequence[int] = field(default_factory=list)
    units: Sequence[int] = field(default_factory=list)
    heads: Sequence[int] = field(default_factory=list)
    radius: Sequence[float] = field(default_factory=list)

    def __setattr__(self, name: str, value: Any) -> None:
        try:
            if name in _NAMED:
                value = _constant(name, value)
            elif name in ("windows", "units", "heads"):
                value = [_whole(f"each of {name}", item) for item in value]
            elif name == "radius":
                value = [float(item) for item in value]
            else:
                value = float(value) if name == "probability" else _whole(name, value)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"{name} cannot be {value!r}") from None
        object.__setattr__(self, name, value)

    def to_dict(self) -> dict[str, Any]:
        """All fields, constants by name: `CLayerDescription(**entry)` takes it back."""
        return {item.name: getattr(self, item.name) for item in fields(self)} | {
            "type": TYPE_NAMES[self.type],
            "activation": self.activation.name,
            "optimization": self.optimization.name,
        }
