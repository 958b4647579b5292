"""A whole `.nnw` file: its header and its lists of layers."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import ModelFileError
from ..files import replacing
from ..layers.base import CNeuronBaseOCL
from ..releases import CURRENT, OF_2024, OF_2025, Release, convert, identify
from ..structure import Structure
from .stream import LAYER_LIST, NET, Reader, Writer

# In the header's `undefine`, which the original passes through float32 and does not interpret: "NNP" as a number.
OUR_MARK = float(0x4E4E50)
HEADER = "<3dq"
SIGNATURE = (-1, NET)


class Contents(NamedTuple):
    reader: Reader
    structure: Structure
    error: float
    from_metatrader: bool
    release: Release

    def loadable(self) -> Structure:
        """Its layers, converted if an older release saved them."""
        if self.release.refusal:
            raise ModelFileError(f"{self.reader.path}: {self.release.refusal}")
        if self.release.name in (OF_2024, OF_2025):
            convert(self.structure.layers)
        return self.structure


@contextmanager
def opened(path: str | os.PathLike[str]) -> Iterator[Contents]:
    """The file's layers, with every length checked. No weights are read until they are asked for."""
    path = Path(path)
    with open(path, "rb") as file:
        reader = Reader(path, file)
        if reader.length < 48:
            raise reader.error(f"the file {'is empty' if not reader.length else 'is too short to be a .nnw file'}")
        error, mark, _, _, *signature = reader.numbers(HEADER + "qi")
        if tuple(signature) != SIGNATURE:
            raise reader.error("this is not a .nnw file", 32)
        if mark == OUR_MARK:
            reader.lacks_variables = False
        elements = [_read_layer(reader, number) for number in range(reader.fitting(reader.integer(), 16, "net"))]
        if len(elements) < 2:
            raise reader.error("the file holds no net, which needs an input layer and at least one more", 44)
        # The original ignores trailing bytes, but these would be a lost layer, or a field that was taken to be absent.
        if reader.offset < reader.length and (reader.lacks_variables or reader.next_integer() == -1):
            raise reader.error(f"more follows its {len(elements)} layers, so the file is damaged or truncated")
        with reader.blaming():
            structure = Structure(elements)
            lacks_variables = bool(reader.lacks_variables)
            release = Release(CURRENT) if mark == OUR_MARK else identify(structure.layers, lacks_variables)
        yield Contents(reader, structure, error if 0 < error < float("inf") else 0.0, mark != OUR_MARK, release)


def _read_layer(reader: Reader, number: int) -> list[CNeuronBaseOCL]:
    reader.place = [str(number)]
    count = reader.block(LAYER_LIST)
    if not count:
        raise reader.error("the layer is empty")
    reader.place = []
    return [CNeuronBaseOCL.read_record(reader, str(number)) for _ in range(count)]


def write(path: str | os.PathLike[str], structure: Structure, error: float) -> None:
    with replacing(path) as file:
        writer = Writer(file)
        writer.numbers(HEADER, error, OUR_MARK, 0.0, int(time.time()))
        writer.block(NET, len(structure.elements))
        for elements in structure.elements:
            writer.block(LAYER_LIST, len(elements))
            for element in elements:
                element.write_record(writer)
        file.truncate()
