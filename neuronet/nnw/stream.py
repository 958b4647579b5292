"""The building blocks of a `.nnw` file: numbers, buffers and list headers."""

import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ..engine.buffers import Floats
from ..errors import InputError, ModelFileError, NonFiniteError

BUFFER, LAYER_LIST, NET, COLLECTION = 0x7882, 0x7787, 0x7788, 0x7778
_BLOCK = struct.Struct("<qii")  # -1, the kind, the length
_BLOCK_NAMES = {BUFFER: "buffer", LAYER_LIST: "list of layers", NET: "net", COLLECTION: "list of buffers"}
SMALLEST_RECORD = 76
WORTH_A_HOLE = 1 << 14


class Span(NamedTuple):
    """A buffer that is still in its file."""

    path: Path
    file: BinaryIO
    offset: int
    size: int

    def read(self, random: object = None) -> Floats:
        values = np.empty(self.size, "<f4")
        if self.file.closed:
            with open(self.path, "rb") as file:
                return self._replace(file=file).read()
        position = self.file.tell()
        self.file.seek(self.offset)
        if self.file.readinto(values) != values.nbytes:  # type: ignore[attr-defined]
            raise ModelFileError(f"{self.path}: the file has been cut short since it was opened")
        self.file.seek(position)
        return values


class Reader:
    """Checks every length against what is left of the file, and reads no buffer's content."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file = path, file
        self.length = os.fstat(file.fileno()).st_size
        self.offset = 0
        self.place: list[str] = []  # the path of the layer that is being read
        self.class_name = ""
        self.starts: dict[str, int] = {}  # of each record that has been read, by its path
        self.lacks_variables: bool | None = None  # whether convolutions have the 2024 release's record, once known

    def error(self, cause: str, offset: int | None = None) -> ModelFileError:
        layer = (
            f"layer {'.'.join(self.place)}{f' ({self.class_name})' if self.class_name else ''}, " if self.place else ""
        )
        return ModelFileError(f"{self.path}: {layer}byte {self.offset if offset is None else offset}: {cause}")

    @contextmanager
    def blaming(self) -> Iterator[None]:
        """Makes a fault in the layers that were read a fault of the file, at the record of the layer that it names."""
        try:
            yield
        except ModelFileError:
            raise
        except (InputError, NonFiniteError) as error:
            named = re.match(r"(layer (\S+) \(\w+\)):? (.*)", str(error), re.DOTALL)
            if named and named[2] in self.starts:
                raise ModelFileError(f"{self.path}: {named[1]}, byte {self.starts[named[2]]}: {named[3]}") from None
            raise ModelFileError(f"{self.path}: {error}") from None

    def numbers(self, layout: str) -> tuple[Any, ...]:
        size = struct.calcsize(layout)
        data = self.file.read(size)
        if len(data) < size:
            raise self.error("the file ends here, so it is truncated")
        self.offset += size
        return struct.unpack(layout, data)

    def integer(self) -> int:
        return self.numbers("<i")[0]

    def next_integer(self) -> int | None:
        """What `integer` would read, without moving on."""
        data = self.file.read(4)
        self.file.seek(self.offset)
        return int.from_bytes(data, "little", signed=True) if len(data) == 4 else None

    def fitting(self, count: int, bytes_each: int, what: str) -> int:
        if count < 0 or count * bytes_each > self.length - self.offset:
            left = self.length - self.offset
            raise self.error(f"a {what} of length {count} does not fit in the {left} bytes left: truncated or damaged")
        return count

    def block(self, kind: int) -> int:
        marker, found, length = self.numbers(_BLOCK.format)
        if (marker, found) != (-1, kind):
            raise self.error(
                f"a {_BLOCK_NAMES[kind]} should start here, so the file is damaged", self.offset - _BLOCK.size
            )
        return self.fitting(length, {BUFFER: 4, COLLECTION: _BLOCK.size}.get(kind, SMALLEST_RECORD), _BLOCK_NAMES[kind])

    def buffer(self) -> Span:
        size = self.block(BUFFER)
        span = Span(self.path, self.file, self.offset, size)
        self.offset = self.file.seek(self.offset + 4 * size)
        return span


class Writer:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def numbers(self, layout: str, *values: float) -> None:
        self.file.write(struct.pack(layout, *values))

    def block(self, kind: int, length: int) -> None:
        self.file.write(_BLOCK.pack(-1, kind, length))

    def buffer(self, values: Floats) -> None:
        self.block(BUFFER, values.size)
        self.file.write(np.ascontiguousarray(values, "<f4").data)

    def zeros(self, size: int) -> None:
        """More always follows in a record, so a seek is enough to lengthen the file."""
        self.block(BUFFER, size)
        if size < WORTH_A_HOLE:
            self.file.write(bytes(4 * size))
        else:
            self.file.seek(4 * size, os.SEEK_CUR)
