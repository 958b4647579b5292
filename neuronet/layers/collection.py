"""The fields of the classes that keep bare buffers in a `CCollection` and not in inner layers."""

from typing import Any

from ..description import ADAM, SGD
from ..engine.stored import Weights
from ..errors import InputError
from ..nnw.stream import COLLECTION, Reader, Writer
from .fields import Field, StoredField


class _Scratch(Field):
    def read(self, reader: Reader, layer: Any) -> list[int]:
        return [reader.buffer().size for _ in range(reader.block(COLLECTION))]

    def write(self, writer: Writer, value: list[int]) -> None:
        writer.block(COLLECTION, len(value))
        for length in value:
            writer.zeros(length)


class _WeightSets(StoredField):
    def __init__(self, kind: type[Weights], together: int, always_adam: bool) -> None:
        self.kind, self.together, self.always_adam = kind, together, always_adam

    def read(self, reader: Reader, layer: Any) -> list[Weights]:
        rule = ADAM if self.always_adam else layer.optimization
        run = self.together * (2 if rule == SGD else 3)
        spans = [reader.buffer() for _ in range(reader.block(COLLECTION))]
        if len(spans) % run:
            raise InputError(f"its {self.name} must hold a multiple of {run} buffers, and hold {len(spans)}")
        return [
            self.kind(list(spans[start + place : start + run : self.together]), rule)
            for start in range(0, len(spans), run)
            for place in range(self.together)
        ]

    def write(self, writer: Writer, value: Any) -> None:
        writer.block(COLLECTION, sum(len(weights.lengths) for weights in value))
        for start in range(0, len(value), self.together):
            for arrays in zip(*map(self.finite_arrays, value[start : start + self.together]), strict=True):
                for array in arrays:
                    writer.buffer(array)


def scratch() -> Any:
    """Buffers that nothing reads back. Only their lengths are kept."""
    return _Scratch()


def weight_sets(kind: type[Weights] = Weights, together: int = 1, always_adam: bool = False) -> Any:
    """A list of weights. The file has `together` of them, then their first moments, then their second, and so on."""
    return _WeightSets(kind, together, always_adam)
