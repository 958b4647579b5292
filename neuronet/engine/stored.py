"""What both the file and the device hold: weights and norm tables, each with its two layouts."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import ArrayLike

from ..description import ADAM_MINI, SGD
from ..errors import InputError
from .buffers import CBufferFloat, Floats, Space, padded


class Source(Protocol):
    """A flat array that is not made or read until it is needed."""

    @property
    def size(self) -> int: ...

    def read(self, random: np.random.Generator) -> Floats: ...


class Lazy(NamedTuple):
    size: int
    make: Callable[[np.random.Generator], ArrayLike]

    def read(self, random: np.random.Generator) -> Floats:
        return np.asarray(self.make(random), np.float32).reshape(-1)


def full(size: int, value: float = 0.0) -> Lazy:
    return Lazy(size, lambda _: np.full(size, value, np.float32))


def uniform(size: int, bound: float) -> Lazy:
    return Lazy(size, lambda random: (random.random(size, np.float32) * 2 - 1) * bound)


class Stored:
    """Starts as `sources`, one for each of its buffers in the file. What no pass uses stays on the host."""

    def __init__(self, sources: list[Source], device_size: int) -> None:
        self.sources = sources
        self.lengths = [source.size for source in sources]
        self.buffer = CBufferFloat(device_size, Space.MEMORY)
        self._on_host: list[Floats] = []

    @property
    def parameters(self) -> int:
        """How many trainable numbers the file holds."""
        return 0

    def pack(self, arrays: list[Floats], device: Floats) -> None:
        device[: arrays[0].size] = arrays[0]

    def unpack(self, device: Floats) -> list[Floats]:
        return [device[: self.lengths[0]].copy()]

    def blended_with(self, source: "Stored") -> list[tuple[int, list[int], int]]:
        """For a soft update: (start, the starts in `source` whose mean it moves towards, length)."""
        return []

    def fetch(self, random: np.random.Generator) -> list[Floats]:
        """Reads or draws the first content, once."""
        sources, self.sources = self.sources, []
        return [source.read(random) for source in sources]

    def put(self, arrays: list[Floats]) -> None:
        if self.buffer.memory is None:
            self._on_host = arrays
        else:
            with self.buffer.memory.mapped(self.buffer, writing=True) as device:
                self.pack(arrays, device)

    def arrays(self) -> list[Floats]:
        """The file's buffers as they stand now."""
        if self.sources:
            return [source.read(np.random.default_rng(0)) for source in self.sources]
        if self.buffer.memory is None:
            return list(self._on_host)
        with self.buffer.memory.mapped(self.buffer) as device:
            return self.unpack(device)

    def numpy(self) -> Floats:
        """The values in the file's layout, flat."""
        return self.arrays()[0].copy()

    def assign(self, values: ArrayLike) -> None:
        """Replaces the values, given in the file's layout."""
        array = np.array(values, np.float32).reshape(-1)
        if array.size != self.lengths[0]:
            raise InputError(f"{self.lengths[0]} values are needed, not {array.size}")
        if not np.isfinite(array).all():
            raise InputError(f"value {np.argmin(np.isfinite(array))} is not finite")
        self.put([array, *self.arrays()[1:]])


class Weights(Stored):
    """Weights and their optimizer's buffers: [groups][outputs][inputs + 1] in the file, bias last.

    The device holds [groups][inputs + 1][outputs], so that a product's vectors run along the outputs.
    """

    def __init__(self, sources: list[Source], rule: int) -> None:
        self.size = sources[0].size
        self.plane = padded(self.size)
        super().__init__(sources, 3 * self.plane)
        self.rule = rule
        self.shape = (1, self.size, 1)  # the file's order, until the owner knows better
        self._unused_moments = np.zeros(0, np.float32)

    @classmethod
    def fresh(cls, values: Source, rule: int, second_moments: int | None = None) -> Self:
        moments = [values.size] if rule == SGD else [values.size, second_moments or values.size]
        return cls([values, *map(full, moments)], rule)

    @property
    def parameters(self) -> int:
        return self.size

    def reshape(self, groups: int, outputs: int, inputs: int) -> None:
        self.shape = (groups, outputs, inputs + 1)
        self.expect(prod(self.shape))

    def expect(self, size: int) -> None:
        per_output = self.rule == ADAM_MINI and self.lengths[-1] == prod(self.shape[:2])
        if any(length != size for length in self.lengths[: 2 if per_output else 3]):
            raise InputError(f"its sizes need {size} weights, but its buffers hold {self.lengths}")

    def _planes(self, device: Floats) -> list[Floats]:
        groups, outputs, width = self.shape
        planes = device.reshape(3, self.plane)[: len(self.lengths), : self.size]
        return [plane.reshape(groups, width, outputs).transpose(0, 2, 1) for plane in planes]

    def _spread(self, arrays: list[Floats]) -> list[Floats]:
        """ADAM_MINI has one second moment for each output. The device repeats it for each weight."""
        if self.rule != ADAM_MINI:
            return [array.reshape(self.shape) for array in arrays]
        used, self._unused_moments = np.split(arrays[2], [prod(self.shape[:2])])
        spread = np.broadcast_to(used.reshape(*self.shape[:2], 1), self.shape)
        return [arrays[0].reshape(self.shape), arrays[1].reshape(self.shape), spread]

    def _gathered(self, arrays: list[Floats]) -> list[Floats]:
        if self.rule == ADAM_MINI:
            arrays[2] = np.append(arrays[2][..., 0], self._unused_moments)
        return [array.flatten() for array in arrays]

    def pack(self, arrays: list[Floats], device: Floats) -> None:
        for plane, array in zip(self._planes(device), self._spread(arrays), strict=True):
            plane[...] = array

    def unpack(self, device: Floats) -> list[Floats]:
        return self._gathered(self._planes(device))

    def blended_with(self, source: Stored) -> list[tuple[int, list[int], int]]:
        return [(0, [0], self.size)]


