"""Spans of device memory."""

from __future__ import annotations

from enum import IntEnum
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..errors import NeuroNetError

if TYPE_CHECKING:
    from .memory import Memory

Floats = NDArray[np.float32]

WIDEST_VECTOR = 16
SPACE_LIMIT = 1 << 30  # floats that an address can reach


class Space(IntEnum):
    MEMORY = 1  # lasts as long as the net
    SCRATCH = 2  # lasts from a forward pass to its backward pass at most
    PLAN = 3  # constants, stored with the plan that reads them


def tiles(size: int, tile: int) -> int:
    return -(-size // tile)


def padded(size: int) -> int:
    """Whole vectors and a spare one: kernels may read into it, and it keeps equal buffers out of one cache set."""
    return (tiles(size, WIDEST_VECTOR) + 1) * WIDEST_VECTOR


class CBufferFloat:
    """A run of floats in one of a net's OpenCL buffers. Its place is settled later than its use."""

    __slots__ = ("constants", "memory", "offsets", "shift", "size", "space", "streams", "whole")

    def __init__(self, size: int, space: Space = Space.SCRATCH, streams: int = 1) -> None:
        self.size = size
        self.space = space
        self.streams = streams
        self.whole: CBufferFloat | None = None
        self.shift = 0
        self.offsets = (0, 0)  # on even and odd steps: the halves of a State change places
        self.memory: Memory | None = None
        self.constants: Floats | None = None

    @property
    def base(self) -> CBufferFloat:
        return self.whole or self

    def at(self, shift: int) -> CBufferFloat:
        """The part from `shift` on."""
        part = CBufferFloat(self.size - shift, self.space)
        part.whole, part.shift = self.base, self.shift + shift
        return part

    def numpy(self) -> Floats:
        """A copy of the content: flat, or [streams, size] with several streams."""
        if self.memory is None:
            raise NeuroNetError("this buffer is not on a device")
        values = self.memory.read(self)
        return values if self.streams == 1 else values.reshape(self.streams, -1)


def constant(values: ArrayLike, dtype: type = np.float32) -> CBufferFloat:
    array = np.ascontiguousarray(values, dtype).reshape(-1).view(np.float32)
    buffer = CBufferFloat(array.size, Space.PLAN)
    buffer.constants = array
    return buffer


class State:
    """What a layer carries from step to step. A step reads `before` and writes `after`, so it can be run again."""

    def __init__(self, size: int, streams: int) -> None:
        self.before = CBufferFloat(size * streams, Space.MEMORY, streams)
        self.after = CBufferFloat(size * streams, Space.MEMORY, streams)
