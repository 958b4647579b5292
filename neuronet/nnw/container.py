"""A whole `.nnw` file: its header and its lists of layers."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, ModelFileError
from ..files import replacing
from ..layers.base import CNeuronBaseOCL
from ..structure import Structure
from .stream import LAYER_LIST, NET, Reader, Writer

# In the header's `undefine`, which the original passes through float32 and does not interpret: "NNP" as a number.
OUR_MARK = float(0x4E4E50)
HEADER = "<3dq"
SIGNATURE = (-1, NET)


class Contents(NamedTuple):
    path: Path
    structure: Structure
    error: float
    from_metatrader: bool
    lacks_variables: bool  # its convolutions have the 2024 release's record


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
        elements = [_read_layer(reader, number) for number in range(reader.fitting(reader.integer(), 16, "net"))]
        with blaming(path):
            structure = Structure(elements)
        yield Contents(
            path, structure, error if 0 < error < float("inf") else 0.0, mark != OUR_MARK, reader.lacks_variables
        )


def _read_layer(reader: Reader, number: int) -> list[CNeuronBaseOCL]:
    reader.place = [str(number)]
    count = reader.block(LAYER_LIST)
    if not count:
        raise reader.error("the layer is empty")
    reader.place = []
    return [CNeuronBaseOCL.read_record(reader, str(number)) for _ in range(count)]


@contextmanager
def blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except ModelFileError:
        raise
    except InputError as error:
        raise ModelFileError(f"{path}: {error}") from None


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