class RoomyWeights(Weights):
    """Weights whose buffers in the file may be longer than what is used. The rest stays on the host, unchanged."""

    def reshape(self, groups: int, outputs: int, inputs: int) -> None:
        self.shape = (groups, outputs, inputs + 1)
        self.size = prod(self.shape)
        self._used = [self.size, self.size, groups * outputs if self.rule == ADAM_MINI else self.size]
        if any(length < used for length, used in zip(self.lengths, self._used, strict=False)):
            raise InputError(f"its sizes need {self.size} weights, but its buffers hold {self.lengths}")
        self.plane = padded(self.size)
        self.buffer.size = 3 * self.plane

    def pack(self, arrays: list[Floats], device: Floats) -> None:
        self._spare = [array[used:].copy() for array, used in zip(arrays, self._used, strict=False)]
        super().pack([array[:used] for array, used in zip(arrays, self._used, strict=False)], device)

    def unpack(self, device: Floats) -> list[Floats]:
        return [np.append(*parts) for parts in zip(super().unpack(device), self._spare, strict=True)]


class TwinWeights(Weights):
    """The [size][2] weights of a CParams. Both get the same gradient, so if they start equal only one is kept."""

    def __init__(self, weights: Weights, size: int) -> None:
        super().__init__(weights.sources, weights.rule)
        self.reshape(1, size, 1)
        self.plane = padded(size)
        self.buffer.size = 6 * self.plane
        self.twin: int | None = None  # how far the second lies behind the first, once the content is known

    def _twins(self, device: Floats) -> Floats:
        return device.reshape(2, 3, self.plane)[:, : len(self.lengths), : self.shape[1]]

    def pack(self, arrays: list[Floats], device: Floats) -> None:
        pairs, twins = [array[0] for array in self._spread(arrays)], self._twins(device)
        for plane, pair in zip(twins[0], pairs, strict=True):
            plane[:] = pair[:, 0]
        if self.twin or not all(np.array_equal(plane, pair[:, 1]) for plane, pair in zip(twins[0], pairs, strict=True)):
            if self.twin == 0:
                raise InputError("this CParams keeps its two weights equal: set its value with its own `assign`")
            self.twin = 3 * self.plane
            twins[1] = [pair[:, 1] for pair in pairs]
        self.twin = self.twin or 0

    def unpack(self, device: Floats) -> list[Floats]:
        twins = self._twins(device)
        pairs = np.empty((len(self.lengths), *self.shape), np.float32)
        pairs[:, 0, :, 0], pairs[:, 0, :, 1] = twins[0], twins[1 if self.twin else 0]
        return self._gathered(list(pairs)) if self.rule == ADAM_MINI else [pair.reshape(-1) for pair in pairs]

    def blended_with(self, source: Stored) -> list[tuple[int, list[int], int]]:
        assert isinstance(source, TwinWeights)
        size, theirs = self.shape[1], source.twin or 0
        return [(0, [0], size), (self.twin, [theirs], size)] if self.twin else [(0, [0, theirs], size)]


class NormTable(Stored):
    """BatchNorm's options. The file has a row for each element; the device has a row for each column, bar the third."""

    MEAN, VARIANCE, LAST, SCALE, SHIFT = range(5)

    def __init__(self, source: Source, size: int, rule: int) -> None:
        self.size, self.rule = size, rule
        self.row = padded(size)
        super().__init__([source], 8 * self.row)
        self.columns = self.width(rule)
        if source.size != size * self.columns:
            raise InputError(f"its {size} elements need {size * self.columns} options, but there are {source.size}")

    @staticmethod
    def width(rule: int) -> int:
        return 7 if rule == SGD else 9

    @classmethod
    def fresh(cls, size: int, rule: int, scale: float) -> "NormTable":
        row = np.zeros(cls.width(rule), np.float32)
        row[cls.SCALE] = scale
        return cls(Lazy(size * row.size, lambda _: np.tile(row, size)), size, rule)

    @property
    def parameters(self) -> int:
        return 2 * self.size

    def pack(self, arrays: list[Floats], device: Floats) -> None:
        table, rows = arrays[0].reshape(self.size, -1).T, device.reshape(8, self.row)[:, : self.size]
        rows[: self.LAST], rows[self.LAST : self.columns - 1] = table[: self.LAST], table[self.SCALE :]

    def unpack(self, device: Floats) -> list[Floats]:
        table, rows = np.zeros((self.size, self.columns), np.float32), device.reshape(8, self.row)[:, : self.size]
        table.T[: self.LAST], table.T[self.SCALE :] = rows[: self.LAST], rows[self.LAST : self.columns - 1]
        return [table.reshape(-1)]

    def blended_with(self, source: Stored) -> list[tuple[int, list[int], int]]:
        return [(0, [0], self.buffer.size)]
