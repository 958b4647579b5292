"""Pooling and the convolutions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import type_ids
from ..description import ADAM, NONE
from ..engine import nodes
from ..engine.graph import Tensor
from ..engine.nodes.learning import Learned
from ..engine.stored import Weights
from ..errors import InputError
from ..nnw.stream import Reader
from .base import CNeuronBaseOCL, Setup, initial_weights
from .fields import Number, integer, integers, weights


class CNeuronProofOCL(CNeuronBaseOCL):
    """Max pooling. Its activation is stored but, as in the original, never applied."""

    type_id = type_ids.defNeuronProofOCL
    described_by = "window step count activation"
    passes_activation = True

    window: int = integer(least=-(2**31))  # a MultiWindowsConv keeps a device handle here
    step: int = integer()

    def __init__(self, setup: Setup, window: int, step: int, size: int, activation: int = NONE) -> None:
        super().__init__(setup, size, activation)
        self.window, self.step = window, step

    def check_windows(self, count: int, inputs: int) -> None:
        """The last window may be cut short by the end of the input, but it must start inside it."""
        if self.window < 1 or (count - 1) * self.step >= inputs:
            needed = (count - 1) * self.step + self.window
            raise InputError(
                f"its {count} windows of {self.window} at step {self.step} take {needed} values, but get {inputs}"
            )

    def forward(self, x: Tensor) -> Tensor:
        self.check_windows(self.size, x.size)
        return nodes.max_pool(x, self.size, min(self.window, x.size), min(self.step, x.size))


class _Variables(Number):
    """The 2024 release's convolution record ends before this field."""

    def read(self, reader: Reader, layer: Any) -> float:
        one_variable = type(layer) is CNeuronConvOCL and layer.filters.size == (layer.window + 1) * layer.window_out
        if reader.lacks_variables is None:
            reader.lacks_variables = one_variable and reader.next_integer() != 1
        return 1 if reader.lacks_variables else super().read(reader, layer)


class CNeuronConvOCL(CNeuronProofOCL):
    """A 1-D convolution, [variables][n] to [variables][count][window_out]. Each variable has its own filters."""

    type_id = type_ids.defNeuronConvOCL
    described_by = "window step window_out count layers activation"
    passes_activation = False

    filters: Weights = weights()
    window_out: int = integer()
    variables: int = _Variables("<i", 1)  # type: ignore[assignment]

    def __init__(
        self,
        setup: Setup,
        window: int,
        step: int,
        window_out: int,
        count: int,
        variables: int = 1,
        activation: int = NONE,
    ) -> None:
        super().__init__(setup, window, step, variables * count * window_out, activation)
        self.window_out, self.variables = window_out, variables
        self.new_filters(variables * window_out * (window + 1), window)

    def new_filters(self, size: int, inputs: int) -> None:
        self.filters = Weights.fresh(initial_weights(size, inputs), self.optimization)

    @property
    def count(self) -> int:
        return self.size // (self.variables * self.window_out)

    def link(self) -> None:
        self.filters.reshape(self.variables, self.window_out, self.window)

    def unfolded(self, x: Tensor) -> Tensor:
        """The input as [variables][count][window], with zeros past its end."""
        inputs = x.rows(self.variables) // x.streams
        self.check_windows(self.count, inputs)
        if inputs == self.count * self.window and (self.step == self.window or self.count == 1):
            return x
        places = np.arange(self.count)[:, None] * self.step + np.arange(self.window)
        return nodes.gather(
            x, np.where(places < inputs, np.arange(self.variables)[:, None, None] * inputs + places, -1)
        )

    def convolve(self, x: Tensor, variables: int) -> Tensor:
        """Applies the first `variables` sets of filters to windows that are already side by side."""
        if variables > self.variables:
            raise InputError(f"it needs {variables} sets of filters, and has {self.variables}")
        filters = nodes.learned(x.graph, self, self.filters)
        return nodes.linear(x, filters, self.window, self.window_out, self.activation, variables)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolve(self.unfolded(x), self.variables)


def row_map(setup: Setup, rows: int, inputs: int, outputs: int, activation: int = NONE) -> CNeuronConvOCL:
    """The usual use of a convolution: one linear map applied to every row."""
    return CNeuronConvOCL(setup, inputs, inputs, outputs, rows, 1, activation)


