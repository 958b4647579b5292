"""`CNeuronBaseOCL`: the dense layer, and the parent that gives every class its record, its parts and its mode."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..description import ADAM_MINI, ENUM_OPTIMIZATION, NONE, CLayerDescription
from ..engine import nodes
from ..engine.buffers import CBufferFloat
from ..engine.graph import Tensor
from ..engine.nodes.elementwise import UNCLIPPED
from ..engine.stored import Source, Stored, Weights, uniform
from ..errors import InputError, NonFiniteError
from ..nnw.stream import Reader, Span, Writer
from ..type_ids import TYPE_NAMES, defNeuronBaseOCL
from .fields import Field, WeightsField

CLASSES: dict[int, type[CNeuronBaseOCL]] = {}
DEEPEST_NESTING = 40
_DENSE_WEIGHTS = WeightsField()


class Setup(NamedTuple):
    """What every layer hands down to its inner objects."""

    optimization: int
    batch: int


def initial_weights(size: int, inputs: int) -> Source:
    return uniform(size, (inputs + 1) ** -0.5)


class CNeuronBaseOCL:
    """A dense layer, y = activation(W x + b), whose weights belong to the layer before it. Also the input layer.

    A subclass sets `type_id`, declares its record with the functions of `fields`, and writes `__init__` and `forward`.
    """

    type_id: ClassVar[int] = defNeuronBaseOCL
    # The description's fields that follow `setup` in the constructor. They must be positive, unless marked with `?`.
    described_by: ClassVar[str] = "count activation"
    sized_by_input: ClassVar[bool] = False  # its constructor also takes `inputs`, the size of the layer before
    fields: ClassVar[tuple[Field, ...]] = ()
    passes_activation: ClassVar[bool] = False  # it only moves values, so D is left to the layer that made them
    inner_mode_is_fixed: ClassVar[bool] = False  # it is always saved as training, with all inside it
    stray: ClassVar[type[CNeuronBaseOCL] | None] = (
        None  # a second element that the original builds, saves and never runs
    )

    weights: Weights | None = None  # of the dense layer that follows
    saved_output: Span | None = None  # where a loaded layer's last Output lies in its file
    file_bytes = 0  # of a loaded layer's record
    path = ""
    output: CBufferFloat  # top-level layers only
    gradient: CBufferFloat

    def __init_subclass__(cls) -> None:
        cls.fields = (*cls.fields, *(value for value in vars(cls).values() if isinstance(value, Field)))
        if "type_id" in vars(cls):
            CLASSES[cls.type_id] = cls

    def __init__(self, setup: Setup, size: int, activation: int = NONE) -> None:
        self.size, self.activation = size, activation
        self.optimization, self.batch = setup
        self.t, self.training = 1, True
        self._spare_lengths = (size, size)  # of PrevOutput and Gradient

    @classmethod
    def described(cls, description: CLayerDescription, inputs: int = 0) -> CNeuronBaseOCL:
        if not cls.described_by:
            raise InputError("this class exists only inside others, and cannot be described")
        values = [_described_value(description, name) for name in cls.described_by.split()]
        if cls.sized_by_input and not inputs:
            raise InputError("it takes its sizes from the layer before it, so it cannot be the input layer")
        sizes = {"inputs": inputs} if cls.sized_by_input else {}
        return cls(Setup(description.optimization, description.batch), *values, **sizes)

    def link(self) -> None:
        """Derives and checks what the record leaves out. Called once the fields are read or built."""

    def follow(self, earlier: Sequence[CNeuronBaseOCL]) -> None:
        """Tells a top-level layer which ones come before it."""
        if self.inner_mode_is_fixed and earlier:
            self.training = earlier[-1].training

    def dense_outputs(self) -> int:
        """The size of the dense layer whose weights the layer before must hold, or 0."""
        return self.size if type(self) is CNeuronBaseOCL else 0

    def feed_dense(self, outputs: int, values: Source | None = None) -> CNeuronBaseOCL:
        """Gives this layer the weights of a dense layer that follows it."""
        values = values or initial_weights(outputs * (self.size + 1), self.size)
        self.weights = Weights.fresh(values, self.optimization, outputs if self.optimization == ADAM_MINI else None)
        return self

    def forward(self, x: Tensor) -> Tensor:
        weights = x.layer and x.layer.weights
        if weights is None:
            raise InputError("the layer before this dense one holds no weights for it")
        weights.reshape(1, self.size, x.size)
        return nodes.linear(x, nodes.learned(x.graph, self, weights, decays=True), x.size, self.size, self.activation)

    def __call__(self, x: Tensor) -> Tensor:
        """Traces the forward pass."""
        graph = x.graph
        outer, graph.layer = graph.layer, self.label
        if not self.size or not x.size:
            raise InputError(f"its size is {self.size}, and its input has {x.size} values")
        y = self.forward(x)
        if y is x:
            y = nodes.activate(x, UNCLIPPED)
        if y.size != self.size:
            raise InputError(f"its size is {self.size}, but its input of {x.size} values gives {y.size}")
        y.layer, graph.layer = self, outer
        return y

    @property
    def label(self) -> str:
        return f"layer {self.path} ({type(self).__name__})"

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of size {self.size}>"

    # Everything below derives from the declared fields.

    def parts(self) -> Iterator[tuple[str, CNeuronBaseOCL]]:
        for field in self.fields:
            yield from field.parts(getattr(self, field.name))

    def walk(self, path: str) -> Iterator[tuple[str, CNeuronBaseOCL]]:
        yield path, self
        for name, part in self.parts():
            yield from part.walk(f"{path}.{name}")

    def stored(self) -> list[Stored]:
        """Its own weights and tables, without those of its parts."""
        values = (each for value in vars(self).values() for each in (value if isinstance(value, list) else [value]))
        return [value for value in values if isinstance(value, Stored)]

    def train_mode(self, flag: bool) -> None:
        """A top-level layer's flag decides how it runs. Inner flags are for the file, and set as the original does."""
        self.training = bool(flag)
        for field in self.fields:
            for _, part in field.parts(getattr(self, field.name)):
                if field.follows_mode:
                    part.train_mode(flag or self.inner_mode_is_fixed)

    @staticmethod
    def read_record(reader: Reader, name: str, kinds: Sequence[type[CNeuronBaseOCL]] = ()) -> CNeuronBaseOCL:
        start, owner = reader.offset, reader.class_name
        reader.place.append(name)
        reader.starts.setdefault(".".join(reader.place), start)
        reader.class_name = ""
        type_id = reader.integer()
        cls = CLASSES.get(type_id)
        if cls is None or (kinds and cls not in kinds):
            found = f"{TYPE_NAMES.get(type_id, 'an unknown class')} (id 0x{type_id & 0xFFFFFFFF:04X})"
            raise reader.error(
                f"{found} {f'stands where a {kinds[0].__name__} belongs' if kinds else 'is not ported'}", start
            )
        reader.class_name = cls.__name__
        if len(reader.place) > DEEPEST_NESTING:
            raise reader.error(f"layers are nested more than {DEEPEST_NESTING} deep", start)
        layer = cls.__new__(cls)
        try:
            layer._read_fields(reader)
        except InputError as error:
            raise error if str(error).startswith(str(reader.path)) else reader.error(str(error), start) from None
        layer.file_bytes = reader.offset - start
        reader.place.pop()
        reader.class_name = owner
        return layer

    def _read_fields(self, reader: Reader) -> None:
        self.activation, self.optimization, self.batch, self.t, training = reader.numbers("<5i")
        if self.optimization not in iter(ENUM_OPTIMIZATION):
            raise InputError(f"there is no optimizer {self.optimization}")
        if self.activation < NONE:
            self.activation = NONE  # as any unknown id acts
        self.training, self.saved_output = bool(training), reader.buffer()
        self.size, self._spare_lengths = self.saved_output.size, (reader.buffer().size, reader.buffer().size)
        if reader.integer():
            self.weights = _DENSE_WEIGHTS.read(reader, self)
        for field in self.fields:
            setattr(self, field.name, field.read(reader, self))
        self.link()

    def write_output(self, writer: Writer) -> None:
        if self.size == 1:
            writer.buffer(np.ones(1, np.float32))  # the original keeps the input of its constant neurons here
        else:
            writer.zeros(self.size)

    def write_record(self, writer: Writer) -> None:
        training = self.training or self.inner_mode_is_fixed
        writer.numbers("<6i", self.type_id, self.activation, self.optimization, self.batch, self.t, training)
        self.write_output(writer)
        for length in self._spare_lengths:
            writer.zeros(length)
        writer.numbers("<i", self.weights is not None)
        try:
            if self.weights:
                _DENSE_WEIGHTS.write(writer, self.weights)
            for field in self.fields:
                field.write(writer, getattr(self, field.name))
        except NonFiniteError as error:
            raise error if str(error).startswith("layer") else NonFiniteError(f"{self.label}: {error}") from None


CLASSES[defNeuronBaseOCL] = CNeuronBaseOCL


def _described_value(description: CLayerDescription, name: str) -> Any:
    field, _, index = name.rstrip("]?").partition("[")
    value = getattr(description, field)
    if index:
        if int(index) >= len(value):
            raise InputError(f"it needs at least {int(index) + 1} values in {field}, and has {len(value)}")
        value = value[int(index)]
    if field not in ("activation", "probability") and not name.endswith("?") and not (np.size(value) and np.all(value)):
        raise InputError(f"its {name} must be above 0, and is {value}")
    return value


def chain(layers: Iterable[CNeuronBaseOCL], x: Tensor) -> Tensor:
    """Runs layers one after the other."""
    for layer in layers:
        x = layer(x)
    return x
