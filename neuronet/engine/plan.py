"""A list of operations, scheduled and uploaded once, to be replayed."""

import time
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .buffers import WIDEST_VECTOR, CBufferFloat, Space, padded
from .device import opencl
from .memory import Memory
from .operations import Operation
from .schedule import Launch, into_launches, into_waves, needed, place_temporaries, spread


class Plan:
    """Temporaries go into the scratch buffer from `scratch_start` on. `pinned` ones have their place already."""

    def __init__(
        self, memory: Memory, operations: list[Operation], scratch_start: int = 0, pinned: Collection[CBufferFloat] = ()
    ) -> None:
        self.memory = memory
        device = memory.device
        self.waves = into_waves(needed(operations, pinned))
        self.scratch_end = place_temporaries(self.waves, scratch_start, pinned)
        memory.reserve_scratch(self.scratch_end)
        self._upload(into_launches(self.waves, device.tiling, device.cores))

    def _upload(self, launches: list[Launch]) -> None:
        cl, device = opencl(), self.memory.device
        operations = [operation for wave in self.waves for operation in wave]
        words, self._operation_starts = _encode(operations, launches)
        self._sizes = []
        self._labels = [[piece.operation for piece in launch[0]] for launch in launches]
        first, group = 1, device.tiling.group  # PoCL would compile again for a global offset of 0
        for launch in launches:
            self._sizes.append(((len(launch) * group,), (group,), (first * group,)))
            first += len(launch)
        with device.explaining("uploading a plan"):
            self._table = cl.Buffer(device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=words)
            self._kernel = cl.Kernel(device.program, "RunOperations")
        self._bound: tuple[Any, int] = (None, 0)

    @property
    def launches(self) -> int:
        return len(self._sizes)

    def run(self, scratch: Any = None) -> None:
        """Queues the launches. `scratch` puts another OpenCL buffer in the place of the net's scratch."""
        self._launch(self._sizes, scratch or self.memory.scratch)

    def _launch(self, launches: list[Any], scratch: Any) -> None:
        cl, memory = opencl(), self.memory
        enqueue, queue, kernel = cl.enqueue_nd_range_kernel, memory.device.queue, self._kernel
        if self._bound[0] is not scratch or self._bound[1] != memory.parity:
            kernel.set_args(memory.buffer, scratch, self._table, np.int32(self._operation_starts[memory.parity]))
            self._bound = scratch, memory.parity
        for sizes in launches:
            try:
                enqueue(queue, kernel, *sizes)
            except cl.Error as error:
                operation = self._labels[self._sizes.index(sizes)][0]
                action = f"launching kernel RunOperations for {operation.name} of {operation.layer or 'the net'}"
                raise memory.device.failure(action, error) from error

    def profile(self) -> Counter[str]:
        """Runs the plan once, waiting for each operation by itself, and returns the microseconds by operation name."""
        device = self.memory.device
        operations = [operation for wave in self.waves for operation in wave]
        self._upload([spread([operation], device.tiling, device.cores) for operation in operations])
        spent: Counter[str] = Counter()
        self.memory.finish()
        for operation, sizes in zip(operations, self._sizes, strict=True):
            start = time.perf_counter_ns()
            self._launch([sizes], self.memory.scratch)
            device.queue.finish()
            spent[operation.name] += (time.perf_counter_ns() - start) // 1000
        self._upload(into_launches(self.waves, device.tiling, device.cores))
        return spent


def _encode(operations: list[Operation], launches: list[Launch]) -> tuple[NDArray[np.uint32], tuple[int, int]]:
    """The table that RunOperations reads: tasks, pieces, the operations for even and for odd steps, constants."""
    places, length = {}, 0
    for operation in operations:
        places[operation] = length
        length += len(operation.words)
    tasks = [task for launch in launches for task in launch]
    task_starts = np.cumsum([len(tasks) + 2, 0, *(3 * len(task) for task in tasks)])
    pieces = [word for task in tasks for operation, first, last in task for word in (places[operation], first, last)]
    even = int(task_starts[-1])
    end = padded(even + 2 * length) + WIDEST_VECTOR

    constants = dict.fromkeys(b for operation in operations for b in operation.reads if b.space == Space.PLAN)
    for buffer in constants:
        buffer.offsets = end, end
        end += padded(buffer.size)
    table = np.zeros(end, np.uint32)
    table[: len(task_starts)] = task_starts
    table[len(task_starts) : even] = pieces
    for buffer in constants:
        table[buffer.offsets[0] :][: buffer.size].view(np.float32)[:] = buffer.constants

    words = [word for operation in operations for word in operation.words]
    addresses = [
        (places[operation] + index, buffer) for operation in operations for index, buffer in operation.addresses
    ]
    for parity in (0, 1):
        for index, buffer in addresses:
            words[index] = buffer.space << 30 | buffer.base.offsets[parity] + buffer.shift
        table[even + parity * length :][:length] = words
    return table, (even, even + length)
