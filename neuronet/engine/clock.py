"""Step counters, learning rates and the noise key: counted here, and written to the device once a pass."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ..description import ADAM, ADAM_MINI, LS
from .buffers import CBufferFloat, Floats, Space

DEFAULT_RATE = 3e-4
BETA1, BETA2 = float(np.float32(0.9)), float(np.float32(0.999))
LAST_STEP = 2**31 - 1  # the file holds it as an int32

_COUNTS = np.maximum(np.arange(1 << 15), 1)
_BIAS_CORRECTIONS = np.sqrt(1 - BETA2**_COUNTS) / (1 - BETA1**_COUNTS)  # Adam's, by step; the last is 1 in float32

Slots = NDArray[np.intp]


class Counted(Protocol):
    t: int
    batch: int


class Clock:
    """Layers ask for their slots while the net is first traced; `start` then fixes the arrays."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.passes = 0
        self.rate_scale = 1.0
        self.learners: dict[Any, int] = {}
        self.norms: dict[Any, int] = {}
        self._rules: list[int] = []
        self._first_counts: list[tuple[int, int]] = []
        self.forward_buffer = CBufferFloat(1, Space.MEMORY)  # the noise key, then the norms' counters
        self.backward_buffer = CBufferFloat(1, Space.MEMORY)  # each learner's step size

    def learner_slot(self, layer: Counted, rule: int) -> int:
        if layer not in self.learners:
            self.learners[layer] = len(self._rules)
            self._rules.append(rule)
        return self.learners[layer]

    def norm_slot(self, layer: Any, count: int, averaging: int) -> int:
        if layer not in self.norms:
            self.norms[layer] = len(self._first_counts)
            self._first_counts.append((count, averaging))
        return self.norms[layer]

    def start(self) -> None:
        self.t = np.array([layer.t for layer in self.learners], np.int64)
        self.rates = np.full(len(self.t), DEFAULT_RATE)
        self._batches = np.array([layer.batch for layer in self.learners], np.int64)
        self._is_adam, self._is_ls = np.isin(self._rules, (ADAM, ADAM_MINI)), np.equal(self._rules, LS)
        self._has_ls = LS in self._rules
        self.counts, self.averaging = np.array(self._first_counts, np.int64).reshape(-1, 2).T.copy()
        self.forward_buffer.size += len(self.counts)
        self.backward_buffer.size += len(self.t)

    def tick_forward(self, adapting: Slots, streams: int) -> Floats:
        values = np.empty(self.forward_buffer.size, np.float32)
        values[1:] = self.counts
        mixed = (self.seed * 0x9E3779B97F4A7C15 + self.passes) * 0xD1342543DE82EF95 % 2**64
        values.view(np.uint32)[0] = (mixed ^ mixed >> 32) & 0xFFFFFFFF
        self.passes += 1
        if adapting.size:
            self.counts[adapting] = np.minimum(self.counts[adapting] + streams, self.averaging[adapting])
        return values

    def tick_backward(self, learning: Slots) -> Floats:
        t, is_adam = self.t[learning], self._is_adam[learning]
        steps = self.rates[learning] * (
            self.rate_scale * _BIAS_CORRECTIONS.take(np.where(is_adam, t, LAST_STEP), mode="clip")
        )
        counting = is_adam
        if self._has_ls:
            is_ls = self._is_ls[learning]
            due = is_ls & (t >= self._batches[learning])
            t[due], steps[is_ls & ~due], counting = 0, -1, is_adam | (is_ls & ~due)
        self.t[learning] = np.minimum(t + counting, LAST_STEP)
        values = np.zeros(self.backward_buffer.size, np.float32)
        values[learning] = steps
        return values

    def store_steps(self) -> None:
        """Hands the step counters back to the layers, whose records hold them."""
        for layer, t in zip(self.learners, self.t.tolist(), strict=True):
            layer.t = t
