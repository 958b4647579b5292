"""A .nnw reader that only notes where each buffer lies, so that the large unused ones are never read."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

SGD, ADAM, LS, ADAM_MINI = range(4)

# Type id: the class's name, then what follows the base record. A bare word is a parent's fields, and `name:kind` is
# read by `_Reader.read_<kind>`.
LAYOUTS = {
    0x7883: "Base",
    0x7886: "Proof window:int step:int",
    0x7885: "Conv Proof filters:trained window_out:int variables:int",
    0x7890: "Dropout probability:double",
    0x7891: "BatchNorm length:int table:table",
    0x7892: "VAE kappa:float",
    0x7894: "SoftMax heads:int",
    0x7902: "Transpose count:int window:int",
    0x7917: "RevIN length:int unused_table:buffer source:int",
    0x7950: "TransposeRCD Transpose",
    0x7967: "SelfAttention window:int key_size:int heads:int units:int query:record key:record value:record "
    "transpose:record distance:record key_bias:list value_bias:list content_bias:list position_bias:list "
    "pooling:list scale:list",
    0x7969: "AttentionPooling window:int heads:int units:int gate:list",
    0x7973: "CrossAttention SelfAttention second_units:int projection:list",
    0x7978: "NoisyNorm BatchNorm",
    0x7994: "TransposeVRC Transpose first:record second:record",
    0x7997: "MHConv Conv heads:int",
    0x7998: "MHFeedForward expand:record contract:record",
    0x7999: "DMHAttention chain:list",
    0x8000: "CrossDMHAttention chain:list",
    0x8036: "MultiWindowsConv Conv widths:ints",
    0x8045: "PositionEncoder periods:buffer projection:record norm:record",
    0x8046: "Mamba4Cast projection:record norm:record timed:record",
    0x8048: "ConcatDiff units:int variables:int lag:int",
    0x8059: "Params one:record",
    0x8090: "Graphons mixture:list keys:list queries:record",
    0x8092: "SparseSoftMax rows:int columns:int",
    0x8096: "SpikeConv conv:record levels:record",
    0x8097: "GateLineAttention SpikeConv qkv:record gate:record key_size:int rows:int heads:int",
    0x8098: "SparseAttention SpikeConv value:record graphs:record scores:record",
    0x8099: "MoEConv router:list experts:record",
    0x809A: "SpikingBrain time:record spatial:list feed_forward:list",
    0x809B: "Neuron levels:record gates:record",
    0x809C: "Bottleneck Neuron chain:list",
    0x809D: "Residual Bottleneck",
    0x809E: "ResNeXtBlock Neuron along:record across:record turn:record turn_back:record residual:record total:list",
    0x809F: "SSAM Neuron qkv:record diagonal:record projection:record norm:record units:int heads:int key_size:int "
    "masked:int",
    0x80A0: "SSAMBlock ResNeXtBlock along_attention:record across_attention:record",
    0x80A1: "STFS spatial:record time:record",
    0x80A3: "Stack depth:int window:int variables:int",
    0x80B4: "ConvBlock BatchNorm neuron:record conv:record stack:record",
    0x80B5: "MSRes chain:list",
    0x80B6: "QKAttention qk:record qk_neuron:record score:record score_neuron:record projection:list",
    0x80B7: "SDSA MSRes attention:record",
    0x80B8: "UBlock ConvBlock encoder:list neck:record",
    0x80B9: "SDformerFlow UBlock stem:list",
    0x80BA: "PatchStack Stack block:record",
    # The classic classes, read from the original's `Save` methods.
    0x7889: "MLMH blocks:int heads:int window:int units:int key_size:int qkv_tensors:buffers qkv:sets scores:buffers "
    "attended:buffers ff_tensors:buffers ff:triples",
    0x7893: "LSTM inputs:int variables:int matrix:adam",
    0x7895: "FQF fraction:record softmax:record cosine:record cosine_embedding:record quantile0:record "
    "quantile1:record quantile2:record",
    0x7896: "MLMHSparse MLMH sparse:float",
    0x7897: "MultiModel models:int",
    0x7898: "Concatenate second_size:int matrix:trained",
    0x7899: "SoftActorCritic FQF alphas:record",
    0x7900: "Embedding matrices:adam widths:ints window_out:int depth:int",
    0x7901: "FixedPositions codes:buffer",
    0x7903: "MH2 query:record key_value:record transpose:record w0:record ff0:record ff1:record units:int window:int "
    "heads:int key_size:int",
    0x7909: "ClassicCross MH2 second_window:int second_units:int",
    0x7915: "NODE maps:sets dimension:int variables:int length:int",
    0x7916: "Conformer qkv:record w0:record node0:record node1:record node2:record ff0:record ff1:record window:int "
    "dimension:int heads:int variables:int count:int",
}
_FIELDS = {name: fields for name, *fields in map(str.split, LAYOUTS.values())}


@dataclass(frozen=True)
class Buffer:
    """Floats in a file. With a `width`, only the `columns` of each row of that width."""

    file: Path
    offset: int
    size: int
    width: int = 1
    columns: tuple[int, int] = (0, 1)

    def _view(self, mode: Any) -> np.ndarray:
        rows = np.memmap(self.file, "<f4", mode, self.offset, (self.size // self.width, self.width))
        return rows[:, slice(*self.columns)]

    def read(self) -> np.ndarray:
        return np.array(self._view("r")).ravel()

    def write(self, values: np.ndarray | float) -> None:
        self._view("r+").flat[:] = values


@dataclass(frozen=True)
class Trained:
    """Weights with their optimizer's state. SGD keeps its last step in `first` and has no `second`."""

    path: str
    optimization: int
    values: Buffer
    first: Buffer
    second: Buffer | None


