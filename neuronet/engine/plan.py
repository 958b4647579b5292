"""A list of operations, scheduled and uploaded once, to be replayed."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .buffers import WIDEST_VECTOR, CBufferFloat, Space, padded
from .device import opencl
from .memory import Memory
from .operations import Operation
from .schedule import Launch, Wave, into_launches, into_waves, needed, place_temporaries, spread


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
        self.launches = Launches(memory, self.waves, into_launches(self.waves, device.tiling, device.cores))

    def run(self, scratch: Any = None) -> None:
        """Queues the launches. `scratch` puts another OpenCL buffer in the place of the net's scratch."""
        device, scratch = self.memory.device, scratch or self.memory.scratch
        if device.spent is None:
            self.launches.enqueue(device.queue, scratch)
        else:
            self._run_timed(scratch, device.spent)

    def _run_timed(self, scratch: Any, spent: Counter[str]) -> None:
        cl, device = opencl(), self.memory.device
        operations = [operation for wave in self.waves for operation in wave]
        apart = Launches(self.memory, self.waves, [spread([each], device.tiling, device.cores) for each in operations])
        queue = cl.CommandQueue(device.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self.memory.finish()
        events = apart.enqueue(queue, scratch)
        queue.finish()
        for operation, event in zip(operations, events, strict=True):
            spent[operation.name] += event.profile.end - event.profile.start


class Launches:
    """The table that the kernel reads, on the device, and the ranges of it that are launched one after the other."""

    def __init__(self, memory: Memory, waves: list[Wave], launches: list[Launch]) -> None:
        cl, device = opencl(), memory.device
        self._memory = memory
        words, self._operation_starts = _encode([operation for wave in waves for operation in wave], launches)
        self._first_operations = [launch[0][0].operation for launch in launches]
        self._ranges = []
        first, group = 1, device.tiling.group  # PoCL would compile again for a global offset of 0
        for launch in launches:
            self._ranges.append(((len(launch) * group,), (group,), (first * group,)))
            first += len(launch)
        with device.explaining("uploading a plan"):
            self._table = cl.Buffer(device.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=words)
            self._kernel = cl.Kernel(device.program, "RunOperations")
            self._kernel.set_scalar_arg_dtypes([None, None, None, np.int32])  # makes set_args ten times faster

    def __len__(self) -> int:
        return len(self._ranges)

    def enqueue(self, queue: Any, scratch: Any) -> list[Any]:
        cl, memory, kernel = opencl(), self._memory, self._kernel
        enqueue, events = cl.enqueue_nd_range_kernel, []
        try:
            kernel.set_args(memory.buffer, scratch, self._table, self._operation_starts[memory.parity])
            for sizes in self._ranges:
                events.append(enqueue(queue, kernel, *sizes))
        except cl.Error as error:
            operation = self._first_operations[len(events)]
            action = f"launching kernel RunOperations for {operation.name} of {operation.layer or 'the net'}"
            raise memory.device.failure(action, error) from error
        return events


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
