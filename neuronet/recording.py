"""Watching spiking layers over a run."""

import numpy as np
from numpy.typing import NDArray

from .engine.buffers import CBufferFloat, Floats, Space
from .engine.memory import Memory


class Trace:
    """What one spiking layer did. The arrays are [steps, streams, size]."""

    def __init__(self, streams: int, size: int) -> None:
        self._shape = (-1, streams, size)
        self._spikes: list[NDArray[np.int8]] = []
        self._potentials: list[Floats] = []

    @property
    def spikes(self) -> NDArray[np.int8]:
        """-1, 0 or 1."""
        return np.array(self._spikes, np.int8).reshape(self._shape)

    @property
    def potentials(self) -> Floats:
        """The membrane after its reset, or for a SpikeConv the value that meets the threshold."""
        return np.array(self._potentials, np.float32).reshape(self._shape)

    @property
    def firing_rate(self) -> float:
        """The share of all neurons and steps with a spike."""
        return float(np.mean([np.count_nonzero(step) / step.size for step in self._spikes] or 0.0))

    def take(self, memory: Memory, *buffers: CBufferFloat) -> None:
        spikes, potentials = ((memory.read if b.space == Space.MEMORY else memory.read_scratch)(b) for b in buffers)
        self._spikes.append(spikes.astype(np.int8))
        self._potentials.append(potentials)
