"""The original's `.bd` trajectory file, to a store and back.

Little-endian: the number of trajectories; then for each its number of states and its discount; then for each
state four arrays of float32, each after its length. Rewards are stored accumulated.
"""

import os
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np

from neuronet.errors import InputError
from neuronet.files import replacing

from .store import COPY_BLOCK, FIELDS, FilePath, TrajectoryStore, new_store

MAX_STATES = 30_999  # the original stops reading at a longer trajectory
MAX_WIDTH = 1_000_000
_COUNT, _HEAD = struct.Struct("<i"), struct.Struct("<if")


def convert(source: FilePath, target: FilePath) -> int:
    """Turns a `.bd` file into a store or the reverse, by which name ends in `.bd`. Returns the number of bars."""
    from_bd, to_bd = (Path(path).suffix.lower() == ".bd" for path in (source, target))
    if from_bd == to_bd:
        raise InputError(f"exactly one of {source} and {target} must end in .bd; the other is the HDF5 store")
    return bd_to_store(source, target) if from_bd else store_to_bd(source, target)


def bd_to_store(source: FilePath, target: FilePath) -> int:
    """Returns the number of bars."""
    with open(source, "rb") as file:
        reader = _Reader(file)
        (count,) = reader.unpack(_COUNT)
        widths = reader.widths()
        record = _record(widths)
        heads = list(reader.heads(record))
        if len(heads) > count:
            raise reader.fault(0, f"it counts {count} trajectories and holds {len(heads)}")
        # The original counts an empty trajectory but writes nothing for it.
        with new_store(target, widths, unwritten=count - len(heads)) as store:
            for offset, states, discount in heads:
                store.begin(discount, accumulated=True)
                file.seek(offset)
                for start in range(0, states, COPY_BLOCK):
                    block = reader.records(record, min(COPY_BLOCK, states - start))
                    store.write({name: block[name] for name in FIELDS})
    return sum(states for _, states, _ in heads)


def store_to_bd(source: FilePath, target: FilePath) -> int:
    """Returns the number of bars. A trajectory too long for the original is written as several."""
    with TrajectoryStore(source) as store, replacing(target) as file:
        lengths = store.index["length"].tolist()
        file.write(_COUNT.pack(store.unwritten + sum(len(range(0, length, MAX_STATES)) for length in lengths)))
        for number, length in enumerate(lengths):
            returns = store.returns(number)
            for first in range(0, length, MAX_STATES):
                end = min(first + MAX_STATES, length)
                file.write(_HEAD.pack(end - first, store.index["discount"][number]))
                for start in range(first, end, COPY_BLOCK):
                    stop = min(start + COPY_BLOCK, end)
                    block = np.empty(stop - start, _record(store.widths))
                    for name, width in store.widths.items():
                        block[f"{name}_length"] = width
                        block[name] = returns[start:stop] if name == "reward" else store.read(number, name, start, stop)
                    file.write(block.tobytes())
    return sum(lengths)


def _record(widths: Mapping[str, int]) -> np.dtype[np.void]:
    pairs = (((f"{name}_length", "<i4", ()), (name, "<f4", (width,))) for name, width in widths.items())
    return np.dtype([field for pair in pairs for field in pair])


class _Reader:
    """Checks every length against the file before it reads that much."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.size = file, os.fstat(file.fileno()).st_size

    def fault(self, offset: int, cause: str) -> InputError:
        return InputError(
            f"{self.file.name}, byte {offset}: {cause}. The file is damaged, or its states are not the four "
            f"arrays {', '.join(FIELDS)}"
        )

    def unpack(self, layout: struct.Struct) -> tuple[int, ...]:
        if (offset := self.file.tell()) + layout.size > self.size:
            raise self.fault(min(offset, self.size), "the file is cut short")
        return layout.unpack(self.file.read(layout.size))

    def widths(self) -> dict[str, int]:
        """The lengths of the first state's arrays; none in a file without trajectories."""
        widths: dict[str, int] = {}
        offset = _COUNT.size + _HEAD.size
        for name in FIELDS if self.size > _COUNT.size else ():
            self.file.seek(offset)
            (widths[name],) = self.unpack(_COUNT)
            if not 0 < widths[name] <= MAX_WIDTH:
                raise self.fault(offset, f"the {name} has {widths[name]} values, not 1 to {MAX_WIDTH}")
            offset += _COUNT.size + 4 * widths[name]
        return widths

    def heads(self, record: np.dtype[np.void]) -> Iterator[tuple[int, int, float]]:
        """The offset of each trajectory's first state, its number of states and its discount."""
        offset = _COUNT.size
        while offset < self.size:
            self.file.seek(offset)
            states, discount = self.unpack(_HEAD)
            if not 0 < states <= MAX_STATES or not np.isfinite(discount):
                raise self.fault(offset, f"a trajectory has {states} states and the discount {discount}")
            first = offset + _HEAD.size
            if first + states * record.itemsize > self.size:
                raise self.fault(offset, f"a trajectory of {states} states is cut short")
            yield first, states, discount
            offset = first + states * record.itemsize

    def records(self, record: np.dtype[np.void], count: int) -> np.ndarray:
        offset = self.file.tell()
        block = np.frombuffer(self.file.read(count * record.itemsize), record)
        for name in FIELDS:
            lengths, width = block[f"{name}_length"], block[name].shape[1]
            if len(wrong := np.flatnonzero(lengths != width)):
                where = offset + int(wrong[0]) * record.itemsize
                raise self.fault(where, f"a bar's {name} has {lengths[wrong[0]]} values, and the first had {width}")
        return block
