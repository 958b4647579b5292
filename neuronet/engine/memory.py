"""A net's two OpenCL buffers: one for all that lasts, one for scratch."""

import mmap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from ..errors import DeviceError
from .buffers import SPACE_LIMIT, WIDEST_VECTOR, CBufferFloat, Floats, State, padded
from .device import COpenCLMy, opencl

MOST_PENDING_WRITES = 64


class Memory:
    """Places the buffers that outlive a step. `clear` zeroes the `transient` ones and the states, not the `kept`."""

    def __init__(
        self, device: COpenCLMy, kept: Iterable[CBufferFloat], transient: Iterable[CBufferFloat], states: list[State]
    ) -> None:
        self.device = device
        self.parity = 0  # which half of each State the last forward pass wrote
        self.size = 0
        self._pending: list[Any] = []
        self._place(kept)
        self._transient_start = self.size
        self._place(transient)
        for state in states:
            self._place([state.before, state.after])
            state.before.offsets = state.before.offsets[0], state.after.offsets[0]
            state.after.offsets = state.before.offsets[::-1]
        self.scratch_size = 0
        self.buffer = self.allocate(self.size)
        self.scratch = self.allocate(WIDEST_VECTOR)

    def _place(self, buffers: Iterable[CBufferFloat]) -> None:
        for buffer in buffers:
            buffer.memory, buffer.offsets = self, (self.size, self.size)
            self.size += padded(buffer.size)

    def allocate(self, size: int) -> Any:
        """A zeroed OpenCL buffer of `size` floats."""
        cl, device = opencl(), self.device
        largest, needed = min(device.device.max_mem_alloc_size, 4 * SPACE_LIMIT), 4 * max(size, self.size)
        if needed > largest:
            raise DeviceError(
                f"the net needs a buffer of {needed / 2**20:,.0f} MiB, and {device.name} allows "
                f"{largest / 2**20:,.0f} MiB: use fewer streams or a smaller model"
            )
        with device.explaining(f"allocating {4 * size / 2**20:,.0f} MiB"):
            if device.is_cpu:
                return cl.Buffer(device.context, cl.mem_flags.USE_HOST_PTR, hostbuf=_host_pages(4 * size))
            buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, 4 * size)
            cl.enqueue_fill_buffer(device.queue, buffer, np.float32(0), 0, 4 * size).wait()
            return buffer

    def reserve_scratch(self, size: int) -> None:
        """Grows the scratch buffer, keeping what the last forward pass left in it."""
        if size > self.scratch_size:
            larger = self.allocate(size)
            if self.scratch_size:
                self._copy(larger, self.scratch, byte_count=4 * self.scratch_size)
            self.finish()  # the old one's host pages must outlive the commands that use them
            self.scratch, self.scratch_size = larger, size

    def _start(self, buffer: CBufferFloat) -> int:
        return 4 * buffer.offsets[self.parity]

    def _copy(self, target: Any, source: Any, **options: Any) -> Any:
        try:
            return opencl().enqueue_copy(self.device.queue, target, source, **options)
        except opencl().Error as error:
            raise self.device.failure("running the queued kernels or copying a buffer", error) from error

    def write(self, buffer: CBufferFloat, values: "Floats | CBufferFloat") -> None:
        """Queues a write. An array must not be changed afterwards."""
        start = self._start(buffer)
        if isinstance(values, CBufferFloat) and values.memory and values.memory.device is self.device:
            if values is not buffer:
                source, size = values.memory, 4 * values.size
                self._copy(
                    self.buffer, source.buffer, byte_count=size, src_offset=source._start(values), dst_offset=start
                )
            return
        if len(self._pending) > MOST_PENDING_WRITES:
            self.finish()
        array = values.numpy() if isinstance(values, CBufferFloat) else values
        self._pending.append(self._copy(self.buffer, array, dst_offset=start, is_blocking=False))  # dropping it waits

    def read(self, buffer: CBufferFloat) -> Floats:
        values = np.empty(buffer.size, np.float32)
        self._copy(values, self.buffer, src_offset=self._start(buffer))
        self._pending.clear()
        return values

    def read_scratch(self, buffer: CBufferFloat) -> Floats:
        values = np.empty(buffer.size, np.float32)
        self._copy(values, self.scratch, src_offset=self._start(buffer))
        return values

    @contextmanager
    def mapped(self, buffer: CBufferFloat, writing: bool = False) -> Iterator[Floats]:
        """The buffer as an array, with no copy on a CPU. It is valid only inside the block."""
        cl = opencl()
        flags = cl.map_flags.READ | (cl.map_flags.WRITE if writing else 0)
        with self.device.explaining("mapping a buffer"):
            array, _ = cl.enqueue_map_buffer(
                self.device.queue, self.buffer, flags, self._start(buffer), buffer.size, np.float32
            )
        with array.base:
            yield array

    def clear(self) -> None:
        start, size = 4 * self._transient_start, 4 * (self.size - self._transient_start)
        with self.device.explaining("clearing the state"):
            opencl().enqueue_fill_buffer(
                self.device.queue, self.buffer, np.zeros(WIDEST_VECTOR, np.float32), start, size
            )

    def snapshot(self) -> tuple[Any, int]:
        copy = self.allocate(self.size)
        self._copy(copy, self.buffer).wait()
        return copy, self.parity

    def restore(self, snapshot: tuple[Any, int]) -> None:
        copy, self.parity = snapshot
        self._copy(self.buffer, copy).wait()

    def finish(self) -> None:
        with self.device.explaining("running the queued kernels"):
            self.device.queue.finish()
        self._pending.clear()

    def __del__(self) -> None:
        with suppress(Exception):  # queued kernels may still be using the host pages
            self.device.queue.finish()


def _host_pages(size: int) -> mmap.mmap:
    """Zeroed, aligned pages. Huge ones where the system has them: a step sweeps some twenty arrays at once."""
    try:
        pages = mmap.mmap(-1, size, access=mmap.ACCESS_COPY) if hasattr(mmap, "MADV_HUGEPAGE") else mmap.mmap(-1, size)
    except OSError as error:
        raise DeviceError(f"the net needs {size / 2**20:,.0f} MiB more memory than is free") from error
    with suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return pages