class CNeuronMultiWindowsConvOCL(CNeuronConvOCL):
    """A grouped linear map: each group of columns, of its own width, gives `window_out` values. All rows share it."""

    type_id = type_ids.defNeuronMultiWindowsConvOCL
    described_by = "windows window_out count layers"

    windows: list[int] = integers()

    def __init__(
        self, setup: Setup, windows: Sequence[int], window_out: int, count: int, variables: int, activation: int = NONE
    ) -> None:
        self.windows = list(windows)
        step = sum(windows) + len(windows) - 1
        super().__init__(
            setup._replace(optimization=ADAM), 0, step, window_out, count * len(windows), variables, activation
        )
        self.new_filters((step + 1) * window_out, max(windows))

    def link(self) -> None:
        shape_groups(self.filters, self.windows, self.window_out)

    def forward(self, x: Tensor) -> Tensor:
        x = x.expect(self.size // (len(self.windows) * self.window_out) * sum(self.windows))
        filters = nodes.learned(x.graph, self, self.filters)
        return grouped_linear(x, filters, self.windows, self.window_out, self.activation)


def shape_groups(filters: Weights, windows: Sequence[int], outputs: int) -> None:
    """Prepares weights for `grouped_linear`: in the file, [outputs][window + 1] for one window after the other."""
    if len(set(windows)) == 1:
        filters.reshape(len(windows), outputs, windows[0])
    else:
        filters.expect((sum(windows) + len(windows)) * outputs)


def grouped_linear(x: Tensor, filters: Learned, windows: Sequence[int], outputs: int, activation: int) -> Tensor:
    groups, width = len(windows), sum(windows)
    if len(set(windows)) == 1:
        return nodes.linear(x, filters, windows[0], outputs, activation, groups, order="rg")
    matrix, row = np.full((width + 1, groups, outputs), -1), 0
    for group, window in enumerate(windows):
        own = (row + group) * outputs + np.arange(outputs * (window + 1)).reshape(outputs, -1).T
        matrix[row : row + window, group], matrix[-1, group] = own[:-1], own[-1]
        row += window
    filters = filters._replace(tensor=nodes.gather(filters.tensor, matrix))
    return nodes.linear(x, filters, width, groups * outputs, activation)


class CNeuronMHConvOCL(CNeuronConvOCL):
    """A convolution whose heads each read a share of the window.

    Trained weights depend on two slips of the original, so both are kept: each output is the running sum of its head's
    outputs, and a head that reads 3, 7, 11... inputs takes another weight for its bias (0 if that is past the buffer).
    """

    type_id = type_ids.defNeuronMHConvOCL
    described_by = "window step window_out count heads[0] heads[1]?"

    heads: int = integer()

    def __init__(
        self,
        setup: Setup,
        window: int,
        step: int,
        window_out: int,
        count: int,
        variables: int,
        heads: int,
        activation: int = NONE,
    ) -> None:
        super().__init__(setup._replace(optimization=ADAM), window, step, window_out, count, variables, activation)
        self.heads = max(min(heads, window), 1)
        self.new_filters(variables * window_out * (self._head_inputs + 1), self._head_inputs * self._head_outputs)

    @property
    def _head_inputs(self) -> int:
        return -(-self.window // self.heads)

    @property
    def _head_outputs(self) -> int:
        return -(-self.window_out // self.heads)

    def link(self) -> None:
        self.filters.expect(self.variables * self.window_out * (self._head_inputs + 1))

    def _places(self) -> np.ndarray:
        """Which weight stands at each place of a plain [variables][window + 1][window_out] matrix, or -1."""
        reach, output = self._head_inputs, np.arange(self.window_out)
        head = output // self._head_outputs
        read = np.minimum(reach, self.window - head * reach)
        tap = np.arange(self.window)[:, None] - head * reach
        bias = np.where(read % 4 == 3, (output + head * self._head_outputs) * (reach + 1), output * (reach + 1) + reach)
        one = np.vstack(
            [np.where((tap >= 0) & (tap < read), output * (reach + 1) + tap, -1), np.where(read < 0, -1, bias)]
        )
        every = one + np.arange(self.variables)[:, None, None] * self.window_out * (reach + 1)
        return np.where(one >= 0, every, -1)

    def reads_past_its_weights(self) -> bool:
        return bool(self._places().max() >= self.filters.size)

    def _matrix(self) -> np.ndarray:
        places = self._places()
        return np.where(places < self.filters.size, places, -1)

    def forward(self, x: Tensor) -> Tensor:
        if (needed := self.variables * ((self.count - 1) * self.step + self.window)) > x.size:
            x.expect(needed)
        filters = nodes.learned(x.graph, self, self.filters)
        filters = filters._replace(tensor=nodes.gather(filters.tensor, self._matrix()))
        y = nodes.linear(self.unfolded(x), filters, self.window, self.window_out, groups=self.variables)
        return nodes.activate(nodes.running_sum(y, self.window_out, self._head_outputs), self.activation)
