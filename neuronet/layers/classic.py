"""The plainer classic classes: two-input and ensemble dense layers, the embedding stack, position codes, the LSTM."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import type_ids
from ..description import ADAM, NONE, SIGMOID, TANH
from ..engine import nodes
from ..engine.graph import Tensor
from ..engine.stored import Lazy, RoomyWeights, Source, Stored, Weights
from ..errors import InputError
from ..nnw.stream import Reader
from .base import CNeuronBaseOCL, Setup, initial_weights
from .convolution import grouped_linear, shape_groups
from .fields import StoredField, integer, integers, weights


class CNeuronConcatenate(CNeuronBaseOCL):
    """A dense layer over its input and the first `step` values of the net's second input.

    The original's pass ignores `window`, which only sizes its buffer. Here a `window` that is too small is raised.
    """

    type_id = type_ids.defNeuronConcatenate
    described_by = "count window? step activation"
    sized_by_input = True

    second_inputs: int = integer()
    matrix: RoomyWeights = weights(RoomyWeights)

    def __init__(
        self, setup: Setup, size: int, window: int, second_inputs: int, activation: int, inputs: int = 0
    ) -> None:
        super().__init__(setup._replace(optimization=ADAM), size, activation)
        self.second_inputs = second_inputs
        room = max(window, inputs) + second_inputs + 1
        self.matrix = RoomyWeights.fresh(initial_weights(size * room, inputs + second_inputs), ADAM)

    def forward(self, x: Tensor) -> Tensor:
        both = nodes.concatenate(x, nodes.second_input(x.graph, self.second_inputs))
        self.matrix.reshape(1, self.size, both.size)
        matrix = nodes.learned(x.graph, self, self.matrix, decays=True)
        return nodes.linear(both, matrix, both.size, self.size, self.activation)


class CNeuronMultiModel(CNeuronBaseOCL):
    """`step` dense layers side by side, [step][window] to [step][count].

    Its own weights stand where other classes keep those of the next dense layer, so none can follow it.
    """

    type_id = type_ids.defNeuronMultiModels
    described_by = "window count step activation"

    models: int = integer()

    def __init__(self, setup: Setup, inputs: int, outputs: int, models: int, activation: int) -> None:
        super().__init__(Setup(ADAM, 1), models * outputs, activation)
        self.models, self._spare_lengths = models, (self.size, self.size + models)
        self.weights = Weights.fresh(initial_weights(self.size * (inputs + 1), inputs), ADAM)

    def feed_dense(self, outputs: int, values: Source | None = None) -> CNeuronBaseOCL:
        raise InputError("it cannot follow a CNeuronMultiModel, whose record has no room for its weights")

    def forward(self, x: Tensor) -> Tensor:
        if self.weights is None or not self.size:
            raise InputError("it has no weights")
        inputs, outputs = self.weights.size // self.size - 1, self.size // self.models
        self.weights.reshape(self.models, outputs, inputs)
        matrices = nodes.learned(x.graph, self, self.weights, decays=True)
        return nodes.linear(x.expect(self.models * inputs), matrices, inputs, outputs, self.activation, self.models)


class CNeuronEmbeddingOCL(CNeuronBaseOCL):
    """Maps each of the input's `windows` to a standardized row of `window_out`, and stacks the last `count` steps."""

    type_id = type_ids.defNeuronEmbeddingOCL
    described_by = "count window_out windows"

    maps: Weights = weights(always_adam=True)
    windows: list[int] = integers()
    window_out: int = integer()
    depth: int = integer()

    def __init__(self, setup: Setup, depth: int, window_out: int, windows: Sequence[int]) -> None:
        super().__init__(Setup(ADAM, 1), depth * len(windows) * window_out)
        self.windows, self.window_out, self.depth = list(windows), window_out, depth
        self.maps = Weights.fresh(initial_weights((sum(windows) + len(windows)) * window_out, max(windows)), ADAM)

    def link(self) -> None:
        shape_groups(self.maps, self.windows, self.window_out)

    def forward(self, x: Tensor) -> Tensor:
        maps = nodes.learned(x.graph, self, self.maps, decays=True)
        rows = grouped_linear(x.expect(sum(self.windows)), maps, self.windows, self.window_out, NONE)
        rows = nodes.normalize(rows, self.window_out, standard=True)
        return nodes.push(rows, x.graph.state(self, self.size), self.depth, rows.size)


class _Table(StoredField):
    def read(self, reader: Reader, layer: Any) -> Stored:
        span = reader.buffer()
        if span.size != layer.size:
            raise InputError(f"its size is {layer.size}, but its table holds {span.size} values")
        return Stored([span], span.size)


def _position_codes(count: int, window: int) -> np.ndarray:
    columns = np.arange(window)
    phases = np.arange(count)[:, None] / 10000 ** (columns // 2 * 2 / window)
    return np.where(columns % 2, np.cos(phases), np.sin(phases))


class CNeuronPositionEncoder(CNeuronBaseOCL):
    """Adds the Transformer's fixed sines and cosines to [count][window]."""

    type_id = type_ids.defNeuronPEOCL
    described_by = "count window"

    table: Stored = _Table()  # type: ignore[assignment]

    def __init__(self, setup: Setup, count: int, window: int) -> None:
        super().__init__(setup, count * window)
        self.table = Stored([Lazy(self.size, lambda _: _position_codes(count, window))], self.size)

    def forward(self, x: Tensor) -> Tensor:
        table = Tensor(x.graph, self.size, x.graph.use(self.table), shared=True)
        return nodes.add(nodes.rearrange("n->n", table, n=self.size), x)


class CNeuronLSTMOCL(CNeuronBaseOCL):
    """One step of an LSTM with `count` cells, for each of `layers` variables. They share the weights, not the state.

    The weights are [forget, input, output, content][count][last output, input, 1].
    """

    type_id = type_ids.defNeuronLSTMOCL
    described_by = "count layers?"
    sized_by_input = True

    inputs: int = integer()
    variables: int = integer()
    matrix: Weights = weights(always_adam=True)

    def __init__(self, setup: Setup, cells: int, variables: int, inputs: int) -> None:
        self.variables = max(variables, 1)
        super().__init__(setup, cells * self.variables)
        self.inputs = max(inputs // self.variables, 1)
        self.matrix = Weights.fresh(initial_weights(4 * cells * (cells + self.inputs + 1), cells + self.inputs), ADAM)

    def forward(self, x: Tensor) -> Tensor:
        graph, cells = x.expect(self.variables * self.inputs).graph, self.size // self.variables
        self.matrix.reshape(1, 4 * cells, cells + self.inputs)
        outputs, memory = graph.state((self, "outputs"), self.size), graph.state((self, "memory"), self.size)
        seen = nodes.concatenate(Tensor(graph, self.size, outputs.before), x, rows=self.variables)
        sums = nodes.linear(seen, nodes.learned(graph, self, self.matrix, decays=True), cells + self.inputs, 4 * cells)
        forget, admit, show, content = map(nodes.activate, nodes.split(sums, *[cells] * 4), [SIGMOID] * 3 + [TANH])
        held = nodes.add(
            nodes.multiply(forget, Tensor(graph, self.size, memory.before)), nodes.multiply(admit, content)
        )
        y = nodes.multiply(show, nodes.activate(nodes.push(held, memory, 1, self.size), TANH))
        return nodes.push(y, outputs, 1, self.size)
