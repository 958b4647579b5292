"""How a class declares its record: one class attribute for each field or inner object, in the file's order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from ..description import ADAM, SGD
from ..engine.buffers import Floats
from ..engine.stored import Stored, Weights
from ..errors import InputError, NonFiniteError
from ..nnw.stream import LAYER_LIST, Reader, Writer

if TYPE_CHECKING:
    from .base import CNeuronBaseOCL as Layer

LONGEST_LIST = 1 << 16  # of numbers that describe a layer


class Field:
    name: str
    follows_mode = False

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def read(self, reader: Reader, layer: Layer) -> Any:
        raise NotImplementedError

    def write(self, writer: Writer, value: Any) -> None:
        raise NotImplementedError

    def parts(self, value: Any) -> Iterator[tuple[str, Layer]]:
        return iter(())


class Number(Field):
    def __init__(self, layout: str, least: float) -> None:
        self.layout, self.least = layout, least

    def read(self, reader: Reader, layer: Layer) -> float:
        (value,) = reader.numbers(self.layout)
        if not self.least <= value < np.inf:
            raise InputError(f"its {self.name} cannot be {value}")
        return value

    def write(self, writer: Writer, value: float) -> None:
        writer.numbers(self.layout, value)


class Integers(Field):
    def read(self, reader: Reader, layer: Layer) -> list[int]:
        count = reader.fitting(reader.integer(), 4, "list")
        values = list(reader.numbers(f"<{min(count, LONGEST_LIST)}i"))
        if not 0 < count <= LONGEST_LIST or min(values) < 1:
            raise InputError(f"its {self.name} must be 1 to {LONGEST_LIST} positive numbers")
        return values

    def write(self, writer: Writer, value: list[int]) -> None:
        writer.numbers(f"<{len(value) + 1}i", len(value), *value)


class Constants(Field):
    def read(self, reader: Reader, layer: Layer) -> list[float]:
        span = reader.buffer()
        if not 0 < span.size <= LONGEST_LIST or not all(0 < value < np.inf for value in span.read()):
            raise InputError(f"its {self.name} must be 1 to {LONGEST_LIST} positive numbers")
        return span.read().tolist()

    def write(self, writer: Writer, value: list[float]) -> None:
        writer.buffer(np.array(value, np.float32))


class StoredField(Field):
    @staticmethod
    def finite_arrays(value: Stored) -> list[Floats]:
        arrays = value.arrays()
        if not all(np.isfinite(array).all() for array in arrays):
            raise NonFiniteError("its weights are not finite")
        return arrays

    def write(self, writer: Writer, value: Stored) -> None:
        for array in self.finite_arrays(value):
            writer.buffer(array)


class WeightsField(StoredField):
    def __init__(self, kind: type[Weights] = Weights, always_adam: bool = False) -> None:
        self.kind, self.always_adam = kind, always_adam

    def read(self, reader: Reader, layer: Layer) -> Weights:
        rule = ADAM if self.always_adam else layer.optimization
        return self.kind([reader.buffer() for _ in range(2 if rule == SGD else 3)], rule)


class Part(Field):
    def __init__(self, kinds: tuple[type[Layer], ...], follows_mode: bool) -> None:
        self.kinds, self.follows_mode = kinds, follows_mode

    def read(self, reader: Reader, layer: Layer) -> Layer:
        return layer.read_record(reader, self.name, self.kinds)

    def write(self, writer: Writer, value: Layer) -> None:
        value.write_record(writer)

    def parts(self, value: Layer) -> Iterator[tuple[str, Layer]]:
        yield self.name, value


class PartList(Field):
    def __init__(self, follows_mode: bool) -> None:
        self.follows_mode = follows_mode

    def read(self, reader: Reader, layer: Layer) -> list[Layer]:
        if not (count := reader.block(LAYER_LIST)):
            raise InputError(f"its list {self.name} is empty")
        return [layer.read_record(reader, f"{self.name}.{index}") for index in range(count)]

    def write(self, writer: Writer, value: list[Layer]) -> None:
        writer.block(LAYER_LIST, len(value))
        for layer in value:
            layer.write_record(writer)

    def parts(self, value: list[Layer]) -> Iterator[tuple[str, Layer]]:
        return ((f"{self.name}.{index}", layer) for index, layer in enumerate(value))


# These return Any so that a declaration can carry the type that instances have: `window: int = integer()`.


def integer(least: int = 1) -> Any:
    return Number("<i", least)


def number(layout: str) -> Any:
    """A float that is not negative: "<f" or "<d"."""
    return Number(layout, 0)


def integers() -> Any:
    """Their count, then positive integers."""
    return Integers()


def constants() -> Any:
    """A buffer of positive floats that never change."""
    return Constants()


def weights(kind: type[Weights] = Weights, always_adam: bool = False) -> Any:
    """A weight buffer and its optimizer's buffers."""
    return WeightsField(kind, always_adam)


def part(*kinds: type[Layer], follows_mode: bool = True) -> Any:
    """An inner object of one of these classes, or of any. `follows_mode`: the original's TrainMode reaches it."""
    return Part(kinds, follows_mode)


def parts(follows_mode: bool = True) -> Any:
    """A `CLayer`: a list of inner objects of any class."""
    return PartList(follows_mode)