@dataclass
class Record:
    """One object. The fields of its layout are attributes too; `weights` are those of the dense layer after it."""

    path: str
    kind: str
    activation: int
    optimization: int
    batch: int
    output: Buffer
    fields: dict[str, Any] = field(default_factory=dict)

    @property
    def size(self) -> int:
        return self.output.size

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["fields"][name]
        except KeyError:
            raise AttributeError(name) from None

    def walk(self) -> Iterator["Record"]:
        yield self
        for value in self.fields.values():
            for inner in value if isinstance(value, list) else [value]:
                if isinstance(inner, Record):
                    yield from inner.walk()

    def trained(self) -> list[Trained]:
        return [value for value in self.fields.values() if isinstance(value, Trained)]


class _Reader:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self.path, self.file = path, file

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.file.read(struct.calcsize("<" + layout)))

    def count(self, marker: int) -> int:
        *found, count = self.unpack("qii")
        if found != [-1, marker]:
            raise ValueError(f"{self.path}: no marker {marker:#x} at byte {self.file.tell() - 16}")
        return count

    def read_int(self, *_: Any) -> int:
        return self.unpack("i")[0]

    def read_float(self, *_: Any) -> float:
        return self.unpack("f")[0]

    def read_double(self, *_: Any) -> float:
        return self.unpack("d")[0]

    def read_ints(self, *_: Any) -> tuple[int, ...]:
        return self.unpack(f"{self.read_int()}i")

    def read_buffer(self, *_: Any) -> Buffer:
        size = self.count(0x7882)
        return Buffer(self.path, self.file.seek(4 * size, 1) - 4 * size, size)

    def read_trained(self, path: str, owner: Record) -> Trained:
        values, first = self.read_buffer(), self.read_buffer()
        second = None if owner.optimization == SGD else self.read_buffer()
        return Trained(path, owner.optimization, values, first, second)

    def read_adam(self, path: str, *_: Any) -> Trained:
        return Trained(path, ADAM, self.read_buffer(), self.read_buffer(), self.read_buffer())

    def read_buffers(self, *_: Any) -> list[Buffer]:
        return [self.read_buffer() for _ in range(self.count(0x7778))]

    def read_sets(self, path: str, owner: Record, together: int = 1) -> list[Buffer]:
        """Runs of `together` weights, then their moments. They become the owner's fields `name.0`, `name.1`..."""
        buffers, rule = self.read_buffers(), ADAM if owner.kind == "NODE" else owner.optimization
        planes = 2 if rule == SGD else 3
        for index in range(len(buffers) // planes):
            start = index // together * together * planes + index % together
            values, first, second = [*buffers[start::together][:planes], None][:3]
            assert values and first
            owner.fields[f"{path.rpartition('.')[2]}.{index}"] = Trained(f"{path}.{index}", rule, values, first, second)
        return buffers

    def read_triples(self, path: str, owner: Record) -> list[Buffer]:
        return self.read_sets(path, owner, together=3)

    def read_table(self, path: str, owner: Record) -> Trained:
        """A norm's (gamma, beta) pairs. Its (mean, variance) pairs become the owner's `statistics`."""
        table, width = self.read_buffer(), 7 if owner.optimization == SGD else 9
        if table.size != width * owner.size:
            raise ValueError(f"{self.path}: {path} has {table.size} values for {owner.size} rows of {width}")
        statistics, values, first, second = (
            Buffer(self.path, table.offset, table.size, width, (start, start + 2)) for start in (0, 3, 5, 7)
        )
        owner.fields["statistics"] = statistics
        return Trained(path, owner.optimization, values, first, None if owner.optimization == SGD else second)

    def read_list(self, path: str, *_: Any) -> list[Record]:
        return [self.read_record(f"{path}.{index}") for index in range(self.count(0x7787))]

    def read_record(self, path: str, *_: Any) -> Record:
        type_id, activation, optimization, batch, _step, _training = self.unpack("6i")
        output, _previous, _gradient = (self.read_buffer() for _ in range(3))
        record = Record(path, LAYOUTS[type_id].split()[0], activation, optimization, batch, output)
        record.fields["weights"] = self.read_trained(f"{path}.weights", record) if self.read_int() else None
        self.read_fields(record.kind, record)
        return record

    def read_fields(self, layout: str, record: Record) -> None:
        for name, _, kind in (entry.partition(":") for entry in _FIELDS[layout]):
            if kind:
                read: Callable[[str, Record], Any] = getattr(self, f"read_{kind}")
                record.fields[name] = read(f"{record.path}.{name}", record)
            else:
                self.read_fields(name, record)


def read_layers(path: Path) -> list[Record]:
    """The record that runs, for each layer of the file."""
    with path.open("rb") as file:
        file.seek(32)
        reader = _Reader(path, file)
        layers = [reader.read_list(str(index))[0] for index in range(reader.count(0x7788))]
        if file.tell() != path.stat().st_size:
            raise ValueError(f"{path}: the last layer ends at byte {file.tell()}, not where the file does")
    return layers


def read_trained(path: Path) -> dict[str, Trained]:
    """Every set of weights in the file, by path."""
    return {item.path: item for layer in read_layers(path) for record in layer.walk() for item in record.trained()}
